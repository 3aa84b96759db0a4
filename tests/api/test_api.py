import subprocess
import sys
from pathlib import Path

import pytest

import dsh_tck
from dsh_tck import Gate, NotOffered, Reply, ServerFault, Status, UsageError
from dsh_tck.api.server import driven
from dsh_tck.config.setup import Options, set_up
from dsh_tck.running.blocking import open_blocking_runner
from tests.snapshots.support import REFERENCE, proxy


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    setup = set_up(Options(REFERENCE, directory=tmp_path_factory.mktemp("settings")))
    with open_blocking_runner(setup) as opened:
        yield opened


@pytest.fixture
def server(runner):
    with driven(runner, "test") as handle:
        yield handle


def test_importing_the_package_imports_nothing_else():
    code = "import sys, dsh_tck; print([m for m in sys.modules if m.startswith(('dsh_', 'anyio'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['dsh_tck']\n"


def test_every_exported_name_exists_and_is_documented():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    for name in dsh_tck.__all__:
        assert getattr(dsh_tck, name).__name__ == name
        assert f"`{name}" in page
    assert not hasattr(dsh_tck, "no_such_name")


def test_run_suite_returns_the_report():
    report = dsh_tck.run_suite(proxy("bad-seq"), select="preflight")
    assert not report.holds
    assert "NOT CONFORMANT" in dsh_tck.report_text(report)
    assert dsh_tck.run_suite(REFERENCE, select=["queue.in-order"]).holds


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"command": "no-such-command"},
        {"command": "a 'b"},
        {"command": "a", "revision": "9"},
        {"timeout": 0},
    ],
)
def test_bad_arguments_raise_a_plain_usage_error(arguments):
    with pytest.raises(UsageError), dsh_tck.start_server(**arguments):
        pass


def test_gates_queue_and_outcomes(server):
    session, gate = server.session(), Gate()
    session.send("First.", Reply("One.", hold=gate))
    session.reached(gate)
    session.send("Second.", Reply(fault=Status(400)))
    assert session.event_types("turn/*") == ["turn/start"]
    run = session.settled()
    assert (run.answers, run.outcomes) == (["One.", ""], ["completed", "error"])
    assert [event["seq"] for event in session.events] == list(range(len(session.events)))


def test_a_prompt_is_sent_verbatim_and_may_be_repeated(server):
    session, text = server.session("mine"), "Keep {marker} as it is."
    assert session.run(text, "One.").answers == ["One."]
    assert server.session("mine").run(text, "Two.").answers == ["Two."]
    assert server.model_requests[-1].messages[-1].text == text


def test_children_and_other_methods(server):
    session = server.session()
    session.run("Delegate.", Reply(calls=[server.delegate("Child.")]), "Done.")
    assert [child.frames[-1]["method"] for child in session.children] == ["subagent.finished"]
    assert server.call("my/method", {"a": 1})["error"]["code"] == -32601


def test_the_shell_is_confined_unless_the_variable_is_passed(server, tmp_path):
    def touch(target, name):
        call = target.shell(f"touch {tmp_path / name}")
        target.session().run("Touch it.", Reply(calls=[call]), "Done.")
        return (tmp_path / name).exists()

    assert not touch(server, "confined")
    with dsh_tck.start_server(REFERENCE, env={"DSH_PERMISSION_MODE": "danger-full-access"}) as unconfined:
        assert touch(unconfined, "unconfined")


def test_an_ambiguous_prompt_is_the_callers_fault(server):
    server.session().run("Same.", "One.")
    with pytest.raises(UsageError, match="cannot tell which prompt"):
        server.session().run("Same.", "Two.")


def test_a_missing_tool_can_be_caught():
    with dsh_tck.start_server([*REFERENCE, "--profile", "sdk-minimal"]) as server:
        with pytest.raises(NotOffered):
            server.delegate("Child.")
        assert server.session().run("Hello.", "Hi.").answers == ["Hi."]


def test_leaving_the_block_settles_and_applies_the_rules():
    with pytest.raises(ServerFault, match="max-tokens"), dsh_tck.start_server(proxy("wrong-kind")) as server:
        server.session().send("Go on.", Reply("Cut o", length=True, hold=Gate()))


def test_a_crash_is_raised_where_the_caller_waits_and_only_there():
    with dsh_tck.start_server(proxy("exit-on-length")) as server, pytest.raises(ServerFault) as raised:
        server.session().run("Go on.", Reply("Cut o", length=True))
    assert raised.value.report.fix_first == ["rpc.stays-alive"]


def test_the_callers_exception_arrives_as_raised_and_ends_the_server(runner):
    with pytest.raises(KeyError), driven(runner, "test") as server:
        server.session().send("Wait.", Reply("Held.", hold=Gate()))
        raise KeyError
    with pytest.raises(UsageError, match="has been shut down"):
        server.session()


def test_the_fake_llm_holds_a_reply_until_this_thread_opens_the_gate(tmp_path):
    with dsh_tck.fake_llm() as llm:
        gate = Gate()
        llm.script("Hello.", Reply("Hi.", hold=gate))
        command, env = [*REFERENCE, "--profile", "headless", "Hello."], llm.env | {"DSH_HOME": str(tmp_path)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            gate.wait_until_reached()
            assert (process.poll(), len(llm.requests)) == (None, 1)
            gate.open()
            assert process.communicate()[0] == b"Hi.\n"


def test_the_fake_llm_makes_up_no_answer_and_spares_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DSH_HOME", raising=False)
    with dsh_tck.fake_llm() as llm:
        command = [*REFERENCE, "--profile", "headless", "Unscripted."]
        done = subprocess.run(command, env=llm.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, "no script has this prompt: 'Unscripted.'" in done.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []
