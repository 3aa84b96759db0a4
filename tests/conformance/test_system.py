"""Pipes as Linux has them, and as the kernel of macOS has them."""

import array
import fcntl
import os
import signal
import sys
import termios
from contextlib import contextmanager
from types import SimpleNamespace

import anyio
import pytest

from dsh_tck.drive import system

pytestmark = pytest.mark.anyio

# Reads stdin only once it is told to, by which time pieces that were not kept apart have merged.
SHOW_READS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.write(1, b"ready")
signal.sigwait([signal.SIGUSR1])
os.write(1, b"|".join(iter(lambda: os.read(0, 100), b"")))
"""


@pytest.fixture(params=["this system", "macOS"])
def either_system(request, monkeypatch):
    """On the writing end of a pipe, macOS gives 0 for FIONREAD, and the unread bytes as the size."""

    def fstat(descriptor):
        count = array.array("i", [0])
        fcntl.ioctl(descriptor, termios.FIONREAD, count)
        return SimpleNamespace(st_size=count[0], st_ino=0)

    if request.param == "macOS" and sys.platform != "darwin":
        monkeypatch.setattr(system, "fcntl", SimpleNamespace(ioctl=lambda *arguments: 0))
        monkeypatch.setattr(system, "os", SimpleNamespace(**vars(os) | {"fstat": fstat}))


@contextmanager
def running(code):
    process = system.Process([sys.executable, "-S", "-c", code], dict(os.environ), None)
    try:
        with anyio.fail_after(60):
            yield process
    finally:
        process.release()


async def test_each_piece_is_read_alone_and_then_stdin_ends(either_system):
    with running(SHOW_READS) as process:
        await system.read_some(process.stdout)
        process.write([b"a", b"bc", b"d"], 0)
        process.close_stdin()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(process.feed_stdin, lambda: None)
            await anyio.wait_all_tasks_blocked()
            process.send_signal(signal.SIGUSR1)
            assert await system.read_some(process.stdout) == b"a|bc|d"


async def test_nothing_counts_as_written_to_a_process_that_has_closed_stdin(either_system):
    with running("import os, signal; os.close(0); os.write(1, b'closed'); signal.pause()") as process:
        await system.read_some(process.stdout)
        process.write([b"a", b"b"], 7)
        await process.feed_stdin(lambda: None)
        assert process.first_unwritten == 7


async def test_the_end_of_a_named_pipe_is_seen_with_no_event_for_it(tmp_path, monkeypatch):
    pipe = system.NamedPipe(tmp_path / "pipe")

    async def never_readable(descriptor):
        pipe.stop_writing()
        await anyio.sleep_forever()

    monkeypatch.setattr(anyio, "wait_readable", never_readable)
    with anyio.fail_after(60):
        assert await pipe.read() == b""
    pipe.close()
