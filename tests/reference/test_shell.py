"""The shell: its confinement, its bounds, and that nothing outlives it."""

import os
import select
import shlex
import shutil
import signal
import socket
import sys
from contextlib import ExitStack

import pytest

from dsh_fake_llm import Reply
from dsh_reference import sandbox
from dsh_reference.tools import ToolError
from tests.reference.driver import KEY, bash


def bubblewrap_works():
    try:
        return bool(sandbox.working_bubblewrap((*sandbox.OPTIONS, "--unshare-net")))
    except ToolError:
        return False


needs_bubblewrap = pytest.mark.skipif(not bubblewrap_works(), reason="bubblewrap is absent or unusable")
MODES = ["danger-full-access", pytest.param("workspace-write", marks=needs_bubblewrap)]
# The pipe `alive` reaches its end only when the shell and its child are both dead.
STUBBORN = "trap '' TERM INT HUP; exec 3>alive; sleep 600 & echo up >&3; wait"


@pytest.fixture
def run(ref, model):
    def run(command, **env):
        model.script("run it", bash(command), Reply("done"))
        client = ref.server(**env)
        assert client.turn("run it") == {"kind": "completed"}
        return client.tool_result()

    return run


@pytest.fixture
def probe(fp, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
    sandbox.working_bubblewrap.cache_clear()
    yield lambda **outcome: fp.register(["/bin/bwrap", fp.any()], **outcome)
    sandbox.working_bubblewrap.cache_clear()


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("bwrap: setting up uid map: Permission denied", "AppArmor.*apparmor_restrict_unprivileged_userns=0"),
        ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("bwrap: No permissions to create new namespace", "containers"),
    ],
)
def test_an_unusable_bubblewrap_is_quoted_with_the_remedy_until_that_is_applied(probe, fp, complaint, remedy):
    probe(returncode=1, stderr=complaint)
    probe()
    with pytest.raises(ToolError, match=f"{complaint}.*{remedy}.*=danger-full-access") as failure:
        sandbox.working_bubblewrap(())
    assert "install" not in str(failure.value)
    assert sandbox.working_bubblewrap(()) == sandbox.working_bubblewrap(()) == "/bin/bwrap"
    assert len(fp.calls) == 2


def test_on_an_unknown_processor_nothing_runs_unfiltered():
    with pytest.raises(ToolError, match=r"s390x.*DSH_REF_SHELL_NETWORK"):
        sandbox.socket_filter("s390x")


def test_by_default_nothing_runs_without_bubblewrap(run, ref):
    code, text = run("> ran", DSH_PERMISSION_MODE="", PATH=str(ref.workspace))
    assert code == "SANDBOX_UNAVAILABLE" and "install bubblewrap" in text
    assert not (ref.workspace / "ran").exists()


@needs_bubblewrap
@pytest.mark.parametrize(("mode", "written"), [("", ["inside"]), ("read-only", [])])
def test_writes_are_confined(run, tmp_path, mode, written):
    _, text = run("touch inside ../outside; mktemp", DSH_PERMISSION_MODE=mode)
    assert [path.name for path in tmp_path.rglob("*side")] == written
    assert "Read-only file system" in text and "/dev/shm/tmp." in text


@needs_bubblewrap
def test_changing_directory_grants_no_write(ref, model, tmp_path):
    model.script("run it", bash("pwd; touch outside"), Reply("done"))
    client = ref.server("--revision", "0.2.1", DSH_PERMISSION_MODE="workspace-write")
    client.call("session/working-directory/set", sessionId="s", path="..")
    client.turn("run it")
    assert model.last_history()[-1][1].startswith(f"{tmp_path}\n")
    assert not (tmp_path / "outside").exists()


def python(source):
    return shlex.join([sys.executable, "-S", "-c", source])


@needs_bubblewrap
@pytest.mark.parametrize(
    ("mode", "network"), [("workspace-write", ""), ("read-only", ""), ("workspace-write", "true")]
)
def test_the_hosts_sockets_are_out_of_reach_unless_the_user_allows_them(
    run, ref, monkeypatch, tmp_path, mode, network
):
    monkeypatch.chdir(ref.workspace)
    targets = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, f"\0dsh-ref-test-{os.getpid()}"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "in-workspace"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "../in-home"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "datagrams"),
    ]
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket(family, kind)) for family, kind, _ in targets]
        for listener, (_, kind, address) in zip(listeners, targets, strict=True):
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
        places = [(int(each.family), int(each.type), each.getsockname()) for each in listeners]
        source = f"""
from contextlib import suppress
from socket import *
for family, kind, address in {places}:
    with suppress(OSError):
        is_pair = (family, kind) == (AF_UNIX, SOCK_DGRAM)
        client = socketpair(family, kind)[0] if is_pair else socket(family, kind)
        client.connect(address)
        client.send(b"hi")
print("tried")
"""
        assert run(python(source), DSH_PERMISSION_MODE=mode, DSH_REF_SHELL_NETWORK=network)[1] == "tried\n"
        assert select.select(listeners, [], [], 0)[0] == (listeners if network else [])


