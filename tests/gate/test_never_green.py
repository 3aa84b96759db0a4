"""Exit 0 means that what was asked for was checked, and held."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

import dsh_spec
import dsh_tck
from tests.gate.support import (
    BASELINE,
    FAULTY,
    FROZEN,
    HEAD,
    KNOWN,
    LENGTH,
    MUST,
    SPEC,
    failing,
    kit,
    passing,
    report_from,
    valid_report,
)

NO_MODEL = ("--env", "DEEPSEEK_BASE_URL=nowhere")


@pytest.mark.parametrize("server", [("--", "false"), NO_MODEL], ids=["cannot-start", "no-model"])
def test_no_baseline_is_written_for_a_server_that_runs_no_turn(run, tmp_path, server):
    output = run("-k", LENGTH, *BASELINE, "--update-baseline", *server, exits=1)
    assert "known.toml is left as it was" in output and "GATE FAILED" in output
    assert not (tmp_path / "known.toml").exists()


def test_such_a_baseline_that_was_written_earlier_is_never_green(run):
    output = run("--baseline", FROZEN / "cannot-start.toml", "--", "false", exits=1)
    assert "a gate would watch next to nothing" in output
    assert "0 stale, 133 known; 1 objection" in output.splitlines()[-1]  # later requirements are new


def test_an_update_that_lacks_a_capability_drops_no_entry(run, known):
    options = ("-k", LENGTH, *BASELINE, "--update-baseline")
    run(*options, faults="minimal", settings='capabilities = ["subagent"]', exits=1)
    assert known.read_text() == KNOWN


def test_an_update_goes_by_the_baseline_as_it_is_by_then(run, known):
    edited = KNOWN.replace("[[known]]", '[[known]]\nstatus = "skip"\nscenarios = ["ours"]\n\n[[known]]')
    (known.parent / "edited.toml").write_text(edited)
    command = ("sh", "-c", "cp edited.toml known.toml; exec dsh-ref")
    run("-k", LENGTH, "-j1", *BASELINE, "--update-baseline", "--", *command, exits=0)
    assert "ours" in known.read_text() and MUST not in known.read_text()


@pytest.mark.parametrize(
    "selection", [("-k", "subagent."), ("--scenario", "a.yaml"), ("-k", "subagent.", *BASELINE)]
)
def test_a_selection_that_is_all_skipped_exits_2(run, tmp_path, selection):
    (tmp_path / "a.yaml").write_text("version: 1\nneeds: [subagent]\nsteps: [{prompt: Go., replies: [Hi.]}]")
    (tmp_path / "known.toml").write_text(f'{HEAD}[[known]]\nstatus = "skip"\nscenarios = ["*"]')
    output = run(*selection, "--json", "r.json", faults="minimal", exits=2)
    assert "No selected scenario could be played, since the server offers no subagent tool" in output
    report = valid_report((tmp_path / "r.json").read_text())
    assert (report["holds"], report["verdict"][:10]) == (False, "NO VERDICT")


def test_a_spec_with_no_requirement_passes_nobody(run, tmp_path):
    dsh_spec.export(SPEC, tmp_path / "spec")
    (tmp_path / "spec/requirements.json").write_text('{"requirements": []}')
    assert "nothing to check" in run("--spec", "spec", exits=2)


def test_the_api_gives_no_pass_for_nothing_either(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not dsh_tck.run_suite([*FAULTY, "minimal"], select="subagent.one-child").holds
    (tmp_path / "dsh-tck.toml").write_text('capabilities = ["subagent"]')
    refused = pytest.raises(dsh_tck.ServerFault, match="require the capability subagent")
    with refused, dsh_tck.start_server([*FAULTY, "minimal"]):
        pass


def test_an_interrupted_run_blames_the_server_only_for_a_failure():
    def interrupted(outcome):
        return replace(report_from(outcome), stopped=True, objections=["Interrupted."]).verdict

    assert interrupted(passing("a")).startswith("NO VERDICT on revision 0.1.0")
    assert interrupted(failing("a", MUST)).startswith("NOT CONFORMANT")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("diff 0.1.0 0.1.0", 0), ("diff 0.1.2 0.1.5", 1), ("list", 0), ("--help", 0), ("explain nothing", 2)],
)
def test_a_reader_that_has_left_changes_no_exit_code(arguments, code):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "dsh_tck", *arguments.split()]
    assert subprocess.run(command, stdout=writing, stderr=writing).returncode == code
    os.close(writing)


def test_an_error_shows_no_secret_of_the_command_line(tmp_path):
    for arguments in (("run", "API_KEY=hush-1", "./server"), ("export", "0.1.0", "a", "--", "Password=hush")):
        done = kit(*arguments, cwd=tmp_path)
        assert (done.returncode, "hush" in done.stderr, "=***" in done.stderr) == (2, False, True)
