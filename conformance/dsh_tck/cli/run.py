"""`dsh-tck run`."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import anyio
import click

from dsh_tck.cli.options import TAKES_A_COMMAND, chosen_spec, chosen_target, spec_options, target_options
from dsh_tck.cli.progress import Lines, progress
from dsh_tck.cli.reporting import deliver, report_options
from dsh_tck.errors import UsageError
from dsh_tck.outcome import Outcome
from dsh_tck.report import build_report
from dsh_tck.running.pool import POOL_ID
from dsh_tck.running.preflight import FIRST_TURN
from dsh_tck.running.suite import Plan, default_jobs, run_suite
from dsh_tck.scenarios import Scenario, built_in
from dsh_tck.secrets import Masker


def selector(keywords: Sequence[str], scenarios: Sequence[Scenario]) -> Callable[[Scenario], bool]:
    """The id of a scenario selects just that one; other text is looked for in ids and requirements."""
    chosen: set[str] = set()
    for keyword in keywords:
        matches = {s.id for s in scenarios if any(keyword in name for name in (s.id, *s.requirements))}
        if not matches:
            raise UsageError(f"-k {keyword} matches no scenario; `dsh-tck list` shows them")
        chosen |= {keyword} if keyword in matches else matches
    return lambda scenario: not keywords or scenario.id in chosen


def _has_failed(lines: Lines, strict: bool, outcome: Outcome) -> bool:
    return any(strict or finding.level == "MUST" for finding in lines.result(outcome).findings)


@click.command("run", context_settings=TAKES_A_COMMAND)
@spec_options
@click.option("--headless", is_flag=True, help="Judge a one-shot command, not a server.")
@click.option(
    "-k", "keywords", multiple=True, metavar="TEXT", help="Only scenarios whose id or requirement has TEXT."
)
@click.option("-x", "exit_first", is_flag=True, help="Stop at the first failure.")
@click.option(
    "-j", "jobs", type=click.IntRange(1), help=f"Server processes at once. [default: {default_jobs()}]"
)
@click.option("--isolate", is_flag=True, help="Give every scenario a process of its own.")
@report_options
@target_options
def run_command(
    revision: str | None,
    spec_folder: Path | None,
    headless: bool,
    keywords: tuple[str, ...],
    exit_first: bool,
    jobs: int | None,
    isolate: bool,
    strict: bool,
    closed: bool,
    timeout: float | None,
    env: tuple[str, ...],
    command: tuple[str, ...],
    **report_files: Path | None,
) -> None:
    """Run the conformance suite against a server."""
    target, spec = chosen_target(command, env, timeout), chosen_spec(revision, spec_folder)
    scenarios, masker = built_in(headless=headless), Masker(target.env, target.command)
    selects = selector(keywords, [FIRST_TURN, *scenarios])
    with progress(masker, strict=strict) as lines:
        stops = partial(_has_failed, lines, strict) if exit_first else lambda outcome: False
        plan = Plan(target, scenarios, spec, selects, jobs or default_jobs(), isolate, stops, lines)
        results = anyio.run(partial(run_suite, plan, handles_signals=True))

    options = ["--spec", str(spec_folder)] if spec_folder else ["--revision", results.spec.revision]
    options += (
        ["--headless"] * headless + ["--strict"] * strict + [f"--timeout={timeout:g}" for _ in [0] if timeout]
    )
    options += [word for pair in env for word in ("--env", pair)]
    for outcome in results.outcomes:
        selection = [
            word for text in (keywords if outcome.id == POOL_ID else [outcome.id]) for word in ("-k", text)
        ]
        outcome.repeat = shlex.join(
            map(masker.text, ["dsh-tck", "run", *selection, *options, "--", *command])
        )

    subject = shlex.join(map(masker.text, target.command))
    report = build_report(
        subject,
        results.spec,
        results.detection,
        results.outcomes,
        masker=masker,
        seconds=results.seconds,
        headless=headless,
        strict=strict,
        closed=closed,
    )
    report.notes += results.notes
    if results.interrupted_by:
        report.objections.append(f"The run was interrupted by {results.interrupted_by.name}.")
    deliver(report, report_files)
