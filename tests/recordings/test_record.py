"""The tap, with small scripts for servers."""

import os
import random
import resource
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from dsh_tck.core.wire import MAX_LINE_BYTES
from dsh_tck.recording.source import open_source
from tests.recordings.conftest import DSH_TCK

WATCHDOG_SECONDS = 90
ANNOUNCE = "import os, signal, sys; print(os.getpid(), flush=True); "
SLEEP = "signal.pause()"


def python(code):
    return [sys.executable, "-c", code]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "session.rec"


@pytest.fixture
def start(file):
    def tapped(command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*DSH_TCK, "record", "-o", file, "--", *command], **pipes | options)
        watchdog = threading.Timer(WATCHDOG_SECONDS, process.kill)
        watchdog.start()
        stack.enter_context(suppress(BrokenPipeError))
        stack.enter_context(process)
        stack.callback(process.kill)
        stack.callback(watchdog.cancel)
        return process

    with ExitStack() as stack:
        yield tapped


def entries(file):
    with open_source(str(file)) as source:
        found = [source.entry(0, line) for _, lines, _ in source.batches() for line in lines]
    return [tuple(line) for _, line in found]


def traffic(file, direction):
    lines = (line.split(b" ", 2) for line in file.read_bytes().split(b"\n") if line.startswith(direction))
    return b"".join(data + b"\n" * (mark == direction) for mark, _, data in lines)


def test_any_bytes_pass_and_are_recorded_exactly(start, file):
    data = random.Random(0).randbytes(300_000) + b"\r\n\n" + b"x" * (MAX_LINE_BYTES + 2**21) + b"\nno end"
    assert start(["cat"]).communicate(data) == (data, b"")
    assert traffic(file, b">") == traffic(file, b"<") == data
    assert file.stat().st_mode & 0o777 == 0o600


def test_stderr_the_end_of_stdin_and_the_exit_code_pass(start, file):
    tap = start(["sh", "-c", "cat; echo oops >&2; printf rest; exit 7"])
    assert (*tap.communicate(b"hi\n"), tap.returncode) == (b"hi\nrest", b"oops\n", 7)
    assert set(entries(file)[:3]) == {("stdin", b"hi"), ("stdout", b"hi"), ("action", b"stdin closed")}
    assert entries(file)[3:] == [("exit", b"7"), ("stdout-rest", b"rest")]


def test_the_environment_is_the_clients_even_in_the_c_locale(start):
    env = {"PATH": os.environ["PATH"], "ODD": "a\udcffb"}
    assert start(["env"], env=env).communicate()[0] == subprocess.check_output(["env"], env=env)


def test_an_ignored_signal_stays_ignored_and_sigpipe_stays_fatal(start):
    ignore = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    tap = start(["sh", "-c", "kill -HUP $$; echo alive; kill -PIPE $$"], preexec_fn=ignore)
    assert (tap.communicate()[0], tap.returncode) == (b"alive\n", -signal.SIGPIPE)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_server_and_the_tap_dies_as_it_does(start, file, number):
    tap = start(python(ANNOUNCE + SLEEP))
    tap.stdout.readline()
    tap.send_signal(number)
    assert tap.wait() == -number
    assert entries(file)[1:] == [("action", number.name.encode()), ("exit", b"%d" % -number)]


def test_a_signal_to_the_group_arrives_once_and_may_be_handled(start):
    block = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); "
    report = "signal.sigwait([2]); print(os.getpgrp(), flush=True); sys.exit(130)"
    tap = start(python(block + ANNOUNCE + report), start_new_session=True)
    server = tap.stdout.readline()
    os.killpg(tap.pid, signal.SIGINT)
    assert (tap.stdout.readline(), tap.wait()) == (server, 130)  # its own group, so only the tap's copy


def test_a_killed_server_leaves_a_whole_file(start, file):
    tap = start(python(ANNOUNCE + SLEEP))
    os.kill(int(tap.stdout.readline()), signal.SIGKILL)
    assert tap.wait() == -signal.SIGKILL
    assert entries(file)[-1] == ("exit", b"-9")


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_tap_takes_the_server_with_it(start, file, kill):
    tap = start(python(ANNOUNCE + SLEEP), start_new_session=True)
    server = tap.stdout.readline().strip()
    kill(tap.pid, signal.SIGKILL)
    assert tap.stderr.read() == b""  # ends once the server, which shares it, is gone
    assert entries(file) == [("stdout", server), ("action", b"SIGKILL")]


