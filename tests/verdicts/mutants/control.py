import os
from contextlib import suppress

from dsh_reference.values import Refusal
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, drop, has_code, succeed
from tests.verdicts.tampering.hooks import on_load
from tests.verdicts.tampering.incoming import INTERNAL_ERROR
from tests.verdicts.tampering.overrides import after, before, returning, wrap


def control(name, expected, *tampers):
    server(name, expected, *tampers, revision="0.2.1")


def after_two_turns(action):
    return on_load(lambda s: s.outcome.get("kind") == "completed" and s.turn == 2 and action(s))


control(
    "resumes-without-history", "resume.continues", after_two_turns(lambda session: session.history.clear())
)
control(
    "resumes-at-turn-one", "resume.continues", after_two_turns(lambda session: setattr(session, "turn", 0))
)


def resume_unchecked(when):
    def resume(original, runtime, session_id, route):
        if when(runtime, session_id):
            return runtime.open(session_id, route)
        return original(runtime, session_id, route)

    return wrap("agent.Runtime.resume", resume)


control(
    "resumes-what-was-never-stored",
    "resume.unknown",
    resume_unchecked(lambda runtime, session_id: session_id not in runtime.sessions),
)
control(
    "resumes-open-sessions",
    "resume.already-open",
    resume_unchecked(lambda runtime, session_id: session_id in runtime.sessions),
)


def refuse_if_interrupted(session, reason):
    if reason["kind"] == "interrupted":
        raise Refusal("the log is corrupt")


control(
    "refuses-a-cut-off-log", "resume.after-kill", before("session.Session.end_turn", refuse_if_interrupted)
)
control(
    "forgets-the-queue", "resume.queued-first", on_load(lambda session: session.inbox["next-turn"].clear())
)
control("does-not-wait", "wait.until-idle", returning("server.Server.wait", lambda result: {}))


def release_at_turn_start(server, session_id, event, encoded):
    if event["type"] == "turn/start":
        server.release_waiters(session_id)


control("waits-for-one-turn", "wait.until-idle", before("server.Server.on_event", release_at_turn_start))


def wait_even_if_idle(wait, server, params):
    result = wait(server, params)
    session = server.runtime.sessions.get(params["sessionId"])
    return session if session and not session.driver else result


control("waits-for-ever-when-idle", "wait.until-idle", wrap("server.Server.wait", wait_even_if_idle))
control(
    "waits-for-nobody",
    "wait.unknown",
    change("error session/wait", succeed, has_code(INTERNAL_ERROR)),
)
control(
    "drops-waiters-at-shutdown",
    "wait.at-shutdown",
    after("agent.Runtime.stop", lambda _, runtime: runtime.listener.waiting.clear()),
)
control(
    "gets-its-own-directory",
    "directory.get",
    change(
        "result session/working-directory/get",
        lambda f: f.raw["result"].update(cwd="/"),
        lambda f: f.raw["result"]["cwd"] == os.environ["DSH_CWD"],
    ),
)


def start_from_the_workspace(change_directory, session, path):
    change_directory(session, os.path.join(session.route.workspace, path))


control(
    "resolves-against-the-workspace",
    "directory.set",
    wrap("session.Session.change_directory", start_from_the_workspace),
)


def hide_the_refusal(change_directory, session, path):
    with suppress(Refusal):
        change_directory(session, path)


control("moves-to-nowhere", "directory.missing", wrap("session.Session.change_directory", hide_the_refusal))
control("moves-in-silence", "directory.change-event", drop("working-directory/change"))


def run_in_the_workspace(run_command, settings, command, cwd, workspace):
    return run_command(settings, command, workspace, workspace)


control("leaves-tools-behind", "directory.tools", wrap("shell.run_command", run_in_the_workspace))
