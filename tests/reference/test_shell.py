"""The shell: its confinement, its bounds, and that nothing outlives it."""

import os
import signal

import pytest

from dsh_fake_llm import Reply
from dsh_reference import shell
from dsh_reference.tools import ToolError
from tests.reference.driver import KEY, bash

needs_bubblewrap = pytest.mark.skipif(
    bool(shell.sandbox_problem()), reason="bubblewrap is absent or unusable"
)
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
def probe(fp):
    shell.sandbox_problem.cache_clear()
    yield fp
    shell.sandbox_problem.cache_clear()


def test_a_working_bubblewrap_is_probed_once(probe):
    probe.register(["bwrap", probe.any()])
    assert shell.confinement("workspace-write", "/project")[-3:] == ["--bind", "/project", "/project"]
    assert "--bind" not in shell.confinement("read-only", "/project")
    assert len(probe.calls) == 1


def test_an_unusable_bubblewrap_is_quoted_with_the_remedy(probe):
    probe.register(["bwrap", probe.any()], returncode=1, stderr="bwrap: no permission to create a namespace")
    with pytest.raises(ToolError, match=r"no permission.*DSH_PERMISSION_MODE=danger-full-access"):
        shell.confinement("workspace-write", "/project")


def test_full_access_needs_no_probe(probe):
    assert shell.confinement("danger-full-access", "/project") == [] and not probe.calls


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


def test_a_command_gets_no_stdin_and_no_credential(run, ref):
    (ref.workspace / "notes").write_text(f"key={KEY}")
    code, text = run("cat; env; cat notes", ALIAS=f"Bearer {KEY}", OTHER_TOKEN="hidden", EDITOR="ed")
    assert code is None and "EDITOR=ed" in text and text.endswith("key=[redacted]")
    assert not [name for name in ("DEEPSEEK_API_KEY", "ALIAS", "OTHER_TOKEN") if name in text]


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
