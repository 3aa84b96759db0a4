import asyncio
import os
import signal
import time

from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import drop
from tests.verdicts.tampering.hooks import before_stop, hang, on_emit
from tests.verdicts.tampering.incoming import METHOD_NOT_FOUND, READS_LINES, has_asked, on_line, on_request
from tests.verdicts.tampering.overrides import after, alter, instead, wrap
from tests.verdicts.tampering.process import exit_code, when_ready

STAYS_ALIVE = (
    on_request("shutdown", lambda line: line.answer({})),
    on_request("session/prompt", lambda line: line.refuse(METHOD_NOT_FOUND), lambda _: has_asked("shutdown")),
)
server("exits-without-answering", "shutdown.answered", drop("*", lambda f: f.total["result shutdown"]))
server("stays-alive-after-shutdown", "shutdown.exits", STAYS_ALIVE)


async def finish_turns(runtime):
    if has_asked("shutdown"):
        await asyncio.gather(*(session.until_idle() for session in runtime.sessions.values()))


server("finishes-its-turn-first", "shutdown.exits", READS_LINES, before_stop(finish_turns))
server(
    "exits-with-one",
    "shutdown.exit-code",
    READS_LINES,
    exit_code(lambda code: 1 if code == 0 and has_asked("shutdown") else code),
)
server(
    "obeys-a-shutdown-notification",
    "shutdown.needs-id",
    on_line(
        lambda line: line.raw.update(id="unasked"),
        lambda line: line.is_notification and line.method == "shutdown",
    ),
    drop("*", lambda f: f.raw.get("id") == "unasked"),
)


def run_late_prompts():
    late = []

    def handle_request(original, server, request_id, method, params):
        if method != "session/prompt" or not has_asked("shutdown"):
            return original(server, request_id, method, params)
        late.append(params["sessionId"])
        return server.send_result(request_id, server.prompt(params))

    async def finish(runtime):
        for session_id in late:
            await runtime.sessions[session_id].until_idle()

    return READS_LINES, wrap("server.Server.handle_request", handle_request), before_stop(finish)


server("runs-a-prompt-after-shutdown", "shutdown.no-later-prompt", run_late_prompts())


def on_eof(action):
    return after("server.Server.read_requests", lambda _, server: action(server))


async def hang_in_mid_turn(server):
    if any(session.driver for session in server.runtime.sessions.values()):
        await hang()


server("ignores-eof", "exit.on-eof", on_eof(lambda server: hang()))
server("ignores-eof-in-mid-turn", "exit.on-eof", on_eof(hang_in_mid_turn))
server("fails-on-eof", "exit.eof-code", on_eof(lambda server: server.exit.request(1)))
server(
    "exits-with-143",
    "exit.on-sigterm",
    alter("server.SIGNAL_CODES", lambda codes: codes | {signal.SIGTERM: 143}),
)
server(
    "ignores-sigterm", "exit.on-sigterm", when_ready(lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
)
server("exits-with-zero-on-sigint", "exit.on-sigint", exit_code(lambda code: 0 if code == 130 else code))
server("leaves-tools-running", "exit.no-tool-left", instead("os.killpg"))


def fork_a_worker(runtime):
    """The copy holds the connections to the model open."""
    if any(s.driver and not s.open_calls for s in runtime.sessions.values()) and not os.fork():
        os.closerange(0, 3)
        time.sleep(60)
        os._exit(0)


server("leaves-the-model-to-a-worker", "exit.hangs-up", before_stop(fork_a_worker))


def note_a_long_pause(session, data):
    session.is_pausing = data["delayMs"] > 5000


async def hang_if_pausing(runtime):
    if any(getattr(session, "is_pausing", False) for session in runtime.sessions.values()):
        await hang()


server(
    "sits-out-its-retries",
    "shutdown.exits exit.on-eof",
    on_emit("llm/retry", note_a_long_pause),
    before_stop(hang_if_pausing),
)
