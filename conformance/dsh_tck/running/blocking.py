"""The runner for synchronous code, which plays one scenario at a time."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from dsh_tck.config.setup import Setup
from dsh_tck.judge.outcome import PREFLIGHT, Outcome
from dsh_tck.running.portal import call
from dsh_tck.running.runner import Runner, open_runner
from dsh_tck.running.verdict import report_of
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict.report import Report

Value = TypeVar("Value")


class BlockingRunner:
    def __init__(self, runner: Runner, portal: BlockingPortal, is_cut_short: Callable[[], bool]) -> None:
        self.runner, self.portal, self._is_cut_short = runner, portal, is_cut_short
        self.setup, self.context = runner.setup, runner.context
        self.has_objected = False
        self.call(self._prepare)
        assert runner.preflight is not None
        self.preflight = self.weighed(runner.preflight)

    async def _prepare(self) -> None:
        async with anyio.create_task_group() as tasks:
            await self.runner.prepare(tasks)
        await self.runner.look_for_nesting()

    def call(self, function: Callable[[], Awaitable[Value]]) -> Value:
        return call(self.portal, function, self._is_cut_short)

    def play(self, scenario: Scenario) -> Outcome:
        """In a process of its own. The outcome is weighed."""
        return self.weighed(
            self.runner.set_aside(scenario) or self.call(lambda: self.runner.play_alone(scenario))
        )

    def weighed(self, outcome: Outcome) -> Outcome:
        if outcome.findings:
            self.call(lambda: self.runner.play_controls([outcome]))
        return self.runner.weighed([outcome])[0]

    def report(self, weighed: Outcome) -> Report:
        results = self.runner.results([weighed], "custom", weighed.seconds)
        # A capability that is required and missing fails the preflight and what it skips, not everything.
        if weighed.id != PREFLIGHT and weighed.status != "skip":
            results = replace(results, objections=())
        report = report_of(self.setup, results, only=weighed.id)
        self.has_objected |= bool(report.objections)
        return report


@contextmanager
def open_blocking_runner(
    setup: Setup, is_cut_short: Callable[[], bool] = lambda: False
) -> Iterator[BlockingRunner]:
    """Runs the preflight. Once `is_cut_short`, whatever runs is cancelled and raises `CutShort`."""
    with open_runner(setup) as runner, start_blocking_portal() as portal:
        yield BlockingRunner(runner, portal, is_cut_short)
