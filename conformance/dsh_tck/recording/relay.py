"""Copies the two streams. Bytes are recorded before they are passed on, so no effect precedes its cause."""

import os
import select

from dsh_tck.core.lines import STDIN_CLOSED
from dsh_tck.recording import layout
from dsh_tck.recording.recorder import LARGEST_READ, Lines, Recorder

STDIN, STDOUT, STDERR = 0, 1, 2
READ_BYTES = 2**16  # a larger buffer costs a system call to allocate, on every read


def hang_up(descriptor: int) -> None:
    """Closes a standard stream, and keeps its number from being reused."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, descriptor)
    os.close(nowhere)


def _read(descriptor: int, size: int = READ_BYTES) -> bytes:
    try:
        return os.read(descriptor, size)
    except OSError:  # a socket that was reset, or a terminal that is gone
        return b""


def _pass_on(descriptor: int, data: bytes) -> bool:
    """False if nobody reads any more."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # the client chose the mode of the descriptors that it gave us
            select.select([], [descriptor], [])
        except OSError:
            return False
    return True


def relay_input(server_stdin: int, lines: Lines, recorder: Recorder) -> None:
    while select.select([STDIN], [], []) and (data := _read(STDIN)):
        lines.add(data)
        if not _pass_on(server_stdin, data):
            hang_up(STDIN)
            return
    lines.flush()
    recorder.add(layout.ACTION, STDIN_CLOSED)
    os.close(server_stdin)


def relay_output(server_stdout: int, server_gone: int, lines: Lines, recorder: Recorder) -> None:
    """Ends with the server, also if a process that it left behind holds its stdout open."""
    is_last = False
    while not is_last:
        is_last = server_gone in select.select([server_stdout, server_gone], [], [])[0]
        os.set_blocking(server_stdout, not is_last)
        if not (data := _read(server_stdout, LARGEST_READ if is_last else READ_BYTES)):
            break
        lines.add(data)
        if not _pass_on(STDOUT, data):
            recorder.add(layout.ACTION, layout.STDOUT_CLOSED)
            break
    os.close(server_stdout)
    hang_up(STDOUT)
