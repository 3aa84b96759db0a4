"""Plays programs against a server, each in a process and an event loop of its own."""

import asyncio
import math
import signal
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import anyio

from dsh_spec import Spec
from dsh_tck.drive.bench import Facts, open_bench
from dsh_tck.explore.program import Program, as_scenario
from dsh_tck.judge.causes import attribute
from dsh_tck.judge.outcome import Outcome
from dsh_tck.running.play import play_alone
from dsh_tck.running.suite import Plan, Results, Suite
from dsh_tck.scenario_file import REQUIREMENTS

Result = TypeVar("Result")


class CutShort(Exception):
    """A signal came, or time ran out. The server has been cleaned up."""


class Loops:
    """Runs coroutines one by one, until a signal or the deadline."""

    def __init__(self) -> None:
        self.interrupted_by: signal.Signals | None = None
        self.deadline = math.inf
        self._cancel: Callable[[], object] | None = None

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """The handlers outlive each loop, so a signal between two programs is heard too."""
        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        earlier = {number: signal.signal(number, self._interrupt) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _interrupt(self, number: int, frame: object) -> None:
        self.interrupted_by = signal.Signals(number)
        if self._cancel:
            self._cancel()

    def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        async def guarded() -> Result:
            loop = asyncio.get_running_loop()
            with anyio.move_on_after(self.deadline - time.monotonic()) as scope:
                self._cancel = lambda: loop.call_soon_threadsafe(scope.cancel)
                try:
                    if not self.interrupted_by and time.monotonic() < self.deadline:
                        return await work()
                finally:
                    self._cancel = None
            raise CutShort

        return anyio.run(guarded)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    failed: list[str]
    """The requirements that count, the first to be broken first."""
    warned: list[str]


class Trials:
    results: Results
    """Of the preflight, as are the facts."""
    facts: Facts

    def __init__(self, plan: Plan, loops: Loops, *, strict: bool, ignored: Collection[str]) -> None:
        self.plan, self._loops, self._strict, self._ignored = plan, loops, strict, ignored

    def prepare(self, first_guess: Spec) -> Trial:
        async def preflight() -> None:
            with open_bench(self.plan.target, self.plan.spec or first_guess) as bench:
                suite = Suite(self.plan, bench)
                async with anyio.create_task_group() as tasks:
                    await suite.prepare(tasks)
            self.results, self.facts = suite.results, bench.facts

        self._loops.run(preflight)
        return self._judged(self.results.outcomes[0])

    def play(self, program: Program, *, patiently: bool = False) -> Trial:
        """A hang that has been seen before gets less time, unless the trial is played `patiently`."""
        scenario = as_scenario(program)

        async def play() -> Outcome:
            with open_bench(self.plan.target, self.results.spec) as bench:
                bench.facts = replace(self.facts, hangs=set()) if patiently else self.facts
                return (await play_alone(bench, scenario)).conclude()

        return self._judged(self._loops.run(play))

    def _judged(self, outcome: Outcome) -> Trial:
        requirements = {**self.results.spec.requirements, **REQUIREMENTS}
        standing = attribute([outcome], requirements)[0]
        kept = [shown for shown in standing if shown.finding.requirement not in self._ignored]
        names = [shown.finding.requirement for shown in kept]
        failed = [name for name in names if self._strict or requirements[name].level == "MUST"]
        # They have been weighed, so no report may pass them on to a stimulus again.
        findings = [replace(shown, finding=replace(shown.finding, stimulus=None)) for shown in kept]
        return Trial(
            replace(outcome, findings=findings), failed, [name for name in names if name not in failed]
        )
