"""The gate through the real command, against real processes."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

import dsh_spec
from tests.gate.support import (
    BASELINE,
    FAULTY,
    HEAD,
    KNOWN,
    LENGTH,
    MUST,
    REFUSAL,
    ROOT,
    SPEC,
    kit,
    valid_report,
)
from tests.verdicts import legal  # noqa: F401
from tests.verdicts.servers import SERVERS


def test_a_gate_goes_green_then_stale_then_green(run, tmp_path):
    settings = 'baseline = "known.toml"'
    run("-k", LENGTH, "--update-baseline", faults="hides-max-tokens", settings=settings, exits=0)
    assert "GATE PASSED" in run("-k", LENGTH, faults="hides-max-tokens", settings=settings, exits=0)
    assert f"{MUST} now passes: {LENGTH}" in run("-k", LENGTH, settings=settings, exits=1)
    run("-k", LENGTH, "--update-baseline", settings=settings, exits=0)
    assert (tmp_path / "known.toml").read_text().endswith(HEAD)


def test_x_goes_past_a_known_failure_and_a_stopped_update_changes_nothing(run, known, tmp_path):
    options = ("-x", "-j1", "--isolate", "-k", LENGTH, "-k", REFUSAL, "-k", "shutdown.twice", *BASELINE)
    run(*options, faults="hides-max-tokens", exits=0)
    output = run(*options, "--update-baseline", "--json", "r.json", faults="hides-error", exits=1)
    assert valid_report((tmp_path / "r.json").read_text())["stopped"]
    assert "left as it was" in output
    assert known.read_text() == KNOWN


def test_an_interrupted_update_changes_nothing(known, tmp_path):
    os.mkfifo(tmp_path / "started")
    command = [sys.executable, "-m", "dsh_tck", "run", *BASELINE, "--update-baseline", "--timeout=600"]
    command += ["-j1", "--", "sh", "-c", "echo > started; exec cat > /dev/null"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        (tmp_path / "started").read_text()
        process.send_signal(signal.SIGTERM)
        assert "interrupted by SIGTERM" in process.communicate()[0]
    assert (process.returncode, known.read_text()) == (1, KNOWN)


def test_a_baseline_pins_its_revision(run, known):
    output = run("-k", "preflight", *BASELINE, "--env", "DSH_REF_REVISION=0.1.5", exits=1)
    assert "looks like revision 0.1.5, not 0.1.0" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--baseline", "absent.toml"), "--update-baseline` writes it"),
        (("--update-baseline",), "needs --baseline FILE"),
        ((*BASELINE, "--revision", "0.1.5"), "is for revision 0.1.0, not 0.1.5"),
        ((*BASELINE, "--revision", "0.1.5", "--update-baseline", "-k", LENGTH), "unfiltered"),
        ((*BASELINE, "-k", "nothing-at-all"), "matches no scenario"),
        (("--html", "absent/report.html"), "there is no folder"),
        (("--scenario", "."), "holds no *.yaml"),
    ],
)
def test_what_cannot_be_judged_exits_2_before_the_run(run, known, options, message):
    output = run(*options, exits=2)
    assert message in output
    assert "Revision" not in output


def test_strict_comes_from_the_settings_unless_an_option_says_otherwise(run):
    assert "(strict)" in run("-k", "preflight", settings="strict = true", exits=0)
    assert "(strict)" not in run("-k", "preflight", "--no-strict", settings="strict = true", exits=0)


def test_a_tool_that_is_named_or_required_must_be_there(run):
    settings = 'capabilities = ["subagent", "nested-subagent"]\ntools.shell = "zsh"'
    output = run("-k", "subagent.grandchild-completes", faults="minimal", settings=settings, exits=1)
    for expected in ("the shell tool zsh", "capability subagent"):
        assert expected in output
    run("-k", "subagent.grandchild-completes", settings=settings.splitlines()[0], exits=0)


def test_no_report_shows_a_secret_or_lets_a_server_act_on_the_reader(run, tmp_path):
    names = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "html": "r.html"}
    options = [word for name, file in names.items() for word in (f"--{name}", file)]
    options += ["-k", LENGTH, "--env", "MY_TOKEN=hush-1", "--env", "SAY=<img src=x>\x1b[2J"]
    settings = 'env.MY_KEY = "hush-2"\nfiles."conf/auth.yml" = "password: hush-3"'
    command = ["--", *FAULTY, "hides-max-tokens", "tells", "--api-key=hush-4"]
    output = run(*options, *command, settings=settings, exits=1)
    texts = {name: (tmp_path / file).read_text() for name, file in names.items()}
    for text in (output, *texts.values()):
        assert "password: ***" in text
        assert "hush" not in text
        assert "\x1b" not in text
    assert "<img" not in texts["html"]
    assert valid_report(texts["json"])["fix_first"] == [MUST]


def test_a_report_that_cannot_be_written_costs_neither_the_verdict_nor_the_others(run, tmp_path):
    (tmp_path / "r.json").symlink_to("absent/r.json")
    output = run("-k", "preflight", "--json", "r.json", "--html", "r.html", exits=2)
    assert "CONFORMANT to revision" in output
    assert "r.json could not be written" in output
    assert "CONFORMANT" in (tmp_path / "r.html").read_text()


def test_closed_fails_on_a_member_that_nobody_wrote_down(run):
    run("-k", "preflight", "--closed", exits=0)
    assert "cost" in run("-k", "preflight", "--closed", faults="adds-a-member", exits=1).splitlines()[-2]


def test_an_edited_spec_changes_the_verdict(run, tmp_path):
    dsh_spec.export(SPEC, tmp_path / "spec")
    path = tmp_path / "spec/schemas/event/turn/end.json"
    schema = json.loads(path.read_text())
    data = schema["properties"].get("data", schema)
    data["properties"]["cost"] = {"type": "integer"}
    data["required"].append("cost")
    path.write_text(json.dumps(schema))
    assert f"--spec {tmp_path.resolve()}/spec" in run("-k", "preflight", settings='spec = "spec"', exits=1)
    run("-k", "preflight", "--spec", "spec", "--closed", faults="adds-a-member", exits=0)


def test_scenario_files_run_in_place_of_the_suite_and_repeat_alone(run, known, tmp_path):
    (tmp_path / "mine").mkdir()
    for name, reply in (("good.yaml", "Hello."), ("bad.yml", "{calls: [{name: bsah}]}, Done.")):
        text = f"version: 1\nsteps:\n  - prompt: Go.\n    replies: [{reply}]\n"
        (tmp_path / "mine" / name).write_text(text)
    run("--scenario", "mine", *BASELINE, "--json", "r.json", exits=1)
    report = valid_report((tmp_path / "r.json").read_text())
    assert [scenario["status"] for scenario in report["scenarios"]] == ["pass", "fail", "pass"]
    assert (report["fix_first"], report["baseline"]["stale"]) == (["scenario.tool-offered"], [])
    assert "untested" not in {requirement["status"] for requirement in report["requirements"]}
    repeat = shlex.split(report["scenarios"][1]["repeat"])
    assert repeat == ["dsh-tck", "run", "--scenario", "mine/bad.yml", "--revision", "0.1.0"]


def test_check_takes_a_baseline(known, tmp_path):
    frame = {"jsonrpc": "2.0", "method": "session.status", "params": {"sessionId": "s", "status": "asleep"}}
    (tmp_path / "capture.jsonl").write_text(json.dumps(frame) + "\n")
    runs = ([], ["--update-baseline"], [])
    codes = [kit("check", *BASELINE, *options, "capture.jsonl", cwd=tmp_path).returncode for options in runs]
    assert codes == [1, 0, 0]
    assert known.read_text().startswith(KNOWN)
    assert 'suite = "custom"' in known.read_text()


def test_the_example_is_green_on_its_baseline():
    done = kit("run", "-k", "length", cwd=ROOT / "examples/gate-server")
    assert (done.returncode, done.stdout.splitlines()[-1][:11]) == (0, "GATE PASSED")


def test_nested_delegation_can_be_required(run):
    command, settings = SERVERS["delegates-one-level"].command, 'capabilities = ["nested-subagent"]'
    output = run("-k", "subagent.grandchild-completes", "--", *command, settings=settings, exits=1)
    assert "capability nested-subagent" in output
