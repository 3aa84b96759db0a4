"""Stores that lose a session, mix two up, or leave their folder."""

import fcntl
import os
import re

from tests.verdicts.servers import server
from tests.verdicts.tampering.hooks import on_load
from tests.verdicts.tampering.overrides import after, before, instead, returning, wrap


def control(name, expected, *tampers):
    server(name, expected, *tampers, revision="0.2.1")


def file_names(convert):
    """A file then has to open under any id."""
    return (
        wrap(
            "store.log_path", lambda _, root, session_id: os.path.join(root, f"{convert(session_id)}.jsonl")
        ),
        instead("store.Log._check_header"),
    )


server(
    "replaces-odd-characters-in-file-names",
    "session.stored-apart",
    file_names(lambda name: re.sub(r"[^ -~]|/", "_", name[:200])),
)
server(
    "replaces-only-chinese-in-file-names",
    "session.stored-apart",
    file_names(lambda name: re.sub(r"[^\x00-\xff]", "_", name[:100]).encode().hex()),
)
server("takes-ids-for-paths", "session.id-stays-inside", file_names(lambda name: name[:200]))
server("takes-no-lock", "session.one-writer", instead("fcntl.flock"))


def start_afresh(_, log, root, session_id):
    """Only once it has the lock, so that it takes no session from another process."""
    if not RESUMING:
        fcntl.flock(log._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.ftruncate(log._fd, 0)


def note_resuming(resume, runtime, session_id, route):
    RESUMING.append(session_id)
    try:
        return resume(runtime, session_id, route)
    finally:
        RESUMING.clear()


RESUMING = []
WIPES = wrap("agent.Runtime.resume", note_resuming), after("store.Log.__init__", start_afresh)
server("wipes-a-stored-session", "session.stored-kept", WIPES)


def stop_logging(session, *_):
    if session.seq:
        session.log.append = lambda line: None


control("logs-nothing-after-a-resume", "resume.repeatedly resume.stores-as-it-goes", on_load(stop_logging))
control(
    "forgets-its-directory",
    "resume.directory",
    on_load(lambda s: setattr(s, "chosen_cwd", s.route.workspace)),
)
control(
    "leaves-cut-off-calls-open",
    "resume.closes-calls",
    before(
        "session.Session.end_turn", lambda s, reason: reason["kind"] == "interrupted" and s.open_calls.clear()
    ),
)


def write_everything(runtime):
    STOPPING.append(True)


STOPPING = []
control(
    "stores-only-at-exit",
    "resume.stores-as-it-goes",
    wrap("store.Log.flush", lambda flush, log: STOPPING and flush(log)),
    before("agent.Runtime.stop", write_everything),
)
server("logs-nothing-after-continuing", "session.continues-whole", on_load(stop_logging))
server("appends-to-a-torn-line", "session.torn-log", instead("os.ftruncate"))
server(
    "expects-its-folders",
    "session.makes-its-folders",
    before("store.Log.__init__", lambda log, root, session_id: os.stat(root)),
)


def die_of_a_bad_line(replay, log, apply):
    try:
        return replay(log, apply)
    except ValueError:
        os._exit(1)


server("dies-of-a-damaged-log", "session.damaged-log", wrap("store.Log._replay", die_of_a_bad_line))
ELSEWHERE = returning(
    "settings.read_settings",
    lambda settings: settings._replace(session_root=f"{os.environ['DSH_HOME']}/state"),
)
server("wipes-a-session-in-its-own-folder", "session.stored-kept", WIPES, ELSEWHERE)
control("appends-to-a-torn-line-in-its-own-folder", "session.torn-log", instead("os.ftruncate"), ELSEWHERE)
server(
    "waits-for-the-lock",
    "session.one-writer",
    wrap("fcntl.flock", lambda lock, fd, _: lock(fd, fcntl.LOCK_EX)),
)


def die_unless_locked(lock, *arguments):
    try:
        lock(*arguments)
    except BlockingIOError:
        os._exit(1)


server("dies-of-a-taken-lock", "session.one-writer", wrap("fcntl.flock", die_unless_locked))
