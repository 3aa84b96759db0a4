"""Stands in for a server, so that its client sees the same bytes, signals and end as without the tap.

The server has a process group of its own. In the tap's, a signal to the group would reach it twice.
"""

import os
import resource
import signal
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from dsh_tck.core.errors import cannot_start
from dsh_tck.core.lines import KILLED
from dsh_tck.recording import layout
from dsh_tck.recording.recorder import Lines, Recorder
from dsh_tck.recording.relay import STDERR, STDIN, STDOUT, hang_up, relay_input, relay_output

FORWARDED = [signal.Signals[f"SIG{name}"] for name in "HUP INT QUIT ABRT USR1 USR2 ALRM TERM".split()]  # noqa: SIM905
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")
UNREAD_OUTPUT_SECONDS = 2
"""A client that has signalled its server may wait for the exit without reading."""


def _environment_at_start() -> Mapping[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself and its children (PEP 538)."""
    if os.environ.get("LC_CTYPE") not in COERCED_LOCALES:
        return os.environ
    import psutil

    return psutil.Process().environ()


def _start(command: Sequence[str], signal_mask: Iterable[int]) -> tuple[int, int, int]:
    """The server's process id, stdin and stdout."""
    its_stdin, stdin = os.pipe()
    stdout, its_stdout = os.pipe()
    pid = os.posix_spawnp(
        command[0],
        list(command),
        _environment_at_start(),
        file_actions=[(os.POSIX_SPAWN_DUP2, its_stdin, STDIN), (os.POSIX_SPAWN_DUP2, its_stdout, STDOUT)],
        setpgroup=0,
        setsigmask=signal_mask,
        setsigdef=IGNORED_BY_PYTHON,
    )
    os.close(its_stdin)
    os.close(its_stdout)
    return pid, stdin, stdout


def _start_watchdog(server: int, pipes: Iterable[int], recorder: Recorder, held: Iterable[Lines]) -> int:
    """Forks a process that passes on SIGKILL, which the tap cannot catch."""
    tap_gone, lifeline = os.pipe()
    if watchdog := os.fork():
        os.setpgid(watchdog, watchdog)  # out of reach of a kill of the tap's group
        os.close(tap_gone)
        return watchdog
    try:
        for descriptor in (*pipes, lifeline):
            os.close(descriptor)
        for descriptor in (STDIN, STDOUT, STDERR):
            hang_up(descriptor)
        os.read(tap_gone, 1)
        with suppress(OSError):
            if recorder.ends_with_a_whole_line:
                recorder.add(layout.ACTION, KILLED)
                for lines in held:
                    lines.flush()
        os.killpg(server, signal.SIGKILL)
    finally:
        os._exit(0)


def _end_like(code: int) -> NoReturn:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the tap's core would replace the server's
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code if code >= 0 else 128 - code)  # process 1 of a container survives its own signals


def tap(command: Sequence[str], path: str) -> NoReturn:
    # Signals wait until there is a server to take them, and the threads never get any.
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, there is no exit code to wait for
    recorder = Recorder(path)
    try:
        server, stdin, stdout = _start(command, signal_mask)
    except (OSError, ValueError) as error:
        recorder.discard()
        raise cannot_start(command[0], error) from error
    requests, output = Lines(recorder, layout.FROM_CLIENT), Lines(recorder, layout.FROM_SERVER)
    watchdog = _start_watchdog(server, (stdin, stdout), recorder, (requests, output))

    server_gone, server_lives = os.pipe()
    delivery = threading.Thread(target=relay_output, args=(stdout, server_gone, output, recorder))
    delivery.start()
    threading.Thread(target=relay_input, args=(stdin, requests, recorder), daemon=True).start()
    code, was_signalled = _wait(server, recorder, signal_mask)

    os.kill(watchdog, signal.SIGKILL)
    os.waitpid(watchdog, 0)
    os.close(server_lives)
    delivery.join(UNREAD_OUTPUT_SECONDS if was_signalled else None)
    recorder.add(layout.EXIT, b"%d" % code)
    output.flush()  # after the exit, which tells whether an unended line is the server's fault
    _end_like(code)


def _wait(server: int, recorder: Recorder, signal_mask: Iterable[int]) -> tuple[int, bool]:
    """Forwards signals until the server ends. Returns its exit code, and whether there were any."""
    forwarded = []

    def forward(number: int, frame: object) -> None:
        forwarded.append(number)
        recorder.add(layout.ACTION, signal.Signals(number).name.encode())
        with suppress(ProcessLookupError):
            os.kill(server, number)

    for number in FORWARDED:
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    status = os.waitpid(server, 0)[1]
    for number in FORWARDED:
        signal.signal(number, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status), bool(forwarded)
