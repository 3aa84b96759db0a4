"""`dsh-tck run`."""

import gc
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import click

from dsh_tck.cli.options import TAKES_A_COMMAND, spec_options, target_options
from dsh_tck.cli.progress import progress
from dsh_tck.cli.reporting import check_apart, deliver, output_option, report_options, take_report_files
from dsh_tck.cli.values import Count
from dsh_tck.config.outputs import TRANSCRIPT
from dsh_tck.config.setup import Options, set_up
from dsh_tck.running.runner import default_jobs
from dsh_tck.running.selection import select
from dsh_tck.running.suite import run_suite
from dsh_tck.running.verdict import report_of, with_updated_spec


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
@click.option("--with-suite", is_flag=True, help="Run the suite beside the files of --scenario.")
@click.option("-x", "exit_first", is_flag=True, help="Stop at the first failure that is not known.")
@click.option(
    "-j", "jobs", type=Count(1), metavar="N", help=f"Server processes at once. [default: {default_jobs()}]"
)
@click.option("--isolate", is_flag=True, help="Give every scenario a process of its own.")
@report_options
@output_option("transcript", TRANSCRIPT, " of all that happened, for `dsh-tck check` to judge again")
@target_options
def run_command(**options: Any) -> None:
    """Run the conformance suite against a server.

    With no CMD, it runs the command in dsh-tck.toml or in [tool.dsh-tck] of pyproject.toml.
    """
    report_files = take_report_files(options)
    setup = set_up(Options(**options))
    selection = select(setup)
    check_apart(setup, report_files)
    gc.freeze()  # spares each collection a walk through everything that was imported
    with progress(setup) as listener:
        results = anyio.run(partial(run_suite, setup, selection, listener, handles_signals=True))
    deliver(setup, report_of(setup, with_updated_spec(setup, results)), report_files)