@needs_bubblewrap
def test_ordinary_tools_work_when_confined(run):
    source = """
import multiprocessing, socket
socket.socketpair(), socket.socketpair(type=socket.SOCK_SEQPACKET), socket.if_nameindex()
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", own.getsockname()[1]))
print(multiprocessing.get_context("fork").Pool(1).apply(str, ["python"]))
"""
    commands = {
        "git": "git init -q -b git && git branch --show-current",
        "node": """node -p 'child_process.execSync("printf node") + ""'""",
    }
    commands = {name: command for name, command in commands.items() if shutil.which(name)}
    _, text = run(" && ".join([f"{python(source)} | cat", *commands.values()]), DSH_PERMISSION_MODE="")
    assert text.split() == ["python", *commands]


@pytest.mark.parametrize("mode", MODES)
def test_a_command_gets_no_stdin_and_only_harmless_or_named_variables(run, ref, mode):
    (ref.workspace / "notes").write_text(f"key={KEY}")
    hidden = {
        "DATABASE_URL": "hunter2",
        "GH_PAT": "hunter2",
        "MYSQL_PWD": "hunter2",
        "ALIAS": f"Bearer {KEY}",
    }
    named = {"DSH_REF_SHELL_ENV": "NPM_TOKEN, ALIAS,UNSET", "NPM_TOKEN": "wanted", "TZ": "UTC"}
    command = "cat; env; cat /proc/$PPID/environ; cat notes"
    code, text = run(command, DSH_PERMISSION_MODE=mode, **hidden, **named)
    assert code is None and "NPM_TOKEN=wanted" in text and "TZ=UTC" in text
    assert text.endswith("key=[redacted]")
    assert not [name for name in ("DEEPSEEK_API_KEY", "UNSET", *hidden) if name in text]


def test_a_failing_command_is_an_ordinary_result(run):
    assert run(r"printf 'out\xff' >&2; exit 3") == (None, "out\ufffd\n[exit code: 3]")


def test_a_command_that_cannot_start_is_a_tool_error(run):
    assert run("echo \0")[0] == "SPAWN_FAILED"


def test_long_output_keeps_both_ends(run):
    code, text = run("seq 100000")
    assert code is None and text.startswith("1\n2\n") and text.endswith("\n100000\n")
    assert "bytes left out" in text and len(text) < 70_000


def test_endless_output_is_cut_off(run):
    code, text = run("yes")
    assert code == "OUTPUT_LIMIT" and len(text) < 70_000


def test_a_command_that_traps_sigterm_still_times_out(run):
    assert run("trap '' TERM; sleep 600", DSH_REF_TOOL_TIMEOUT="0.1")[0] == "TOOL_TIMEOUT"


def test_a_background_process_does_not_hold_up_the_result(run):
    assert run("sleep 600 & echo started") == (None, "started\n")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("end", "code"),
    [
        pytest.param(lambda client: client.send("shutdown"), 0, id="shutdown"),
        pytest.param(lambda client: client.process.stdin.close(), 0, id="eof"),
        pytest.param(lambda client: client.process.terminate(), 0, id="sigterm"),
        pytest.param(lambda client: client.process.send_signal(signal.SIGINT), 130, id="sigint"),
    ],
)
def test_no_command_outlives_the_server(ref, model, mode, end, code):
    model.script("run it", bash(STUBBORN))
    os.mkfifo(ref.workspace / "alive")
    client = ref.server(DSH_PERMISSION_MODE=mode)
    client.prompt("run it")
    with open(ref.workspace / "alive") as alive:
        assert alive.readline() == "up\n"
        end(client)
        assert (client.process.wait(), client.process.stderr.read()) == (code, b"")
        assert alive.read() == ""


@needs_bubblewrap
def test_a_confined_command_reads_neither_credentials_nor_session_logs(run, tmp_path):
    home, logs = tmp_path / "user", tmp_path / "logs"
    (home / ".ssh").mkdir(parents=True)
    for name in (".ssh/id", ".netrc", "notes"):
        (home / name).write_text(f"in {name}\n")
    command = f"cat ~/.ssh/id ~/.netrc ~/notes {logs}/* 2>/dev/null; true"
    env = {"HOME": str(home), "DSH_SESSION_ROOT": str(logs), "DSH_PERMISSION_MODE": "workspace-write"}
    assert run(command, **env) == (None, "in notes\n")
