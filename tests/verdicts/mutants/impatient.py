"""Servers that need a polite client: one that reads at once, leaves in order, and asks little."""

import asyncio
import os
import select
import sys

from tests.verdicts.servers import server
from tests.verdicts.tampering.hooks import before_stop, before_turn, hang
from tests.verdicts.tampering.overrides import assign, before, wrap


def write_with_a_deadline(write_all, descriptor, data):
    """As a writer that gives up on a frame when the pipe has been full for two seconds."""
    for line in data.splitlines(keepends=True):
        if select.select([], [descriptor], [], 2)[1]:
            write_all(descriptor, line)


server("gives-up-on-a-slow-reader", "framing.slow-reader", wrap("stdio.write_all", write_with_a_deadline))
server("exits-before-it-has-flushed", "shutdown.flushes", assign("stdio.FLUSH_TIMEOUT", 0.9))


async def say_goodbye(runtime):
    try:
        os.write(2, b"Goodbye.\n")
    except OSError:
        await hang()


server("hangs-when-it-cannot-log", "exit.on-closed-pipes", before_stop(say_goodbye))


async def rest_without_looking(drive, runtime, session, parent):
    """Takes a moment between its last look at the queue and `idle`."""
    from dsh_reference.agent import Turn

    while session.inbox["next-turn"]:
        await Turn(runtime, session, parent).run()
    await asyncio.sleep(0.05)
    session.driver = None
    runtime.report_status(session, "idle")


server("loses-a-prompt-at-turn-end", "prompt.any-moment", wrap("agent.Runtime.drive", rest_without_looking))


def limit_attempts(count):
    slots = asyncio.Semaphore(count)

    async def attempt(original, *arguments):
        async with slots:
            return await original(*arguments)

    return wrap("attempts.attempt", attempt)


server("asks-the-model-four-at-a-time", "session.many-concurrent", limit_attempts(4))
server(
    "refuses-a-profile",
    "launch.official-arguments",
    before("cli.parse_options", lambda words: "--profile" in words and sys.exit("unknown option --profile")),
    revision="0.1.2",
)
server(
    "logs-latin-1",
    "framing.stderr-utf8",
    before_turn(lambda turn: os.write(2, "Tour n° 1\n".encode("latin-1"))),
)


async def start_what_is_queued(runtime):
    for session in runtime.sessions.values():
        if session.turn_open and session.inbox["next-turn"] and not session.open_calls:
            session.driver.cancel()
            session.end_turn({"kind": "aborted"})
            session.driver = asyncio.create_task(runtime.drive(session, None))
            await asyncio.sleep(1)


server("starts-the-queue-at-shutdown", "shutdown.starts-nothing", before_stop(start_what_is_queued))
