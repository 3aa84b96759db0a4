"""Runs the model's commands.

Invariants:
- A command runs confined, or not at all, unless the user chose `danger-full-access`.
- It gets no stdin and no credentials, and its time and output are bounded.
- It has its own process group, killed with SIGKILL however the call ends. Nothing waits between the
  start of the process and the `try` that kills it.
"""

import asyncio
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dsh_reference.sandbox import confinement, tool_environment
from dsh_reference.settings import Settings
from dsh_reference.tools import ToolError
from dsh_reference.values import well_formed

MAX_COMMANDS_AT_ONCE = 64
MAX_PRINTED_BYTES = 64 * 2**20
KEPT_BYTES_AT_EACH_END = 32 * 2**10
PIPE_GRACE = 1

_slots = asyncio.Semaphore(MAX_COMMANDS_AT_ONCE)
_exit_watchers = ThreadPoolExecutor(MAX_COMMANDS_AT_ONCE)


class Output(asyncio.Protocol):
    """Keeps the start and the end of what a command prints."""

    def __init__(self) -> None:
        self.closed = asyncio.get_running_loop().create_future()
        self.flooded = asyncio.get_running_loop().create_future()
        self._kept = bytearray()
        self._printed = 0

    def data_received(self, data: bytes) -> None:
        self._printed += len(data)
        self._kept += data
        del self._kept[KEPT_BYTES_AT_EACH_END:-KEPT_BYTES_AT_EACH_END]
        if self._printed > MAX_PRINTED_BYTES and not self.flooded.done():
            self.flooded.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def text(self) -> str:
        omitted = self._printed - len(self._kept)
        if not omitted:
            return self._kept.decode(errors="replace")
        head = self._kept[:KEPT_BYTES_AT_EACH_END].decode(errors="replace").rstrip("\ufffd")
        tail = self._kept[KEPT_BYTES_AT_EACH_END:].decode(errors="replace").lstrip("\ufffd")
        return f"{head}\n[{omitted:,} bytes left out]\n{tail}"  # Either cut may fall inside a character.


def start_process(settings: Settings, command: str, cwd: str, workspace: str) -> "subprocess.Popen[bytes]":
    try:
        with confinement(settings, workspace) as (words, descriptors):
            return subprocess.Popen(
                [*words, "bash", "-c", well_formed(command)],
                cwd=cwd,
                env=tool_environment(settings),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                start_new_session=True,
            )
    except (OSError, ValueError, ImportError, subprocess.TimeoutExpired) as error:
        raise ToolError("SPAWN_FAILED", f"the command could not start: {error}") from None


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies.
        os.killpg(leader, signal.SIGKILL)


async def run_command(settings: Settings, command: str, cwd: str, workspace: str) -> str:
    loop = asyncio.get_running_loop()
    async with _slots:
        process = start_process(settings, command, cwd, workspace)
        try:
            exited = loop.run_in_executor(_exit_watchers, process.wait)
            pipe, output = await loop.connect_read_pipe(Output, process.stdout)
            ended, _ = await asyncio.wait(
                [exited, output.flooded], timeout=settings.tool_timeout, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            kill_group(process.pid)
    # A process that left the group may hold the pipe.
    await asyncio.wait([output.closed], timeout=PIPE_GRACE)
    pipe.close()
    text = settings.redact(output.text()) or "(no output)"
    if not ended:
        raise ToolError("TOOL_TIMEOUT", f"the command was killed after {settings.tool_timeout:g} s\n{text}")
    if exited not in ended:
        raise ToolError("OUTPUT_LIMIT", f"the command was killed after {MAX_PRINTED_BYTES:,} bytes\n{text}")
    return f"{text}\n[exit code: {process.returncode}]" if process.returncode else text
