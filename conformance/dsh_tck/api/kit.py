"""A target after its preflight, on which scenarios and driven servers then run one at a time."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

import dsh_spec
from dsh_tck.api.portal import call, entered
from dsh_tck.api.setup import Setup
from dsh_tck.drive.bench import open_bench
from dsh_tck.judge.outcome import Outcome
from dsh_tck.running.play import play_alone
from dsh_tck.running.suite import Plan, Suite
from dsh_tck.running.verdict import report_of
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict.baseline import compare
from dsh_tck.verdict.report import Report


class Kit:
    def __init__(self, setup: Setup, portal: BlockingPortal, suite: Suite) -> None:
        self.setup, self.portal, self.bench, self._suite = setup, portal, suite.bench, suite
        self.preflight = suite.results.outcomes[0]

    def play(self, scenario: Scenario) -> Outcome:
        """In a process of its own."""
        return (
            self._suite.set_aside(scenario)
            or call(self.portal, partial(play_alone, self.bench, scenario)).conclude()
        )

    def report(self, outcome: Outcome) -> Report:
        """The report on one outcome, held against the baseline."""
        results, setup = self._suite.results, self.setup
        shown_already = {shown.finding.requirement for shown in self.preflight.findings}
        if outcome is not self.preflight:
            own = [
                s
                for s in outcome.findings
                if not (s.finding.incidental and s.finding.requirement in shown_already)
            ]
            outcome = replace(outcome, findings=own)
        if outcome.findings and outcome.status == "untested":  # the finding decides, not what it cut short
            outcome = replace(outcome, status="fail")
        # A capability that is required and missing fails the preflight and what it skips, not everything.
        offered = results.capabilities if outcome is self.preflight or outcome.status == "skip" else None
        results = replace(results, outcomes=[outcome], capabilities=offered, seconds=outcome.seconds)
        report = report_of(
            results,
            self._suite.plan,
            strict=setup.strict,
            capabilities=setup.settings.capabilities,
            custom=True,
        )
        report.baseline = compare(setup.baseline, report, scenario=outcome.id) if setup.baseline else None
        return report


@asynccontextmanager
async def _prepared(setup: Setup) -> AsyncIterator[Suite]:
    with open_bench(setup.target, setup.spec or dsh_spec.load(dsh_spec.revisions()[0])) as bench:
        suite = Suite(Plan(setup.target, (), setup.spec), bench)
        async with anyio.create_task_group() as tasks:
            await suite.prepare(tasks)
        yield suite


@contextmanager
def open_kit(setup: Setup) -> Iterator[Kit]:
    with start_blocking_portal() as portal, entered(portal, _prepared(setup)) as suite:
        yield Kit(setup, portal, suite)
