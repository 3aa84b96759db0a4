"""`dsh-tck check`."""

import gc
from pathlib import Path

import click

from dsh_tck.cli.options import chosen_spec, spec_options
from dsh_tck.cli.output import say
from dsh_tck.cli.reporting import deliver, protect_inputs, report_options
from dsh_tck.cli.values import Seconds
from dsh_tck.config.target import DEFAULT_TIMEOUT, MAX_TIMEOUT
from dsh_tck.core.text import one_line
from dsh_tck.recording.check import Checking, check
from dsh_tck.reports import terminal
from dsh_tck.reports.causes import describe_revision


@click.command("check")
@spec_options
@click.option(
    "--timeout",
    type=Seconds(MAX_TIMEOUT),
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
    protect_inputs(report_files, files)
    how = Checking(chosen_spec(revision, spec_folder), timeout, complete, strict, closed)
    gc.freeze()  # spares each collection a walk through everything that was imported
    gc.set_threshold(20_000)
    report = check(files, how)
    say(one_line(describe_revision(report.revision, report.detection)))
    for result in report.scenarios:
        say(terminal.scenario_line(result, strict=strict))
    deliver(report, report_files)
