"""The options and the last step of every subcommand that gives a verdict."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

import click

from dsh_tck.cli.options import Command, together
from dsh_tck.errors import UsageError
from dsh_tck.report import Report
from dsh_tck.reports import terminal

RENDERER_OF_OPTION = {"json": "json_report"}


def _in_an_existing_folder(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Checked before the run, so that no run is wasted."""
    if path is not None and not path.parent.is_dir():
        raise UsageError(f"--{option.name} {path}: there is no folder {path.parent}")
    return path


def report_options(function: Command) -> Command:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return together(
        click.option("--strict", is_flag=True, help="A SHOULD counts like a MUST."),
        click.option("--closed", is_flag=True, help="Fail on whatever the spec does not declare."),
        *(
            click.option(
                f"--{name}", type=file, callback=_in_an_existing_folder, help=f"Write a {name} report."
            )
            for name in RENDERER_OF_OPTION
        ),
    )(function)


def deliver(report: Report, files: Mapping[str, Path | None]) -> NoReturn:
    """Writes the reports that were asked for, prints the findings, and exits with the verdict."""
    for name, path in files.items():
        if path is not None:
            renderer = importlib.import_module(f"dsh_tck.reports.{RENDERER_OF_OPTION[name]}")
            path.write_text(renderer.render(report), encoding="utf-8")
    click.echo(terminal.render(report))
    sys.exit(0 if report.conformant else 1)
