"""`dsh-tck check`."""

import gc
from pathlib import Path

import click

from dsh_tck.cli.options import chosen_spec, spec_options
from dsh_tck.cli.reporting import deliver, report_options
from dsh_tck.errors import UsageError
from dsh_tck.recording.check import Checking, check
from dsh_tck.reports import terminal
from dsh_tck.reports.causes import describe_revision
from dsh_tck.reports.text import one_line
from dsh_tck.target import DEFAULT_TIMEOUT


@click.command("check")
@spec_options
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="S",
    help="Seconds of silence, before a recorded client gave up, that count as a hang.",
)
@click.option("--complete", is_flag=True, help="Nothing was cut off: what is still owed at the end fails.")
@report_options
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def check_command(
    revision: str | None,
    spec_folder: Path | None,
    timeout: float,
    complete: bool,
    strict: bool,
    closed: bool,
    files: tuple[str, ...],
    **report_files: Path | None,
) -> None:
    """Judge recordings, or JSONL captures of a server's stdout. - is stdin."""
    for path in (value for value in report_files.values() if isinstance(value, Path)):
        if any(path.resolve() == Path(file).resolve() for file in files):
            raise UsageError(f"{path} is a file to check, so no report can be written there")
    how = Checking(chosen_spec(revision, spec_folder), timeout, complete, strict, closed)
    gc.freeze()  # spares each collection a walk through everything that was imported
    gc.set_threshold(20_000)
    report = check(files, how)
    click.echo(one_line(describe_revision(report.revision, report.detection)))
    for result in report.scenarios:
        click.echo(terminal.scenario_line(result, strict=strict))
    deliver(report, report_files)
