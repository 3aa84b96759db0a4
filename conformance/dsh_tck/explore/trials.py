"""Plays programs against a server, each in a process of its own, until a signal or the deadline."""

import math
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dsh_tck.explore.program import Program, as_scenario
from dsh_tck.judge.outcome import Outcome
from dsh_tck.running.blocking import BlockingRunner


@dataclass
class Limit:
    interrupted_by: signal.Signals | None = None
    deadline: float = math.inf

    def is_reached(self) -> bool:
        return self.interrupted_by is not None or time.monotonic() >= self.deadline

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def interrupt(number: int, frame: object) -> None:
            self.interrupted_by = signal.Signals(number)

        earlier = {
            number: signal.signal(number, interrupt)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    failed: list[str]
    """The requirements that count, the first to be broken first."""
    warned: list[str]


class Trials:
    def __init__(self, runner: BlockingRunner, ignored: Collection[str]) -> None:
        self.runner, self._ignored = runner, ignored
        self.preflight = self._trial(runner.preflight)

    @property
    def have_hung(self) -> bool:
        return bool(self.runner.context.hangs)

    def play(self, program: Program, *, patiently: bool = False) -> Trial:
        """A hang that has been seen before gets less time, unless the trial is played `patiently`."""
        if patiently:
            self.runner.context.hangs.clear()
        outcome = self.runner.play(as_scenario(program))
        self.runner.context.tidy_up()
        return self._trial(outcome)

    def _trial(self, outcome: Outcome) -> Trial:
        findings = [finding for finding in outcome.findings if finding.requirement not in self._ignored]
        failed = [f.requirement for f in findings if self.runner.setup.counts(f.level)]
        warned = [finding.requirement for finding in findings if finding.requirement not in failed]
        return Trial(replace(outcome, findings=findings), failed, warned)
