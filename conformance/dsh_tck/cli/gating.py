"""The baseline options, and what they do to a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from dsh_tck.cli.options import Command, together
from dsh_tck.config.baseline_file import Baseline, load_baseline
from dsh_tck.config.settings import FILE_NAME, load_settings
from dsh_tck.core.errors import UsageError
from dsh_tck.verdict.baseline import compare as compare_with
from dsh_tck.verdict.report import Report


def baseline_options(function: Command) -> Command:
    return together(
        click.option(
            "--baseline",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Known failures: fail only on a difference from them.",
        ),
        click.option("--update-baseline", is_flag=True, help="Write what this run shows to the baseline."),
        click.option("--no-baseline", is_flag=True, help="Ignore the baseline of the settings."),
    )(function)


def chosen_baseline(options: Mapping[str, Any]) -> Baseline | None:
    """None also for a command that has no baseline options."""
    updates = options.get("update_baseline")
    if options.get("no_baseline") and (updates or options["baseline"]):
        raise UsageError("--no-baseline cannot go with --baseline or --update-baseline")
    if options.get("no_baseline") or "baseline" not in options:
        return None
    path: Path | None = options["baseline"] or load_settings().baseline
    if path is None:
        if updates:
            raise UsageError(f"--update-baseline needs --baseline FILE, or baseline in {FILE_NAME}")
        return None
    if updates and not path.parent.is_dir():
        raise UsageError(f"the baseline {path} cannot be written: there is no folder {path.parent}")
    is_blank = not path.exists() or not path.stat().st_size
    return Baseline(path) if updates and is_blank else load_baseline(path)


def compare(report: Report, baseline: Baseline) -> None:
    report.baseline = compare_with(baseline, report)
    if report.stopped and report.holds:
        report.objections.append("The run was stopped before its end.")


def update(report: Report, baseline: Baseline) -> Baseline:
    from dsh_tck.verdict.baseline_update import update_baseline

    changes = update_baseline(baseline, report)
    added = len(changes.new) + len(changes.warnings)
    report.notes.append(f"Updated {baseline.path}: {added} added, {len(changes.stale)} removed.")
    if untested := sum(item.status == "untested" for item in changes.new):
        report.notes.append(f"It now excuses {untested} more untested requirements, which no gate watches.")
    return load_baseline(baseline.path)
