"""Runs a synchronous caller's steps as one scenario, and turns their end into an exception."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from dsh_tck.api.errors import NotOffered, ServerFault
from dsh_tck.api.kit import Kit
from dsh_tck.api.portal import call
from dsh_tck.core.errors import UsageError
from dsh_tck.drive.case import Skipped
from dsh_tck.running.play import Play
from dsh_tck.verdict.report import Report

Value = TypeVar("Value")


class Steps:
    def __init__(self, kit: Kit, play: Play) -> None:
        self._kit, self._play = kit, play
        self.fault: ServerFault | None = None
        """Set once a step could not come to its end."""

    def take(self, step: Callable[[], Awaitable[Value]]) -> Value:
        if self._play.is_over:
            raise UsageError("the server has been shut down; drive it inside its `with` block")
        return call(self._kit.portal, lambda: self._attempt(step))

    def take_at_once(self, step: Callable[[], Value]) -> Value:
        async def in_the_loop() -> Value:
            return step()

        return self.take(in_the_loop)

    async def _attempt(self, step: Callable[[], Awaitable[Value]]) -> Value:
        values: list[Value] = []

        async def keep_value() -> None:
            try:
                values.append(await step())
            except Skipped as reason:  # the caller may go on without the tool
                raise NotOffered(str(reason)) from None

        if self.fault is None and not await self._play.attempt(keep_value):
            self.fault = ServerFault(self.report())
        self._refuse_ambiguity()
        if self.fault is not None:
            raise self.fault
        return values[0]

    def _refuse_ambiguity(self) -> None:
        for launch in self._play.case.launches:
            for exchange in launch.llm.exchanges:
                if exchange.kind == "ambiguous":
                    self._play.is_over = True
                    raise UsageError(f"the fake LLM cannot tell which prompt is meant: {exchange.problem}")

    def report(self) -> Report:
        """A known failure of the preflight is known here too: the plainest turn is part of every test."""
        outcome, baseline = self._play.conclude(), self._kit.setup.baseline

        def is_excused(requirement: str) -> bool:
            return (
                baseline is not None
                and baseline.covers(requirement, self._kit.preflight.id)
                and not baseline.covers(requirement, outcome.id)
            )

        standing = [shown for shown in outcome.findings if not is_excused(shown.finding.requirement)]
        return self._kit.report(replace(outcome, findings=standing))
