"""The options and the last step of every subcommand that gives a verdict."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from dsh_tck.cli import gating
from dsh_tck.cli.options import Command, together
from dsh_tck.errors import UsageError
from dsh_tck.report import Report
from dsh_tck.reports import terminal
from dsh_tck.settings import load_settings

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


def _or_setting(context: click.Context, option: click.Parameter, strict: bool | None) -> bool:
    return load_settings().strict if strict is None else strict


def report_options(function: Command) -> Command:
    """Gives the command `strict` and `closed`. It hands the other keywords to `deliver`."""
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return together(
        click.option(
            "--strict/--no-strict", default=None, callback=_or_setting, help="A SHOULD counts like a MUST."
        ),
        click.option("--closed", is_flag=True, help="Fail on whatever the spec does not declare."),
        gating.baseline_options,
        *(
            click.option(f"--{name}", type=file, callback=_in_an_existing_folder, help=f"Write {what}.")
            for name, (_, what) in FORMATS.items()
        ),
    )(function)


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
        click.echo(terminal.render(report))
    if problems:
        raise UsageError("; ".join(problems))
    sys.exit(0 if report.holds else 1)
