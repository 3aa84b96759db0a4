"""Every call of the driver that depends on the operating system: processes, pipes and disk space.

Invariants: no call blocks on the process, whatever it does; its exit is noticed although another
process may still hold its pipes; `kill` is synchronous, so it works while a task is being cancelled.
"""

import array
import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import termios
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import anyio

from dsh_tck.core.errors import MachineError, cannot_start

RUN_VARIABLE = "TCK_RUN_ID"
"""Every process of a run inherits it, which lets `kill_strays` find those that have detached."""

_READ_BYTES = 1 << 16
_PIECE_POLL_SECONDS = 0.001
_FIFO_POLL_SECONDS = 0.05
_ROOM_BYTES = 1 << 20


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def check_room(folder: Path) -> None:
    """A server that cannot store its sessions fails in many ways, and none is its fault."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_ROOM_BYTES))  # which no file system can compress
    except OSError as error:
        problem = f"the server's throwaway folders in {folder.parent} cannot be written: {error.strerror}"
        raise MachineError(f"{problem}; make room there, or set TMPDIR") from None


def kill_strays(run_id: str) -> None:
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(RUN_VARIABLE) == run_id:
                process.kill()


async def read_some(descriptor: int) -> bytes:
    """The next bytes of a non-blocking pipe; none at its end."""
    while True:
        await anyio.wait_readable(descriptor)
        with suppress(BlockingIOError):
            return os.read(descriptor, _READ_BYTES)


def _unread_bytes(writing_end: int) -> int:
    """Linux counts them for the ioctl, macOS in the size, and each gives 0 for the other.

    The reading end would tell on both, but whoever holds it never gets EPIPE.
    """
    count = array.array("i", [0])
    fcntl.ioctl(writing_end, termios.FIONREAD, count)
    return max(count[0], os.fstat(writing_end).st_size)


class NamedPipe:
    """The kit holds both ends at first, so that it does not read as closed before a command opens it."""

    def __init__(self, path: Path) -> None:
        os.mkfifo(path)
        self._reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._writing = path.open("wb")

    async def read(self) -> bytes:
        """macOS sends no event when the last writer of a named pipe leaves, so this also looks unasked."""
        while True:
            with anyio.move_on_after(_FIFO_POLL_SECONDS):
                await anyio.wait_readable(self._reading)
            with suppress(BlockingIOError):
                return os.read(self._reading, _READ_BYTES)

    def stop_writing(self) -> None:
        self._writing.close()

    def close(self) -> None:
        self._writing.close()
        os.close(self._reading)


class Process:
    def __init__(self, command: list[str], env: dict[str, str], directory: Path | None) -> None:
        pipe = subprocess.PIPE
        try:
            self._popen = subprocess.Popen(
                command,
                0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=env,
                cwd=directory,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise cannot_start(command[0], error) from None
        assert self._popen.stdin and self._popen.stdout and self._popen.stderr
        self._stdin = self._popen.stdin
        self._pipes = (self._stdin, self._popen.stdout, self._popen.stderr)
        self.stdout, self.stderr = self._popen.stdout.fileno(), self._popen.stderr.fileno()
        for stream in self._pipes:
            os.set_blocking(stream.fileno(), False)
        self.stdin_inode = os.fstat(self._stdin.fileno()).st_ino if sys.platform == "linux" else None
        self._outbox: deque[tuple[bytes, bool, int] | None] = deque()
        self._has_more = anyio.Event()

    def write(self, pieces: Iterable[bytes], label: int) -> None:
        """Each piece after the first is written once the process has read the one before."""
        self._outbox.extend((piece, index > 0, label) for index, piece in enumerate(pieces))
        self._has_more.set()

    @property
    def first_unwritten(self) -> int | None:
        """The label of the first write that has not gone into the pipe in full."""
        return next((item[2] for item in self._outbox if item), None)

    def close_stdin(self) -> None:
        self._outbox.append(None)
        self._has_more.set()

    async def feed_stdin(self, on_progress: Callable[[], None]) -> None:
        with suppress(BrokenPipeError):  # what the process does next shows whose fault that is
            while True:
                if not self._outbox:
                    self._has_more = anyio.Event()
                    await self._has_more.wait()
                elif item := self._outbox[0]:
                    await self._deliver(item[0], item[1], on_progress)
                    self._outbox.popleft()
                else:
                    self._stdin.close()
                    return

    async def _deliver(self, data: bytes, apart: bool, on_progress: Callable[[], None]) -> None:
        descriptor, rest = self._stdin.fileno(), memoryview(data)
        while apart and _unread_bytes(descriptor):
            await anyio.sleep(_PIECE_POLL_SECONDS)  # nothing signals that a pipe has been emptied
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(descriptor)
                on_progress()

    def close_output(self) -> None:
        """Nothing may be waiting on stdout or stderr."""
        for stream in self._pipes[1:]:
            stream.close()

    @property
    def is_running(self) -> bool:
        return self._popen.returncode is None

    async def exit_code(self) -> int:
        limiter = anyio.CapacityLimiter(1)  # the shared one would cap the number of processes
        return await anyio.to_thread.run_sync(self._popen.wait, abandon_on_cancel=True, limiter=limiter)

    def send_signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            if self.is_running:
                os.kill(self._popen.pid, number)

    def kill(self) -> None:
        """Ends the process, its group, and its descendants in other groups."""
        descendants = self._descendants() if self.is_running else []
        self.kill_group()
        for pid in descendants:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    def kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(self._popen.pid, signal.SIGKILL)

    def _descendants(self) -> list[int]:
        import psutil

        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(self._popen.pid).children(recursive=True)]
        return []

    def release(self) -> None:
        self.kill()
        self._popen.wait()
        for stream in self._pipes:
            stream.close()
