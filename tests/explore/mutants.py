"""`python mutants.py NAME` is dsh-ref with one defect that only some orders of events show."""

import os
import signal
import sys
from pathlib import Path

from dsh_reference import cli
from dsh_reference.agent import Runtime
from dsh_reference.server import Server
from dsh_reference.session import Session


def idle_before_a_late_prompt():
    """Goes idle before a prompt that arrived in a turn's second step or later."""
    enqueue, end_turn, late = Session.enqueue, Session.end_turn, set()
    prompt = Runtime.prompt

    def patched_enqueue(session, target, message):
        if session.turn_open and session.step > 1:
            late.add(session.id)
        enqueue(session, target, message)

    def patched_prompt(runtime, session, *rest, **more):
        session.runtime = runtime
        return prompt(runtime, session, *rest, **more)

    def patched_end_turn(session, reason):
        end_turn(session, reason)
        if session.id in late and reason["kind"] != "error":
            session.runtime.report_status(session, "idle")
            session.runtime.report_status(session, "running")
        late.discard(session.id)

    Session.enqueue, Session.end_turn, Runtime.prompt = patched_enqueue, patched_end_turn, patched_prompt


def junk_behind_a_queue():
    """Dies of a bad line, but only while a prompt waits behind a turn."""
    send_error = Server.send_error

    def patched(server, request_id, code, message):
        sessions = server.runtime.sessions.values()
        if request_id is None and any(s.turn_open and s.inbox["next-turn"] for s in sessions):
            os._exit(3)
        send_error(server, request_id, code, message)

    Server.send_error = patched


def overtaking_prompt_skips_a_seq():
    """Skips a number when a turn is queued just after another session has run a whole one."""
    prompt, end_turn, last_to_end = Runtime.prompt, Session.end_turn, []

    def patched_end_turn(session, reason):
        last_to_end[:] = [session]
        end_turn(session, reason)

    def patched_prompt(runtime, session, *rest, **more):
        if session.turn_open and last_to_end not in ([], [session]):
            session.seq += 1
        last_to_end.clear()
        return prompt(runtime, session, *rest, **more)

    Runtime.prompt, Session.end_turn = patched_prompt, patched_end_turn


def fails_once():
    """Dies of the first prompt for the session `main` that any of its processes gets."""
    prompt, memory = Runtime.prompt, Path("has-failed")

    def patched(runtime, session, *rest, **more):
        if session.id == "main" and not memory.exists():
            memory.touch()
            os._exit(3)
        return prompt(runtime, session, *rest, **more)

    Runtime.prompt = patched


def logs_its_key():
    """Breaks a SHOULD."""
    print(os.environ["DEEPSEEK_API_KEY"], file=sys.stderr)


def announces_itself():
    """No defect: writes its process id to a named pipe when `main` is prompted, and never answers."""
    prompt = Runtime.prompt

    def patched(runtime, session, *rest, **more):
        if session.id == "main":
            Path("started").write_text(str(os.getpid()))
            while True:
                signal.pause()
        return prompt(runtime, session, *rest, **more)

    Runtime.prompt = patched


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    cli.main()
