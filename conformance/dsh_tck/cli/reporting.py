"""The options and the last step of every subcommand that gives a verdict."""

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from dsh_tck.cli.options import Command, strict_option, together
from dsh_tck.cli.output import say
from dsh_tck.config.baseline_file import Baseline, load_baseline
from dsh_tck.config.settings import FILE_NAME
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import UsageError
from dsh_tck.reports import terminal
from dsh_tck.verdict.baseline import with_baseline
from dsh_tck.verdict.report import Report

FORMATS = {
    "json": ("json_report", "a JSON report"),
    "junit": ("junit", "JUnit XML"),
    "markdown": ("markdown", "a Markdown summary"),
    "html": ("html", "a self-contained HTML report"),
}
"""The module and the description of each option."""


def _in_an_existing_folder(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Checked before the run, so that no run is wasted."""
    if path is not None and not path.parent.is_dir():
        raise UsageError(f"--{option.name} {path}: there is no folder {path.parent}")
    return path


def output_option(name: str, what: str) -> Callable[[Command], Command]:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(f"--{name}", type=file, callback=_in_an_existing_folder, help=f"Write {what}.")


def report_options(function: Command) -> Command:
    return together(
        strict_option,
        click.option("--closed", is_flag=True, help="Fail on whatever the spec does not declare."),
        click.option(
            "--baseline",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Known failures: fail only on a difference from them.",
        ),
        click.option("--update-baseline", is_flag=True, help="Write what this run shows to the baseline."),
        click.option("--no-baseline", is_flag=True, help="Ignore the baseline of the settings."),
        *(output_option(name, what) for name, (_, what) in FORMATS.items()),
    )(function)


def take_report_files(options: dict[str, Any]) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := options.pop(name))}


def protect_inputs(setup: Setup, report_files: Mapping[str, Path], inputs: Iterable[str | Path]) -> None:
    """Refuses, before the run, a report that would overwrite something that the run reads or writes."""
    own = (
        setup.options.baseline,
        setup.options.transcript,
        setup.settings.baseline,
        FILE_NAME,
        "pyproject.toml",
    )
    taken = {Path(path).resolve() for path in (*inputs, *own) if path}
    for name, path in report_files.items():
        if path.resolve() in taken:
            raise UsageError(f"--{name} {path}: that file is an input or another report; choose another")
        taken.add(path.resolve())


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

    if report.stopped:
        return replace(
            report, notes=[*report.notes, f"{baseline.path} is left as it was, since the run was stopped."]
        )
    changes = update_baseline(baseline, report)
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
                text = importlib.import_module(f"dsh_tck.reports.{FORMATS[name][0]}").render(report)
                path.write_text(text, encoding="utf-8")
    finally:
        say(terminal.render(report))
    if problems:
        raise UsageError("; ".join(problems))
    sys.exit(0 if report.holds else 1)
