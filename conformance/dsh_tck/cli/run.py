"""`dsh-tck run`."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import click

from dsh_tck.cli.gating import chosen_baseline
from dsh_tck.cli.options import (
    TAKES_A_COMMAND,
    chosen_spec,
    chosen_target,
    repeat_options,
    spec_options,
    target_options,
)
from dsh_tck.cli.progress import progress
from dsh_tck.cli.reporting import deliver, protect_inputs, report_options
from dsh_tck.cli.values import Count
from dsh_tck.config.settings import load_settings
from dsh_tck.running.selection import select
from dsh_tck.running.suite import Plan, default_jobs, run_suite
from dsh_tck.running.verdict import report_of


@click.command("run", context_settings=TAKES_A_COMMAND)
@spec_options
@click.option("--headless", is_flag=True, help="Judge a one-shot command, not a server.")
@click.option(
    "-k", "keywords", multiple=True, metavar="TEXT", help="Only scenarios whose id or requirement has TEXT."
)
@click.option(
    "--scenario",
    "scenario_paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="Run this scenario file, or a folder of them, in place of the suite.",
)
@click.option("-x", "exit_first", is_flag=True, help="Stop at the first failure that is not known.")
@click.option(
    "-j", "jobs", type=Count(1), metavar="N", help=f"Server processes at once. [default: {default_jobs()}]"
)
@click.option("--isolate", is_flag=True, help="Give every scenario a process of its own.")
@report_options
@target_options
def run_command(
    revision: str | None,
    spec_folder: Path | None,
    headless: bool,
    keywords: tuple[str, ...],
    scenario_paths: tuple[Path, ...],
    exit_first: bool,
    jobs: int | None,
    isolate: bool,
    strict: bool,
    closed: bool,
    timeout: float | None,
    env: tuple[str, ...],
    command: tuple[str, ...],
    **delivery: Any,
) -> None:
    """Run the conformance suite against a server.

    With no CMD, it runs the command in dsh-tck.toml or in [tool.dsh-tck] of pyproject.toml.
    """
    settings, baseline = load_settings(), chosen_baseline(delivery)
    target, spec = chosen_target(command, env, timeout, headless=headless), chosen_spec(revision, spec_folder)
    selection, masker = select(scenario_paths, keywords, headless=headless), target.masker
    protect_inputs(delivery, selection.files)
    if baseline:
        rewrites = delivery["update_baseline"] and not keywords and not scenario_paths
        spec = baseline.pinned_spec(spec, rewrites=rewrites)
    target, extra = replace(target, jobs=jobs or target.jobs), selection.extra_requirements

    with progress(masker, strict=strict, baseline=baseline, extra_requirements=extra) as lines:
        stops = lines.fails_the_run if exit_first else lambda outcome: False
        plan = Plan(target, selection.scenarios, spec, selection.selects, isolate, stops, lines)
        results = anyio.run(partial(run_suite, plan, handles_signals=True))

    options = ["--headless"] * headless + [f"-j{jobs}"] * bool(jobs)
    options += repeat_options(results.spec, env, timeout, command, strict=strict)
    for outcome in results.outcomes:
        if outcome.findings:
            words = ["dsh-tck", "run", *selection.options_for(outcome.id), *options]
            outcome.repeat = shlex.join(map(masker.text, words))

    report = report_of(
        results,
        plan,
        strict=strict,
        closed=closed,
        capabilities=settings.capabilities,
        custom=bool(scenario_paths),
        extra_requirements=extra,
    )
    deliver(report, delivery)
