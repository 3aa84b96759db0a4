"""`dsh-tck check`."""

import gc
from typing import Any

import click

from dsh_tck.cli.options import spec_options
from dsh_tck.cli.reporting import check_apart, deliver, report_options, take_report_files
from dsh_tck.cli.values import Seconds
from dsh_tck.config.setup import Options, set_up
from dsh_tck.config.target import DEFAULT_TIMEOUT, MAX_TIMEOUT
from dsh_tck.core.text import one_line
from dsh_tck.recording.check import check
from dsh_tck.reports import terminal
from dsh_tck.reports.causes import describe_revision
from dsh_tck.running.verdict import report_of, with_updated_spec


@click.command("check")
@spec_options
@click.option(
    "--timeout",
    type=Seconds(MAX_TIMEOUT),
    metavar="S",
    help=f"Seconds that a recorded client must have waited to show a hang. [default: {DEFAULT_TIMEOUT:g}]",
)
@click.option("--complete", is_flag=True, help="Nothing was cut off: what is still missing at the end fails.")
@report_options
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def check_command(files: tuple[str, ...], complete: bool, **options: Any) -> None:
    """Judge recordings, captures of stdout, session logs, or the transcript of a run. - is stdin."""
    report_files = take_report_files(options)
    setup = set_up(Options(**options), starts_a_server=False)
    check_apart(setup, report_files)
    gc.freeze()  # spares each collection a walk through everything that was imported
    gc.set_threshold(20_000)
    report = report_of(setup, with_updated_spec(setup, check(files, setup, complete=complete)))
    click.echo(one_line(describe_revision(report.revision, report.detection)))
    for outcome in report.scenarios:
        click.echo(terminal.scenario_line(outcome, strict=setup.strict))
    deliver(setup, report, report_files)
