"""`dsh-tck snapshot`."""

import sys
from pathlib import Path
from typing import Any

import click

from dsh_tck.cli.options import spec_options, target_options
from dsh_tck.config.setup import Options, set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.snapshot.comparison import SnapshotCheck
from dsh_tck.snapshot.folder import OPTIONS_FILE, Folder
from dsh_tck.snapshot.recorder import record
from dsh_tck.snapshot.selection import scenarios_for

REMEMBERED = f"A glob; --update remembers it in DIR/{OPTIONS_FILE}."


class FolderFirst(click.Command):
    """Options may follow DIR, so only `--` can say where CMD starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        after_dashes = tuple(args[args.index("--") + 1 :]) if "--" in args else ()
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and ctx.params["command"] != after_dashes:
            raise UsageError("name DIR before -- and the command after it: dsh-tck snapshot DIR -- ./server")
        return rest


@click.command("snapshot", cls=FolderFirst)
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--update", is_flag=True, help="Record the snapshots, and delete stale ones.")
@click.option(
    "--scenario",
    "scenario_files",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A scenario file to trace, besides those in DIR.",
)
@click.option("-k", "keywords", multiple=True, metavar="TEXT", help="Only scenarios whose id has TEXT.")
@click.option("--ignore", multiple=True, metavar="TYPE", help=f"Leave out an event type. {REMEMBERED}")
@click.option("--skip", multiple=True, metavar="ID", help=f"Leave out a scenario. {REMEMBERED}")
@spec_options
@target_options
def snapshot_command(
    directory: Path,
    update: bool,
    scenario_files: tuple[Path, ...],
    keywords: tuple[str, ...],
    ignore: tuple[str, ...],
    skip: tuple[str, ...],
    **options: Any,
) -> None:
    """Compare a server's event order with the snapshots in DIR."""
    setup, folder = set_up(Options(**options, no_baseline=True)), Folder(directory, ignore, skip)
    recording = record(setup, scenarios_for(folder, scenario_files, keywords, setup.spec), folder.ignored)
    comparison = SnapshotCheck(folder, recording, is_filtered=bool(keywords))
    updated = update and comparison.update()
    click.echo("\n".join(comparison.render(updated=updated)))
    sys.exit(0 if comparison.holds or (updated and comparison.is_complete) else 1)
