import json
import subprocess

import pytest

import dsh_spec
from tests.kit import KIT, REFERENCE, run_kit


def assert_everything_passes(verdict, revision):
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == revision
    assert {item["status"] for item in verdict.report["requirements"] + verdict.report["scenarios"]} == {
        "pass"
    }


def statuses(report):
    return {
        part: {item["id"]: item["status"] for item in report[part]} for part in ("scenarios", "requirements")
    }


def assert_check_agrees(verdict, transcript):
    report = transcript.with_name("checked.json")
    command = [*KIT, "check", "--strict", "--json", report, transcript]
    checked = subprocess.run(command, cwd=transcript.parent, capture_output=True, text=True)
    assert checked.returncode == verdict.code, checked.stdout + checked.stderr
    assert statuses(json.loads(report.read_text())) == statuses(verdict.report)


def in_ci(revision):
    return pytest.param(revision, marks=[pytest.mark.verdicts, pytest.mark.sample])


OLDEST, *BETWEEN, NEWEST = dsh_spec.revisions()


@pytest.mark.parametrize("revision", [OLDEST, *map(in_ci, BETWEEN), NEWEST])
def test_each_revision_is_detected_and_passes_with_nothing_left_out(revision, tmp_path):
    transcript = tmp_path / "transcript"
    verdict = run_kit("--strict", "--transcript", transcript, command=[*REFERENCE, "--revision", revision])
    assert_everything_passes(verdict, revision)
    assert verdict.report["detection"]["source"] == "detected"
    assert len(verdict.report["scenarios"]) >= 100 and len(verdict.report["requirements"]) >= 70
    assert_check_agrees(verdict, transcript)


@pytest.mark.parametrize("revision", ["0.1.0", "0.2.1"])
def test_the_headless_runner_passes(revision, tmp_path):
    transcript = tmp_path / "transcript"
    command = [*REFERENCE, "--revision", revision, "--profile", "headless"]
    verdict = run_kit("--strict", "--headless", "--transcript", transcript, command=command)
    assert_everything_passes(verdict, revision)
    assert_check_agrees(verdict, transcript)


def test_isolation_changes_no_verdict():
    shared, isolated = (
        run_kit("-k", "queue.", *more, command=REFERENCE) for more in ((), ("--isolate", "-j", "1"))
    )
    assert shared.code == isolated.code == 0
    assert shared.with_status("pass", "scenarios") == isolated.with_status("pass", "scenarios")
    assert shared.with_status("pass") == isolated.with_status("pass")
