"""The options and the last step of every subcommand that gives a verdict."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from dsh_tck.cli.options import Command, strict_option, together
from dsh_tck.config import outputs
from dsh_tck.config.baseline_file import Baseline, baseline_to_update, load_baseline
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import COULD_NOT_JUDGE, UsageError
from dsh_tck.core.streams import is_stream
from dsh_tck.reports import terminal
from dsh_tck.verdict.baseline import with_baseline
from dsh_tck.verdict.report import Report

FORMATS = {
    "json": ("json_report", outputs.JSON_REPORT),
    "junit": ("junit", outputs.JUNIT_REPORT),
    "markdown": ("markdown", outputs.MARKDOWN_REPORT),
    "html": ("html", outputs.HTML_REPORT),
}
"""By the name of its option, the module that renders a report, and its kind."""


def output_option(name: str, kind: outputs.Kind, purpose: str = "") -> Callable[[Command], Command]:
    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        """Before the run, so that no run is wasted."""
        if path is not None:
            if not path.parent.is_dir():
                raise UsageError(f"--{name} {path}: there is no folder {path.parent}")
            outputs.check_output(path, kind)
        return path

    file = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
    return click.option(f"--{name}", type=file, callback=check, help=f"Write {kind.name}{purpose}.")


def report_options(function: Command) -> Command:
    return together(
        strict_option,
        click.option("--closed", is_flag=True, help="Fail on whatever the spec does not declare."),
        click.option(
            "--update-spec", is_flag=True, help="Declare that in the folder of --spec, as optional."
        ),
        click.option(
            "--baseline",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Known failures: fail only on a difference from them.",
        ),
        click.option("--update-baseline", is_flag=True, help="Write what this run shows to the baseline."),
        click.option("--no-baseline", is_flag=True, help="Ignore the baseline of the settings."),
        *(output_option(name, kind) for name, (_, kind) in FORMATS.items()),
    )(function)


def take_report_files(options: dict[str, Any]) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := options.pop(name))}


def check_apart(setup: Setup, report_files: Mapping[str, Path]) -> None:
    """Refuses, before the run, two outputs that name one file."""
    baseline = setup.baseline.path if setup.baseline else None
    taken: dict[str, str] = {}
    for name, path in {"baseline": baseline, "transcript": setup.options.transcript, **report_files}.items():
        if path and not is_stream(path):
            first = taken.setdefault(os.path.realpath(path), name)
            if first != name:
                raise UsageError(f"--{first} and --{name} both name {path}; give each a file of its own")


@contextmanager
def _writing(path: Path, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problems.append(f"{path} could not be written: {error.strerror}")
    except UsageError as error:
        problems.append(str(error))


def _after_updating(report: Report, baseline: Baseline) -> Report:
    from dsh_tck.verdict.baseline_update import update_baseline

    if report.stopped or report.objections:
        why = "the run was stopped" if report.stopped else "no baseline covers an objection"
        return replace(report, notes=[*report.notes, f"{baseline.path} is left as it was, since {why}."])
    changes = update_baseline(baseline_to_update(baseline.path), report)  # it may have been edited meanwhile
    added = len(changes.new) + len(changes.warnings)
    notes = [f"Updated {baseline.path}: {added} added, {len(changes.stale)} removed."]
    if untested := sum(item.status == "untested" for item in changes.new):
        notes.append(f"It now excuses {untested} more untested requirements, which no gate watches.")
    return with_baseline(replace(report, notes=report.notes + notes), load_baseline(baseline.path))


def deliver(setup: Setup, report: Report, report_files: Mapping[str, Path]) -> NoReturn:
    """Updates the baseline, writes the reports, prints the findings, and exits with the verdict.

    A file that cannot be written costs neither the other files nor the verdict; the exit code is then 2.
    """
    problems: list[str] = []
    if setup.baseline and setup.options.update_baseline:
        with _writing(setup.baseline.path, problems):
            report = _after_updating(report, setup.baseline)
    try:
        for name, path in report_files.items():
            with _writing(path, problems):
                module, kind = FORMATS[name]
                text = importlib.import_module(f"dsh_tck.reports.{module}").render(report)
                with outputs.open_output(path, kind) as file:
                    file.write(text.encode())
    finally:
        click.echo(terminal.render(report))
    if problems:
        raise UsageError("; ".join(problems))
    sys.exit(0 if report.holds else COULD_NOT_JUDGE if report.checked_nothing else 1)
