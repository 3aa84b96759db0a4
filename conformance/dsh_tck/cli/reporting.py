"""The options and the last step of every subcommand that gives a verdict."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from dsh_tck.cli import gating
from dsh_tck.cli.options import Command, strict_option, together
from dsh_tck.cli.output import say
from dsh_tck.config.settings import FILE_NAME, load_settings
from dsh_tck.core.errors import UsageError
from dsh_tck.reports import terminal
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


def report_options(function: Command) -> Command:
    """Gives the command `strict` and `closed`. It hands the other keywords to `deliver`."""
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return together(
        strict_option,
        click.option("--closed", is_flag=True, help="Fail on whatever the spec does not declare."),
        gating.baseline_options,
        *(
            click.option(f"--{name}", type=file, callback=_in_an_existing_folder, help=f"Write {what}.")
            for name, (_, what) in FORMATS.items()
        ),
    )(function)


def protect_inputs(report_files: Mapping[str, Any], inputs: Iterable[str | Path]) -> None:
    """Refuses, before the run, a report that would overwrite something that the run reads or writes."""
    others = (*inputs, report_files.get("baseline"), load_settings().baseline, FILE_NAME, "pyproject.toml")
    taken = {Path(path).resolve() for path in others if path}
    for name in FORMATS:
        if path := report_files.get(name):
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


def deliver(report: Report, report_files: Mapping[str, Any]) -> NoReturn:
    """Applies the baseline, writes the reports, prints the findings, and exits with the verdict.

    A file that cannot be written costs neither the other files nor the verdict; the exit code is then 2.
    """
    problems: list[str] = []
    if baseline := gating.chosen_baseline(report_files):
        updates = bool(report_files.get("update_baseline"))
        if report.detection.source == "given":  # a recording may show too little to tell its revision
            baseline.check_revision(report.revision, rewrites=updates and report.suite != "custom")
        if updates and report.stopped:
            report.notes.append(f"{baseline.path} is left as it was, since the run was stopped.")
        elif updates:
            with _writing(baseline.path, problems):
                baseline = gating.update(report, baseline)
        gating.compare(report, baseline)
    try:
        for name, (module, _) in FORMATS.items():
            if path := report_files.get(name):
                with _writing(path, problems):
                    text = importlib.import_module(f"dsh_tck.reports.{module}").render(report)
                    path.write_text(text, encoding="utf-8")
    finally:
        say(terminal.render(report))
    if problems:
        raise UsageError("; ".join(problems))
    sys.exit(0 if report.holds else 1)
