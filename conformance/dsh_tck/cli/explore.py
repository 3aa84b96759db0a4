"""`dsh-tck explore`."""

import math
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

import dsh_spec
from dsh_tck.cli.options import TAKES_A_COMMAND, spec_options, strict_option, target_options
from dsh_tck.cli.values import Count, Seconds
from dsh_tck.config.setup import Options, set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import counted, one_line

if TYPE_CHECKING:
    from dsh_tck.explore.program import Program
    from dsh_tck.explore.search import Failure, Search
    from dsh_tck.explore.trials import Trials
    from dsh_tck.judge.outcome import Outcome

DEFAULT_EXAMPLES = 100
PROGRESS_SECONDS = 10
_SECONDS = Seconds(10**7, may_be_zero=True)


def _say(text: str) -> None:
    click.echo(one_line(text))


def _fail_with_report(trials: "Trials", outcome: "Outcome", last_line: str) -> NoReturn:
    from dsh_tck.reports import terminal

    click.echo(terminal.render(trials.runner.report(outcome)))
    _say(last_line)
    sys.exit(1)


def _state_of(failure: "Failure") -> str:
    steps = counted(len(failure.program), "step")
    if failure.recurs is False:
        return f"The failure did not recur, so it depends on timing. {failure.path} holds its {steps}."
    if failure.is_minimal:
        return f"Shrunk to {steps}: {failure.path}"
    return f"Shrinking was cut short at {steps}: {failure.path}"


def _sum_up(search: "Search", seconds: float) -> None:
    for name, count in search.warnings.most_common():
        _say(f"SHOULD {name} was broken by {count} of them; --strict stops at it.")
    for reason, count in search.unfinished.most_common():
        _say(f"{count} of them did not reach their end, since {reason}.")
    _say(f"No failure in {counted(search.played, 'program')} ({seconds:.1f} s).")


def _with_progress(programs: Iterable["Program"]) -> Iterator["Program"]:
    last = time.monotonic()
    for played, program in enumerate(programs):
        if time.monotonic() - last >= PROGRESS_SECONDS:
            last = time.monotonic()
            _say(f"{counted(played, 'program')} played")
        yield program


def _check_ignored(names: Sequence[str]) -> None:
    from dsh_tck.scenario_file import REQUIREMENTS

    for name in names:
        if name not in dsh_spec.catalogue() and name not in REQUIREMENTS:
            raise UsageError(f"--ignore {name}: there is no such requirement; `dsh-tck list` shows them")


@click.command("explore", context_settings=TAKES_A_COMMAND)
@spec_options
@click.option("--seed", type=Count(0, 2**64), metavar="N", help="Repeat a run. [default: random]")
@click.option(
    "--examples",
    type=Count(1, sys.maxsize),
    metavar="N",
    help=f"How many programs to play. [default: {DEFAULT_EXAMPLES}; with --seconds, no limit]",
)
@click.option("--seconds", type=_SECONDS, metavar="S", help="Start no program after this time.")
@click.option(
    "--shrink-seconds", type=_SECONDS, default=120, show_default=True, metavar="S", help="Time for shrinking."
)
@click.option(
    "--save-in",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder for a failure's scenario file. [default: the current one]",
)
@click.option("--no-races", is_flag=True, help="Let the server come to rest after every step.")
@strict_option
@click.option("--ignore", multiple=True, metavar="ID", help="Go on past this requirement.")
@target_options
def explore_command(
    seed: int | None,
    examples: int | None,
    seconds: float | None,
    shrink_seconds: float,
    save_in: Path,
    no_races: bool,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Search for a failing interleaving, and shrink it."""
    from hypothesis.configuration import set_hypothesis_home_dir

    from dsh_tck.explore.program import without_races
    from dsh_tck.explore.search import Failure, Search, reduce
    from dsh_tck.explore.strategies import generate
    from dsh_tck.explore.trials import Limit, Trials
    from dsh_tck.reports.causes import describe_revision
    from dsh_tck.running.blocking import open_blocking_runner
    from dsh_tck.running.portal import CutShort

    setup = set_up(Options(**options, no_baseline=True))
    _check_ignored(ignore)
    save_in.mkdir(parents=True, exist_ok=True)
    if not os.access(save_in, os.W_OK):
        raise UsageError(f"a failure could not be saved in {save_in}; name another folder with --save-in")
    seed = random.randrange(10**6) if seed is None else seed
    count = examples or (DEFAULT_EXAMPLES if seconds is None else None)
    limit, search, started = Limit(), Search(), time.monotonic()

    with ExitStack() as stack:
        stack.enter_context(limit.catching_signals())
        set_hypothesis_home_dir(stack.enter_context(tempfile.TemporaryDirectory(prefix="dsh-tck-")))
        try:
            runner = stack.enter_context(open_blocking_runner(setup, limit.is_reached))
            spec, trials = runner.context.spec, Trials(runner, ignore)
            _say(f"{describe_revision(spec.revision, runner.runner.detection)}; seed {seed}")
            if trials.preflight.failed or runner.preflight.reason:
                _fail_with_report(
                    trials, trials.preflight.outcome, "Nothing was explored: the plainest turn fails."
                )
            if runner.report(runner.preflight).objections:
                _fail_with_report(trials, trials.preflight.outcome, "Nothing was explored.")
            drawn = islice(generate(seed, runner.context.facts.tools.keys()), count)
            programs = _with_progress(map(without_races, drawn) if no_races else drawn)
            found = search.first_failure(
                trials, programs, started + (math.inf if seconds is None else seconds)
            )
        except CutShort:
            _sum_up(search, time.monotonic() - started)
            raise UsageError(f"interrupted by {limit.interrupted_by and limit.interrupted_by.name}") from None
        if found is None:
            _sum_up(search, time.monotonic() - started)
            if search.unfinished.total() == search.played:
                raise UsageError("no program reached its end, so nothing was checked")
            return
        failure = Failure.saved(*found, save_in, seed, search.played)
        _say(f"Program {search.played} breaks {', '.join(failure.trial.failed)}. Saved as {failure.path}")
        limit.deadline = time.monotonic() + shrink_seconds
        reduce(failure, trials)

    repeat = setup.repeat(spec, ["--scenario", str(failure.path)])
    outcome = replace(
        failure.trial.outcome, id=f"file.{failure.path.stem}", summary=failure.summary, repeat=repeat
    )
    _fail_with_report(trials, outcome, _state_of(failure))