def test_the_closing_of_stdout_passes_while_the_server_runs(start):
    tap = start(["sh", "-c", "echo last; exec >&-; read word; exit $word"])
    assert tap.stdout.read() == b"last\n"
    tap.stdin.write(b"5\n")
    tap.stdin.flush()
    assert tap.wait() == 5


def test_a_client_that_stops_reading_breaks_the_servers_pipe(start, file):
    tap = start(["yes"])
    tap.stdout.close()
    assert tap.wait() == -signal.SIGPIPE
    assert ("action", b"stdout closed") in entries(file)


def test_a_process_that_the_server_leaves_behind_does_not_hold_the_tap(start):
    tap = start(["sh", "-c", "exec 3<&0; cat <&3 & echo done"])
    assert (tap.wait(), tap.stdout.read()) == (0, b"done\n")


def test_a_client_that_does_not_read_can_still_end_its_server(start):
    tap = start(python("import os, signal; os.write(1, b'x' * 100_000); os.write(2, b'full\\n'); " + SLEEP))
    tap.stderr.readline()
    tap.terminate()
    assert tap.wait() == -signal.SIGTERM


def test_a_file_that_cannot_grow_does_not_break_the_session(start, file):
    data = b"a line\n" * 10_000
    tap = start(["cat"], preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000)))
    stdout, stderr = tap.communicate(data)
    assert (stdout, tap.returncode) == (data, 0)
    assert b"no longer recorded" in stderr
    assert set(entries(file)) == {("stdin", b"a line")}


def test_an_earlier_recording_is_kept_and_an_empty_file_is_used(start, file):
    file.touch(0o644)
    assert start(["echo", "first"]).communicate()[1] == b""
    assert b"session.2.rec" in start(["echo", "second"]).communicate()[1]
    assert [traffic(path, b"<") for path in (file, file.with_suffix(".2.rec"))] == [b"first\n", b"second\n"]
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-o", "a.rec", "--", "./absent"], "cannot start ./absent: No such file"),
        (["-o", "absent/a.rec", "--", "cat"], "cannot record to absent/a.rec: No such file"),
        (["-o", ".", "--", "cat"], "cannot record to .: Is a directory"),
        (["-o", "/dev/stdout", "--", "cat"], "belong to the client"),
        (["-o", "-", "--", "cat"], "stdout belongs to the client"),
        (["-o", "a.rec"], "name the server's command"),
    ],
)
def test_bad_usage_says_why_and_leaves_no_file(tck, tmp_path, args, message):
    code, output = tck("record", *args)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert message in output


def test_the_tap_imports_nothing_heavy():
    loaded = subprocess.check_output(python("import sys, dsh_tck.cli.record; print(*sys.modules)"), text=True)
    assert not {"dsh_spec", "anyio", "psutil", "subprocess", "dsh_tck.judge.rules"} & set(loaded.split())


def test_a_pipe_is_written_and_stays(start, file):
    os.mkfifo(file)
    reading = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    assert start(["cat"]).communicate(b"hello\n")[0] == b"hello\n"
    assert b" hello\n" in os.read(reading, 1000)
    os.close(reading)
    assert b"nothing reads it" in start(["cat"]).communicate()[1]
    assert file.is_fifo()


def test_a_kill_loses_no_unended_line(start, file):
    process = start(python("import os, signal; os.write(1, os.read(0, 9)); " + SLEEP))
    process.stdin.write(b"half a li")
    process.stdin.flush()
    assert process.stdout.read(9) == b"half a li"
    process.kill()
    process.stderr.read()  # its end comes with the server's, which the watchdog kills last
    assert traffic(file, b"<") == traffic(file, b">") == b"half a li"


def test_a_log_behind_stderr_is_added_to(file):
    file.write_text("earlier\n")
    with file.open("a") as log:
        command = [*DSH_TCK, "record", "-o", "/dev/stderr", "--", "true"]
        subprocess.run(command, stdin=subprocess.DEVNULL, stderr=log)
    assert file.read_text().startswith("earlier\ndsh-tck recording 1\n")
