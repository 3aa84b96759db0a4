"""Writes a recording. Once the file is open, nothing that befalls it reaches the session.

A recording grows as the session goes, so it replaces nothing. Each write holds whole lines.
"""

import errno
import fcntl
import itertools
import mmap
import os
import threading
import time
from contextlib import suppress

from dsh_tck.core.errors import UsageError
from dsh_tck.core.streams import descriptor_of, is_stream
from dsh_tck.core.wire import MAX_LINE_BYTES
from dsh_tck.recording import layout

OWNER_ONLY = 0o600
LARGEST_READ = 2**20
"""As much as a pipe can hold."""


def _warn(message: str) -> None:
    with suppress(OSError):
        os.write(2, os.fsencode(f"dsh-tck: {message}\n"))


def _claim(path: str) -> int | None:
    """The file, if it is new or empty and no other tap has it."""
    if os.path.exists(path) and os.path.getsize(path):
        return None
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, OWNER_ONLY)
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.fstat(file).st_size:
            os.fchmod(file, OWNER_ONLY)
            return file
    os.close(file)
    return None


def _open_stream(path: str) -> int:
    if (file := descriptor_of(path)) is None:
        file = os.open(path, os.O_WRONLY | os.O_NONBLOCK)  # to wait for a reader would hold up the server
        os.set_blocking(file, True)
    if file in (0, 1):
        raise UsageError(f"cannot record to {path}: stdin and stdout belong to the client")
    return file


class Recorder:
    """Takes `NAME.2.EXT` and so on if `wanted` is in use: a client may start its server many times."""

    def __init__(self, wanted: str) -> None:
        self._started, self.path = time.monotonic(), wanted
        self._lock = threading.RLock()  # a pipe takes a long write in pieces
        self._is_stream = is_stream(wanted)
        self._file: int | None = None
        stem, extension = os.path.splitext(wanted)
        try:
            self._file = _open_stream(wanted) if self._is_stream else _claim(wanted)
            for number in itertools.count(2):
                if self._file is not None:
                    break
                self.path = f"{stem}.{number}{extension}"
                self._file = _claim(self.path)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                cause = "nothing reads it" if error.errno == errno.ENXIO else error.strerror
                raise UsageError(f"cannot record to {self.path}: {cause}") from error
            self._give_up(error)
        if self.path != wanted:
            _warn(f"{wanted} is in use, so this recording is {self.path}")
        self._write(layout.HEADER + b"\n")

    def add(self, mark: bytes, lines: bytes) -> None:
        """`lines` are joined by line feeds, with none at the end."""
        prefix = layout.prefix(mark, time.monotonic() - self._started)
        self._write(b"".join((prefix, lines.replace(b"\n", b"\n" + prefix), b"\n")))

    @property
    def ends_with_a_whole_line(self) -> bool:
        """A kill may tear a write, which a reader forgives only at the end. A pipe does not tell."""
        if self._file is None or self._is_stream:
            return False
        return os.pread(self._file, 1, os.lseek(self._file, -1, os.SEEK_END)) == b"\n"

    def discard(self) -> None:
        if not self._is_stream:
            with suppress(OSError):
                os.unlink(self.path)

    def _write(self, data: bytes) -> None:
        try:
            with self._lock:
                while data and (file := self._file) is not None:
                    data = data[os.write(file, data) :]
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._file = None
        _warn(f"{self.path}: {error.strerror}; the session goes on, but is no longer recorded")


class Lines:
    """Records one direction of the traffic, holding back a line until it is whole.

    What is held lies in shared memory, where the watchdog finds it after a kill of the tap.
    """

    def __init__(self, recorder: Recorder, mark: bytes) -> None:
        self._recorder, self._mark = recorder, mark
        self._held = mmap.mmap(-1, MAX_LINE_BYTES + LARGEST_READ)
        self._length = memoryview(mmap.mmap(-1, 8)).cast("q")

    def _take(self) -> bytes:
        length, self._length[0] = self._length[0], 0
        return self._held[:length]

    def add(self, data: bytes) -> None:
        whole, line_feed, rest = data.rpartition(b"\n")
        if line_feed:
            self._recorder.add(self._mark, self._take() + whole)
        start = self._length[0]
        self._held[start : start + len(rest)] = rest
        self._length[0] += len(rest)
        if self._length[0] > MAX_LINE_BYTES:
            self.flush()

    def flush(self) -> None:
        if held := self._take():
            self._recorder.add(self._mark + layout.UNENDED, held)
