"""Maps the outcome of one scenario to the outcome of a test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pytest

from dsh_tck.api.errors import report_text
from dsh_tck.core.text import one_line
from dsh_tck.running.blocking import BlockingRunner
from dsh_tck.running.preflight import FIRST_TURN
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict.report import Report


def _findings(report: Report) -> Iterator[str]:
    reasons = {item.requirement: item.reason for item in report.baseline.known} if report.baseline else {}
    for finding in report.scenarios[0].findings:
        why = f"known: {reasons[finding.requirement]}" if finding.requirement in reasons else finding.level
        yield f"{finding.requirement} ({why.rstrip(': ')})"


def _end_untested(runner: BlockingRunner, scenario: Scenario, report: Report) -> None:
    reason, baseline = f"untested: {one_line(report.scenarios[0].reason)}", runner.setup.baseline
    if runner.preflight.reason:  # neither a baseline nor a level excuses that
        pytest.fail(f"{reason}; the test `preflight` shows why", pytrace=False)
    tested = [requirement for requirement in report.requirements if requirement.id in scenario.requirements]
    if baseline and any(baseline.entry("untested", requirement.id, "") for requirement in tested):
        pytest.xfail(f"{reason} (in the baseline)")
    if tested and not any(map(report.counts, tested)):
        pytest.skip(reason)
    pytest.fail(reason, pytrace=False)


def run_item(runner: BlockingRunner, scenario: Scenario, arguments: Sequence[str]) -> None:
    """`arguments` are those that pytest was started with."""
    if not scenario.applies_to(runner.context.spec):
        pytest.skip(f"not in revision {runner.context.spec.revision}")
    outcome = runner.preflight if scenario is FIRST_TURN else runner.play(scenario)
    repeat = ["pytest", *arguments, "-k", f"test_conformance[{scenario.id}]"]
    report = runner.report(
        replace(outcome, repeat=runner.setup.command_line(repeat) if outcome.findings else "")
    )
    result = report.scenarios[0]
    if result.status == "untested" and scenario is not FIRST_TURN:
        _end_untested(runner, scenario, report)
    if not report.holds:
        pytest.fail(report_text(report), pytrace=False)
    if result.status == "fail":
        pytest.xfail(one_line(", ".join(_findings(report))))
    if result.status == "skip":
        pytest.skip(one_line(result.reason))
