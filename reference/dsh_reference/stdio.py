"""Lines in, lines out, and the decision to exit.

Reads and writes block in threads. That works for pipes, sockets, files and terminals alike, and a
peer that stops reading cannot keep the event loop from hearing a signal.
"""

import asyncio
import os
import re
import select
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

MAX_LINE_BYTES = 32 * 2**20
READ_BYTES = 2**18
FLUSH_TIMEOUT = 7  # The protocol allows 10 s for an exit.

_threads = ThreadPoolExecutor(2)  # Not the default pool, which slow DNS look-ups can fill.


class Exit:
    """The first reason to exit decides the code."""

    def __init__(self, signal_codes: Mapping[signal.Signals, int]) -> None:
        loop = asyncio.get_running_loop()
        self.code: asyncio.Future[int] = loop.create_future()
        for number, code in signal_codes.items():
            loop.add_signal_handler(number, self.request, code)

    def request(self, code: int) -> None:
        if not self.code.done():
            self.code.set_result(code)


def read_some() -> bytes:
    """A launcher may leave a stream non-blocking. The flag is shared with it, so it is not ours to change."""
    while True:
        with suppress(BlockingIOError):
            return os.read(0, READ_BYTES)
        select.select([0], [], [])


async def read_lines() -> AsyncIterator[bytes]:
    """A line that is too long is yielded as soon as it passes the limit, and its rest is dropped."""
    line = bytearray()
    dropping = False
    while data := await asyncio.get_running_loop().run_in_executor(_threads, read_some):
        pieces = data.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            ended = number < len(pieces)
            if not dropping:
                line += piece
                if ended or len(line) > MAX_LINE_BYTES:
                    yield bytes(line)
                    line.clear()
                    dropping = True
            dropping = dropping and not ended
    yield bytes(line)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def inert(text: str) -> str:
    """Escapes what a terminal obeys, and what starts a command in a GitHub Actions log."""
    text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)", lambda c: f"\\x{ord(c[0]):02x}", text)
    return re.sub(r"(?m)^([^\S\n]*)(?=::\w.*::)", r"\1\\", text).replace("##[", "##\\[")


def report(problem: str) -> None:
    """Writes one line to stderr. The text may be an endpoint's."""
    line = f"dsh: {inert(' '.join(problem.splitlines()))}\n"
    with suppress(OSError, AttributeError):  # stderr may be closed.
        write_all(sys.stderr.fileno(), line.encode(errors="backslashreplace"))


class Stdout:
    """Writes lines in order. Those that gather during one write share the next."""

    def __init__(self, exit: Exit, code_if_broken: int) -> None:
        self._broken = False
        self._exit = exit
        self._code_if_broken = code_if_broken
        self._batch_written = asyncio.Event()
        self._lines: list[str] = []
        self._backlog = 0
        self._writer: asyncio.Task[None] | None = None

    def write_line(self, line: str) -> None:
        if self._broken:
            return
        self._lines += (line, "\n")
        self._backlog += len(line) + 1
        self._writer = self._writer or asyncio.create_task(self._write_batches())

    async def drain(self, allowed_backlog: int = 0) -> None:
        while self._backlog > allowed_backlog:
            self._batch_written.clear()
            await self._batch_written.wait()

    async def flush_before_exit(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer], timeout=FLUSH_TIMEOUT)

    async def _write_batches(self) -> None:
        try:
            while self._lines:
                batch, self._lines = "".join(self._lines), []
                await asyncio.get_running_loop().run_in_executor(_threads, write_all, 1, batch.encode())
                self._backlog -= len(batch)
                self._batch_written.set()
        except OSError as error:
            self._broken = True
            if not isinstance(error, ConnectionError):  # Only a reader that has left is no failure.
                report(f"cannot write to stdout: {error.strerror}")
                self._exit.request(1)
            self._exit.request(self._code_if_broken)
        self._writer = None
