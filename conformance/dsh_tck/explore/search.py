"""Looks for a failing program, saves it at once, and then makes it smaller."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dsh_spec.writing import replacing
from dsh_tck.explore.program import Program, text_of
from dsh_tck.explore.shrinking import shrink
from dsh_tck.explore.trials import Trial, Trials
from dsh_tck.running.portal import CutShort

RETRIES = 3


@dataclass
class Failure:
    """A failing program, and the new file that always holds it."""

    program: Program
    trial: Trial
    path: Path
    summary: str
    recurs: bool | None = None
    """None: there was no time to find out."""
    is_minimal: bool = False

    @classmethod
    def saved(cls, program: Program, trial: Trial, folder: Path, seed: int, number: int) -> "Failure":
        summary = f"Broke {trial.failed[0]}. From program {number} of `dsh-tck explore --seed {seed}`."
        suffixes = itertools.chain([""], (f"-{count}" for count in itertools.count(2)))
        paths = (folder / f"{trial.failed[0]}-{seed}{suffix}.yaml" for suffix in suffixes)
        failure = cls(program, trial, next(path for path in paths if not os.path.lexists(path)), summary)
        failure.replace(program, trial)
        return failure

    def replace(self, program: Program, trial: Trial) -> None:
        with replacing() as replacement:
            replacement.write(self.path, text_of(program, self.summary))
        self.program, self.trial = program, trial


@dataclass
class Search:
    played: int = 0
    warnings: Counter[str] = field(default_factory=Counter)
    """In how many programs each requirement that does not count was broken."""
    unfinished: Counter[str] = field(default_factory=Counter)
    """Why programs were not played to their end."""

    def first_failure(
        self, trials: Trials, programs: Iterable[Program], until: float
    ) -> tuple[Program, Trial] | None:
        """A program that has begun is played to its end, so that a hang is never cut off and passed."""
        for program in programs:
            trial = trials.play(program)
            self.played += 1
            self.warnings.update(trial.warned)
            if trial.failed:
                return program, trial
            if trial.outcome.reason:
                self.unfinished[trial.outcome.reason] += 1
            if time.monotonic() >= until:
                break
        return None


def reduce(failure: Failure, trials: Trials) -> None:
    """Shrinks until that is done or cut short. The file is valid, and has failed, at every moment."""
    original, first = failure.program, failure.trial
    latest = first
    # The plain fault is what has to stay, or the shrunk program would keep a stimulus that it does not need.
    broken = next(f.found_as for f in first.outcome.findings if f.requirement == first.failed[0])

    def fails(program: Program, *, patiently: bool = False) -> bool:
        nonlocal latest
        latest = trials.play(program, patiently=patiently)
        return any(f.found_as == broken and f.requirement in latest.failed for f in latest.outcome.findings)

    with suppress(CutShort):
        failure.recurs = any(fails(original) for _ in range(RETRIES))
        if not failure.recurs:
            return
        for smaller in shrink(original, fails):
            failure.replace(smaller, latest)
        # A known hang was given little time, which a server that is merely slow may have needed.
        have_hung = trials.have_hung
        if not have_hung or any(fails(failure.program, patiently=True) for _ in range(RETRIES)):
            failure.replace(failure.program, latest if have_hung else failure.trial)
            failure.is_minimal = True
        else:
            failure.replace(original, first)
            failure.recurs = False
