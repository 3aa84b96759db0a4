"""Runs a synchronous caller's steps as one scenario, and turns their end into an exception."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from dsh_tck.api.errors import NotOffered, ServerFault
from dsh_tck.core.errors import UsageError
from dsh_tck.drive.driver import Skipped
from dsh_tck.judge.outcome import PREFLIGHT
from dsh_tck.running.blocking import BlockingRunner
from dsh_tck.running.play import Play
from dsh_tck.verdict.report import Report

Value = TypeVar("Value")


class Steps:
    def __init__(self, runner: BlockingRunner, play: Play) -> None:
        self._runner, self._play = runner, play
        self.is_over = False
        self.fault: ServerFault | None = None
        """Set once a step could not come to its end."""

    def take(self, step: Callable[[], Awaitable[Value]]) -> Value:
        if self.is_over:
            raise UsageError("the server has been shut down; drive it inside its `with` block")
        values: list[Value] = []

        async def keep_value() -> None:
            try:
                values.append(await step())
            except Skipped as reason:  # the caller may go on without the tool
                raise NotOffered(str(reason)) from None

        if self.fault is None:
            self._runner.call(lambda: self._play.attempt(keep_value))
            self._refuse_ambiguity()
            self.fault = ServerFault(self.report()) if self._play.ended else None
        if self.fault is not None:
            raise self.fault
        return values[0]

    def take_at_once(self, step: Callable[[], Value]) -> Value:
        async def in_the_loop() -> Value:
            return step()

        return self.take(in_the_loop)

    def _refuse_ambiguity(self) -> None:
        for request in list(self._play.judge.process.arrivals):
            if request.kind == "ambiguous":
                self.is_over = True
                raise UsageError(f"the fake LLM cannot tell which prompt is meant: {request.problem}")

    def report(self) -> Report:
        """A known failure of the preflight is known here too: the plainest turn is part of every test."""
        raw = self._runner.portal.call(self._play.outcome)
        self._runner.runner.check_machine([raw])
        outcome, baseline = self._runner.weighed(raw), self._runner.setup.baseline

        def is_excused(name: str) -> bool:
            return bool(
                baseline and baseline.covers(name, PREFLIGHT) and not baseline.covers(name, outcome.id)
            )

        standing = [finding for finding in outcome.findings if not is_excused(finding.requirement)]
        if outcome.findings and not standing:
            outcome = replace(outcome, status=raw.status, consequences=[])
        return self._runner.report(replace(outcome, findings=standing))
