"""`python mutants.py NAME` is dsh-ref with one defect that only some orders of events show."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])

from dsh_reference import cli
from tests.verdicts.tampering.hooks import after_turn
from tests.verdicts.tampering.overrides import apply, before


def on_prompt(action):
    return before("agent.Runtime.prompt", lambda runtime, session, *_, **__: action(session))


def idle_before_a_late_prompt():
    """Goes idle before a prompt that arrived in a turn's second step or later."""
    late = set()

    def note(session, target, message):
        if session.turn_open and session.step > 1:
            late.add(session.id)

    def go_idle(turn):
        session = turn.session
        if session.id in late and session.outcome["kind"] != "error":
            turn.runtime.report_status(session, "idle")
            turn.runtime.report_status(session, "running")
        late.discard(session.id)

    return before("session.Session.enqueue", note), after_turn(go_idle)


def junk_behind_a_queue():
    """Dies of a bad line, but only while a prompt waits behind a turn."""

    def die(server, request_id, code, message):
        sessions = server.runtime.sessions.values()
        if request_id is None and any(s.turn_open and s.inbox["next-turn"] for s in sessions):
            os._exit(3)

    return before("server.Server.send_error", die)


def overtaking_prompt_skips_a_seq():
    """Skips a number when a turn is queued just after another session has run a whole one."""
    last_to_end = []

    def note(session, reason):
        last_to_end[:] = [session]

    def skip(session):
        if session.turn_open and last_to_end not in ([], [session]):
            session.seq += 1
        last_to_end.clear()

    return before("session.Session.end_turn", note), on_prompt(skip)


def fails_once():
    """Dies of the first prompt for the session `main` that any of its processes gets."""
    memory = Path("has-failed")

    def die(session):
        if session.id == "main" and not memory.exists():
            memory.touch()
            os._exit(3)

    return on_prompt(die)


def logs_its_key():
    """Breaks a SHOULD."""
    return lambda: print(os.environ["DEEPSEEK_API_KEY"], file=sys.stderr)


def announces_itself():
    """No defect: writes its process id to a named pipe when `main` is prompted, and never answers."""

    def announce(session):
        if session.id == "main":
            Path("started").write_text(str(os.getpid()))
            while True:
                signal.pause()

    return on_prompt(announce)


TAMPERS = {
    make.__name__: make()
    for make in (
        idle_before_a_late_prompt,
        junk_behind_a_queue,
        overtaking_prompt_skips_a_seq,
        fails_once,
        logs_its_key,
        announces_itself,
    )
}

if __name__ == "__main__":
    apply([TAMPERS[sys.argv.pop(1)]])
    cli.main()
