from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    edit,
    insert,
)

SHUTDOWN = "self.exit.request(0)\n        return {}"
ON_EOF = "reader.add_done_callback(lambda _: self.exit.request(0))"
STAYS_ALIVE = edit("server", SHUTDOWN, "self.methods.pop('session/prompt', None)\n        return {}")
STOP = "await self.runtime.stop()"

server(
    "exits-without-answering",
    "shutdown.answered",
    edit("server", SHUTDOWN, "self.stdout._broken = True; " + SHUTDOWN),
)
server("stays-alive-after-shutdown", "shutdown.exits", STAYS_ALIVE)
server(
    "finishes-its-turn-first",
    "shutdown.exits",
    insert(
        "server",
        STOP,
        "if STATE: await asyncio.gather(*(s.until_idle() for s in self.runtime.sessions.values()))",
    ),
    edit("server", SHUTDOWN, "STATE[1] = 1; " + SHUTDOWN),
)
server(
    "exits-with-one",
    "shutdown.exit-code",
    edit("server", SHUTDOWN, "self.exit.request(1)\n        return {}"),
)
server(
    "obeys-a-shutdown-notification",
    "shutdown.needs-id",
    edit(
        "server", "pass  # The protocol has no", 'frame["method"] == "shutdown" and self.exit.request(0)  #'
    ),
)
server(
    "runs-a-prompt-after-shutdown",
    "shutdown.no-later-prompt",
    edit(
        "server",
        'if self.exit.code.done() and method != "shutdown":',
        'if self.exit.code.done(): STATE["late"] = params\n        if False:',
    ),
    insert(
        "server",
        STOP,
        'if STATE.get("late"): await self.runtime.sessions[STATE["late"]["sessionId"]].until_idle()',
    ),
)
server("ignores-eof", "exit.on-eof", edit("server", ON_EOF, "pass"))
server(
    "ignores-eof-in-mid-turn",
    "exit.on-eof",
    edit(
        "server",
        "lambda _: self.exit.request(0)",
        "lambda _: any(s.driver for s in self.runtime.sessions.values()) or self.exit.request(0)",
    ),
)
server(
    "fails-on-eof",
    "exit.eof-code",
    edit("server", "lambda _: self.exit.request(0)", "lambda _: self.exit.request(1)"),
)
server("exits-with-143", "exit.on-sigterm", edit("server", "signal.SIGTERM: 0", "signal.SIGTERM: 143"))
server(
    "ignores-sigterm",
    "exit.on-sigterm",
    edit("server", "signal.SIGTERM: 0, ", ""),
    insert("server", "reader = asyncio.", "signal.signal(signal.SIGTERM, signal.SIG_IGN)"),
)
server(
    "exits-with-zero-on-sigint", "exit.on-sigint", edit("server", "signal.SIGINT: 130", "signal.SIGINT: 0")
)
server(
    "leaves-tools-running",
    "exit.no-tool-left",
    edit("shell", "            kill_group(process.pid)", "            pass"),
)
server(
    "leaves-the-model-to-a-worker",
    "exit.hangs-up",
    insert(
        "server",
        STOP,
        "if any(s.driver and not s.open_calls for s in self.runtime.sessions.values()) and not os.fork(): os.closerange(0, 3); time.sleep(60); os._exit(0)",
    ),
)
server(
    "sits-out-its-retries",
    "shutdown.exits",
    insert("attempts", "await asyncio.sleep(delay)", "session.is_pausing = delay > 5"),
    insert(
        "server",
        STOP,
        'if any(getattr(s, "is_pausing", False) for s in self.runtime.sessions.values()): await asyncio.Future()',
    ),
)
