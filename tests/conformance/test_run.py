"""`dsh-tck run` as its users meet it."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_tck.core.secrets import DUMMY_KEY
from tests.kit import KIT, REFERENCE, run_kit
from tests.verdicts.mutants import events, model, prompts, transport  # noqa: F401
from tests.verdicts.servers import SERVERS

ONE = ("-k", "prompt.one-turn")


@pytest.fixture(scope="module")
def filtered():
    return run_kit(*ONE, command=REFERENCE)


def wrapper(folder, body, command=REFERENCE):
    script = folder / "server"
    script.write_text(f"#!/bin/sh\n{body}\nexec {shlex.join(command)}\n")
    script.chmod(0o755)
    return script


@pytest.mark.parametrize(
    ("command", "requirement", "cause"),
    [("cat", "rpc.answered", "echoes its stdin"), ("true", "rpc.stays-alive", "exit code 0")],
)
def test_what_is_no_server_has_one_cause(command, requirement, cause):
    verdict = run_kit("--timeout", "3000", command=[command])  # no timeout is needed to see it
    assert (verdict.code, verdict.report["fix_first"]) == (1, [requirement])
    assert cause in verdict.output
    assert verdict.with_status("pass", "scenarios") == set()


@pytest.mark.parametrize(
    ("options", "command", "cause"),
    [
        ((), ["./no-such-server"], "cannot start ./no-such-server: No such file"),
        ((), ["/"], "cannot start /: Permission denied"),
        ((), [], "command"),
        (("-k", "nonsense"), REFERENCE, "-k nonsense matches no scenario"),
        (("-k", "resume."), REFERENCE, "no selected scenario applies to revision 0.1.0"),
        (("--env", "NOT_SET_ANYWHERE"), REFERENCE, "--env NOT_SET_ANYWHERE"),
        (("--revision", "9"), REFERENCE, "0.2.1"),
        (("--timeout", "nan"), REFERENCE, "not a number"),
    ],
)
def test_what_cannot_be_judged_exits_2(options, command, cause):
    verdict = run_kit(*options, command=command)
    assert verdict.code == 2
    assert cause in verdict.output


def test_the_server_gets_throwaway_state_and_no_credentials(tmp_path):
    dump = "import json, os, sys; json.dump([sys.argv[1:], dict(os.environ)], open(str(os.getpid()), 'w'))"
    wrapper(tmp_path, shlex.join([sys.executable, "-c", dump]) + ' "$@"')
    mine = {"OPENAI_API_KEY": "real", "DEEPSEEK_API_KEY": "real", "MY_TOKEN": "passed", "PLAIN": "kept"}
    options = ("-k", "tool.shell", "--env", "MY_TOKEN", "--env", "URL={llm_url}/v1")
    verdict = run_kit(
        *options, command=["./server", "{home}", "{workspace}", "{other}"], cwd=tmp_path, env=mine
    )
    assert verdict.code == 0
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("[0-9]*")]
    for arguments, env in seen:
        assert arguments == [env["DSH_HOME"], env["DSH_CWD"], "{other}"]
        assert "OPENAI_API_KEY" not in env
        assert (env["DEEPSEEK_API_KEY"], env["MY_TOKEN"], env["PLAIN"]) == (DUMMY_KEY, "passed", "kept")
        assert env["URL"] == env["DEEPSEEK_BASE_URL"] + "/v1" and env["URL"].startswith("http://127.0.0.1:")
        assert env["DSH_TELEMETRY_DISABLED"] == "1" and "127.0.0.1" in env["NO_PROXY"]
    assert len({env["DSH_HOME"] for _, env in seen}) == len(seen)
    modes = sorted(env["DSH_PERMISSION_MODE"] for _, env in seen)
    assert modes == ["danger-full-access", "workspace-write", "workspace-write"]


def test_no_process_is_unconfined_unless_the_fake_was_reached(tmp_path):
    wrapper(tmp_path, 'echo "$DSH_PERMISSION_MODE" >> modes', SERVERS["never-asks-the-model"].command)
    verdict = run_kit("-k", "tool.", "-k", "rpc.", command=["./server"], cwd=tmp_path)
    assert verdict.code == 1
    assert set((tmp_path / "modes").read_text().split()) == {"workspace-write"}


def test_a_filter_shows_in_the_verdict_and_passes_nothing_that_it_left_out(filtered):
    assert filtered.code == 0
    assert filtered.with_status("pass", "scenarios") == {"preflight", "prompt.one-turn"}
    assert "framing.crlf" in filtered.with_status("skip")
    assert "deselected" in filtered.output.splitlines()[-1]


def test_a_missing_tool_is_skipped_visibly():
    verdict = run_kit(*ONE, "-k", "subagent.", command=[*REFERENCE, "--profile", "sdk-minimal"])
    assert verdict.code == 0
    assert "subagent.finished" in verdict.with_status("skip")
    assert "no subagent tool" in verdict.output.splitlines()[-1]


def test_a_should_fails_the_run_only_when_strict():
    command = SERVERS["never-claims"].command
    assert [run_kit(*ONE, *strict, command=command).code for strict in ((), ("--strict",))] == [0, 1]


def test_a_failure_teaches_and_its_repeat_command_works():
    verdict = run_kit("-k", "session.history", command=SERVERS["calls-every-turn-one"].command)
    for part in (
        "MUST turn.numbering",
        "Why",
        "Expected  turn 2",
        "Actual    turn 1",
        ">> session",
        "Repeat",
    ):
        assert part in verdict.output
    repeat = shlex.split(verdict.scenario("session.history")["repeat"])
    again = subprocess.run([*KIT, *repeat[1:]], capture_output=True, text=True)
    assert again.returncode == 1 and "MUST turn.numbering" in again.stdout


def test_x_stops_at_the_first_failure():
    verdict = run_kit("-x", "-j", "1", "--isolate", command=SERVERS["omits-seq"].command)
    assert verdict.code == 1
    assert verdict.with_status("fail", "scenarios") == {"preflight"}
    assert verdict.with_status("pass", "scenarios") == set()


def test_a_crash_of_the_shared_process_is_one_finding_and_bystanders_pass():
    verdict = run_kit("-k", "subagent.", "-k", "message.", command=SERVERS["dies-in-a-grandchild"].command)
    assert verdict.report["fix_first"] == ["rpc.stays-alive"]
    assert verdict.with_status("fail", "scenarios") == {
        "subagent.bounded-depth",
        "subagent.grandchild-completes",
        "subagent.grandchild-fails",
    }
    assert verdict.with_status("untested", "scenarios") == set()


def test_another_revision_than_the_given_one_leads_the_report():
    verdict = run_kit(*ONE, "--revision", "0.1.0", command=[*REFERENCE, "--revision", "0.1.5"])
    assert verdict.code == 1
    assert verdict.output.index("looks like revision 0.1.5") < verdict.output.index("1. MUST")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up_and_keeps_the_results_so_far(tmp_path, number):
    os.mkfifo(tmp_path / "stuck")
    # The first process that needs the shell hangs. With one job, the scenarios before it are done by then.
    wrapper(tmp_path, 'test "$DSH_PERMISSION_MODE" = workspace-write || { echo > stuck; sleep 600; }')

    def interrupt(process):
        Path(tmp_path / "stuck").read_text()
        process.send_signal(number)

    options = ("-j", "1", "--isolate", *ONE, "-k", "tool.shell")
    verdict = run_kit(*options, command=["./server"], cwd=tmp_path, meanwhile=interrupt)
    assert verdict.code == 1 and f"interrupted by {number.name}" in verdict.output
    assert verdict.with_status("pass", "scenarios") == {"preflight", "prompt.one-turn"}
    assert verdict.scenario("tool.shell")["status"] == "untested"


def test_a_terminal_gets_a_live_bar_and_a_log_plain_lines(filtered):
    master, slave = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    with (
        subprocess.Popen([*KIT, "run", *ONE, "--", *REFERENCE], stdout=slave, env=env),
        open(master, "rb") as screen,
    ):
        os.close(slave)
        shown = b""
        while b"CONFORMANT" not in shown:
            shown += screen.read1() or b"CONFORMANT"
    assert b"\x1b[" in shown and b"2/2" in shown
    log = filtered.output
    assert "\x1b" not in log and "pass     prompt.one-turn" in log


def test_a_server_that_takes_a_lock_is_pointed_to_one_job(tmp_path):
    wrapper(tmp_path, "mkdir first 2>/dev/null || exit 1")
    verdict = run_kit("-k", "preflight", "-j", "1", command=["./server"], cwd=tmp_path)
    assert "run with -j 1" in verdict.output


def test_a_closed_pipe_costs_neither_the_report_nor_the_exit_code(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run(
        [*KIT, "run", *ONE, "--json", tmp_path / "r.json", "--", *REFERENCE], stdout=writer
    )
    os.close(writer)
    assert finished.returncode == 0 and json.loads((tmp_path / "r.json").read_text())["conformant"]


def test_a_report_never_overwrites_an_input(tmp_path):
    (tmp_path / "known.toml").write_text('version = 1\nrevision = "0.1.0"\n')
    verdict = run_kit("--baseline", "known.toml", "--html", "known.toml", command=REFERENCE, cwd=tmp_path)
    assert verdict.code == 2 and (tmp_path / "known.toml").read_text().startswith("version")


def test_a_proxy_of_any_kind_is_not_used_for_the_fake():
    assert run_kit(*ONE, command=REFERENCE, env={"ALL_PROXY": "socks5://127.0.0.1:9"}).code == 0


def test_a_withheld_variable_is_named_only_if_the_server_misses_it():
    env = {"MY_TOKEN": "hush-hush", "OTHER_TOKEN": "hush-hush"}
    verdict = run_kit(command=["sh", "-c", "echo set MY_TOKEN >&2"], env=env)
    assert "credentials: MY_TOKEN. --env NAME" in verdict.output and "OTHER_TOKEN" not in verdict.output
