import pytest

import dsh_spec
from tests.kit import REFERENCE, run_kit


def assert_everything_passes(verdict, revision):
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == revision
    assert {item["status"] for item in verdict.report["requirements"] + verdict.report["scenarios"]} == {
        "pass"
    }


@pytest.mark.parametrize("revision", dsh_spec.revisions())
def test_each_revision_is_detected_and_passes_with_nothing_left_out(revision):
    verdict = run_kit("--strict", command=[*REFERENCE, "--revision", revision])
    assert_everything_passes(verdict, revision)
    assert verdict.report["detection"]["source"] == "detected"
    assert len(verdict.report["scenarios"]) >= 100 and len(verdict.report["requirements"]) >= 70


@pytest.mark.parametrize("revision", ["0.1.0", "0.2.1"])
def test_the_headless_runner_passes(revision):
    command = [*REFERENCE, "--revision", revision, "--profile", "headless"]
    assert_everything_passes(run_kit("--strict", "--headless", command=command), revision)


def test_isolation_changes_no_verdict():
    shared, isolated = (
        run_kit("-k", "queue.", *more, command=REFERENCE) for more in ((), ("--isolate", "-j", "1"))
    )
    assert shared.code == isolated.code == 0
    assert shared.with_status("pass", "scenarios") == isolated.with_status("pass", "scenarios")
    assert shared.with_status("pass") == isolated.with_status("pass")
