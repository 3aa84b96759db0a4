"""The kit blames the right party for the right thing, and never passes what it saw broken."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dsh_tck
from tests.kit import KIT, REFERENCE, run_kit
from tests.verdicts import legal, misleading, side_requests  # noqa: F401
from tests.verdicts.mutants import content, model  # noqa: F401
from tests.verdicts.servers import SERVERS, command_of

pytestmark = [pytest.mark.verdicts, pytest.mark.sample]


def run(name, *keywords, timeout=20, cwd=None):
    altered = SERVERS[name]
    options = ["--strict", "--revision", altered.revision, f"--timeout={timeout}"]
    return run_kit(*options, *(f"-k{keyword}" for keyword in keywords), command=altered.command, cwd=cwd)


def findings(verdict, scenario):
    return {finding["requirement"]: finding for finding in verdict.scenario(scenario)["findings"]}


def status(verdict, name):
    return next(
        requirement["status"] for requirement in verdict.report["requirements"] if requirement["id"] == name
    )


def test_a_fault_that_another_may_explain_is_not_passed():
    verdict = run(
        "drops-a-response-and-joined-frames", "framing.joined-frames", "session.many-turns", timeout=2
    )
    assert verdict.report["fix_first"] == ["framing.joined-frames"]
    assert status(verdict, "rpc.answered") == "untested"
    [consequence] = verdict.scenario("session.many-turns")["consequences"]
    assert (consequence["requirement"], consequence["cause"]) == ("rpc.answered", "framing.joined-frames")
    assert "Explains  rpc.answered" in verdict.output


def test_a_stimulus_is_not_passed_where_a_general_fault_would_hide_its_own():
    command = command_of(SERVERS["decodes-each-chunk"], SERVERS["exclaims"])
    verdict = run_kit("-k", "model.stream-framing", command=command)
    assert status(verdict, "model.stream-framing") in ("untested", "fail")


def test_a_queue_that_no_prompt_frees_does_not_hold_the_run():
    verdict = run("strands-queues-and-fails-for-ever", "queue.behind-a-failure", timeout=3000)
    assert "prompt.queue-after-error" in verdict.report["fix_first"]


@pytest.mark.parametrize(
    ("name", "scenario"), [("exclaims", "framing.crlf"), ("forgets-to-reason", "model.stream-split-bytes")]
)
def test_the_command_the_api_pytest_and_check_name_the_same_requirement(name, scenario, tmp_path):
    command, [requirement] = SERVERS[name].command, SERVERS[name].expected
    verdict = run_kit("-k", scenario, "--transcript", tmp_path / "run.transcript", command=command)
    assert list(findings(verdict, scenario)) == verdict.report["fix_first"] == [requirement]
    assert dsh_tck.run_suite(command, select=scenario).fix_first == [requirement]
    item = ["--dsh-suite", "--dsh-command", shlex.join(command), "-k", f"test_conformance[{scenario}]"]
    for words in ([sys.executable, "-m", "pytest", *item], [*KIT, "check", "run.transcript"]):
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert (
            done.returncode == 1 and f"1. MUST {requirement}" in done.stdout and "2. MUST" not in done.stdout
        )


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("stops-after-tools", "tool.interleaved-fragments"),
        ("remembers-failed-attempts", "model.stream-truncated"),
    ],
)
def test_one_scenario_names_the_requirement_that_the_whole_suite_does(name, scenario):
    assert run(name, scenario).report["fix_first"] == list(SERVERS[name].expected)


@pytest.mark.parametrize("words", [["explore", "--examples=1"], ["snapshot", "folder", "--update"]])
def test_every_command_holds_a_server_to_its_required_capabilities(words, tmp_path):
    (tmp_path / "dsh-tck.toml").write_text('capabilities = ["subagent"]\n')
    command = [*KIT, *words, "--", *REFERENCE, "--profile", "sdk-minimal"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "require the capability subagent" in done.stdout


@pytest.mark.parametrize(
    "name", ["speaks-of-titles-without-tools", "labels-the-prompt-first", "leaves-out-is-error"]
)
def test_a_correct_server_is_not_blamed(name):
    verdict = run(name, "subagent.child-fails", "tool.shell", "model.status-400")
    assert verdict.code == 0 and not verdict.with_status("untested", "scenarios"), verdict.output


def test_a_tool_that_only_looks_like_the_shell_or_a_subagent_is_skipped_with_a_hint(tmp_path):
    verdict = run("offers-lookalike-tools", "tool.shell", "subagent.one-child", "prompt.one-turn")
    assert verdict.code == 0 and verdict.with_status("fail") == set()
    assert 'tools.shell to "redis_exec"' in verdict.scenario("tool.shell")["reason"]
    assert 'tools.subagent to "task"' in verdict.scenario("subagent.one-child")["reason"]
    (tmp_path / "dsh-tck.toml").write_text("[tools]\nshell = false\n")
    verdict = run("offers-lookalike-tools", "tool.shell", cwd=tmp_path)
    assert (verdict.code, verdict.scenario("tool.shell")["reason"]) == (2, "the server offers no shell tool")


def test_a_tool_that_the_settings_name_is_used(tmp_path):
    (tmp_path / "dsh-tck.toml").write_text('[tools]\nshell = "run_shell"\nsubagent = false\n')
    verdict = run("names-its-tools-otherwise", "tool.shell", "subagent.one-child", cwd=tmp_path)
    assert (verdict.code, status(verdict, "tool.output")) == (0, "pass")
    assert verdict.scenario("subagent.one-child")["status"] == "skip"


def test_the_argument_of_a_named_tool_is_not_guessed(tmp_path):
    settings = tmp_path / "dsh-tck.toml"
    settings.write_text('[tools]\nshell = "bash"\n')
    verdict = run("names-its-arguments-otherwise", "tool.shell", cwd=tmp_path)
    assert verdict.code == 2 and "set tools.shell-argument" in verdict.scenario("tool.shell")["reason"]
    settings.write_text(settings.read_text() + 'shell-argument = "line"\n')
    assert status(run("names-its-arguments-otherwise", "tool.shell", cwd=tmp_path), "tool.output") == "pass"


def test_doubt_about_a_side_request_is_untested_until_a_setting_resolves_it(tmp_path):
    verdict = run("labels-only-children-that-have-no-tools", "subagent.one-child")
    assert verdict.with_status("fail") == set() and status(verdict, "subagent.runs") == "untested"
    assert "side-requests" in verdict.scenario("subagent.one-child")["reason"]
    (tmp_path / "dsh-tck.toml").write_text('side-requests = ["a-small-model"]\n')
    assert run("labels-only-children-that-have-no-tools", "subagent.one-child", cwd=tmp_path).code == 0


class NothingHere(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_error(404)


def test_a_model_url_that_leads_nowhere_is_the_one_cause():
    with ThreadingHTTPServer(("127.0.0.1", 0), NothingHere) as nowhere:
        threading.Thread(target=nowhere.serve_forever, daemon=True).start()
        url = f"DEEPSEEK_BASE_URL=http://127.0.0.1:{nowhere.server_port}"
        # With this timeout, a wait for an exit that was never asked for would not end.
        verdict = run_kit("-k", "session.created-once", "--timeout=3000", "--env", url, command=REFERENCE)
        nowhere.shutdown()
    assert verdict.report["fix_first"] == ["model.called"]
    scenario = verdict.scenario("session.created-once")
    assert (scenario["status"], scenario["reason"]) == ("untested", "no model request arrived")


def test_a_timeline_says_what_the_server_never_got():
    verdict = run("stops-reading-at-a-large-frame", "framing.large-frame", timeout=1)
    sent = [
        row["summary"]
        for row in verdict.scenario("framing.large-frame")["timeline"]
        if row["lane"] == "client"
    ]
    assert [summary.startswith("not delivered") for summary in sent[:2]] == [False, True]


def test_a_fault_that_needs_company_gets_a_command_that_has_it():
    verdict = run(
        "shares-one-stream-buffer",
        "model.stream-split-bytes",
        "model.stream-crlf",
        "message.unicode",
        timeout=2,
    )
    [first, *_] = (s for s in verdict.report["scenarios"] if s["status"] == "fail")
    assert "alone, the scenario does not show it" in first["findings"][0]["actual"]
    assert subprocess.run([*KIT, *shlex.split(first["repeat"])[1:]], capture_output=True).returncode == 1


@pytest.mark.parametrize("name", ["drops-frames-when-backed-up", "loses-the-end-of-long-writes"])
def test_lost_frames_are_one_finding(name):
    verdict = run(name, "message.long-stream", "message.large-delta", "session.many-at-once", timeout=1)
    assert verdict.report["fix_first"] == list(SERVERS[name].expected), verdict.output
    assert "lost" in verdict.output.split("Actual")[1].splitlines()[0]


@pytest.mark.parametrize("name", ["colours-idle", "logs-idle-first", "logs-idle-afterwards"])
def test_a_frame_among_other_text_is_still_followed(name):
    verdict = run(name, "session.history", timeout=3000)  # no timeout is needed to see it
    assert verdict.report["fix_first"] == ["framing.stdout-json"]


def test_a_surrogate_takes_the_blame_wherever_a_script_has_one(tmp_path):
    name = "chokes-on-a-surrogate-in-a-reply"
    verdict = run(name, "framing.surrogate-in-reply", timeout=1)
    assert verdict.report["fix_first"][0] == "framing.survives-surrogate"
    assert status(verdict, "turn.closed") == "untested"
    (tmp_path / "cut.yaml").write_text('version: 1\nsteps:\n  - {prompt: Hi, replies: ["half \\ud83d"]}\n')
    verdict = run_kit("--timeout=1", "--scenario", tmp_path / "cut.yaml", command=SERVERS[name].command)
    assert verdict.report["fix_first"][0] == "framing.survives-surrogate"


def test_a_refused_id_is_named():
    verdict = run("refuses-proto", "session.similar-ids")
    assert verdict.report["fix_first"] == ["prompt.accepted"]
    assert '"__proto__"' in findings(verdict, "session.similar-ids")["prompt.accepted"]["expected"]


def test_another_model_api_is_no_failure(tmp_path):
    saved = tmp_path / "run.transcript"
    verdict = run_kit(
        "-k", "prompt.one-turn", "--transcript", saved, command=SERVERS["calls-the-responses-api"].command
    )
    assert subprocess.run([*KIT, "check", saved], capture_output=True).returncode == 1
    assert verdict.code == 1 and verdict.with_status("fail") == set()
    assert (
        "not one that the fake speaks" in verdict.report["notes"][0]
        and "/responses" in verdict.report["notes"][0]
    )


@pytest.mark.skipif(not shutil.which("bwrap"), reason="a small file system needs bubblewrap")
@pytest.mark.parametrize(
    "filler", ["head -c 9M /dev/zero > $TMPDIR/x; exec {kit} {server}", "exec {kit} ./fills"]
)
def test_a_full_disk_is_the_fault_of_the_machine(tmp_path, filler):
    """Before the run, and in the middle of it."""
    small, server = tmp_path / "small", shlex.join(REFERENCE)
    small.mkdir()
    (tmp_path / "fills").write_text(f'#!/bin/sh\nhead -c 9M /dev/zero > "$DSH_HOME/x"\nexec {server}\n')
    (tmp_path / "fills").chmod(0o755)
    script = filler.format(kit=shlex.join([*KIT, "run", "-k", "prompt.one-turn", "--"]), server=server)
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", small]
    env = os.environ | {"TMPDIR": str(small)}
    done = subprocess.run(
        [*sandbox, "sh", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 2 and "No space left" in done.stderr and "MUST" not in done.stdout, done


@pytest.mark.parametrize(
    ("name", "vacuous", "cause"),
    [
        ("has-no-wait", ["wait.unknown", "wait.at-shutdown"], "wait.until-idle"),
        ("has-no-resume", ["resume.unknown", "resume.already-open"], "resume.continues"),
        ("has-no-set", ["directory.missing"], "directory.set"),
        ("refuses-every-cap", ["initialize.bad-max-tokens"], "initialize.accepted"),
    ],
)
def test_a_server_that_refuses_everything_passes_no_refusal(name, vacuous, cause):
    verdict = run(name, *vacuous)
    assert verdict.report["fix_first"] == [cause]
    assert verdict.with_status("untested") >= set(vacuous)


def test_a_transcript_hides_secrets_and_replaces_only_a_transcript(tmp_path):
    path, noisy = (
        tmp_path / "run.transcript",
        ["sh", "-c", f'echo "$MY_TOKEN" >&2; exec {shlex.join(REFERENCE)}'],
    )
    for _ in range(2):
        assert (
            run_kit(
                "-k", "preflight", "--env", "MY_TOKEN=hush-hush", "--transcript", path, command=noisy
            ).code
            == 0
        )
    assert "hush-hush" not in path.read_text() and '["stderr","***' in path.read_text()
    words = ("--env", "DB_PASSWORD=user", "--env", "JWT_SECRET=secret")
    assert run_kit("-k", "model.key-secret", *words, "--transcript", path, command=REFERENCE).code == 0
    assert subprocess.run([*KIT, "check", "--strict", path], capture_output=True).returncode == 0
    path.write_text(json.dumps("mine"))
    assert run_kit("--transcript", path, command=REFERENCE).code == 2 and path.read_text() == '"mine"'
