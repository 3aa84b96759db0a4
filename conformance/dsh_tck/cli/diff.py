"""`dsh-tck diff`."""

import difflib
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

import dsh_spec
from dsh_spec.diff import Change, diff
from dsh_tck.config.intended_breaks import read_intended_breaks, template
from dsh_tck.core.text import one_line

WIDTH = 110
HEADINGS = {
    frozenset({"clients", "servers"}): "Breaks clients and servers",
    frozenset({"clients"}): "Breaks clients",
    frozenset({"servers"}): "Breaks servers",
    frozenset[str](): "Breaks nobody",
}


def _detail(text: str) -> None:
    click.echo(textwrap.fill(one_line(text), WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6))


def _print_changes(changes: Sequence[Change], reasons: Mapping[str, str]) -> None:
    for broken, heading in HEADINGS.items():
        if group := [change for change in changes if change.breaks == broken]:
            click.secho(f"{heading} ({len(group)})", bold=True)
            for change in group:
                is_intended = change.id in reasons
                click.secho(f"  {one_line(change.id)}", fg="red" if broken and not is_intended else None)
                _detail(change.description)
                if broken and is_intended:
                    _detail(f"Intended: {reasons[change.id]}")
            click.echo()


def _print_unused(entries: Sequence[str], unintended: Sequence[str], allow: Path | None) -> None:
    if entries:
        heading = f"Entries of {allow} that match no breaking change ({len(entries)})"
        click.secho(one_line(heading), fg="yellow", bold=True)
        for entry in entries:
            click.echo(f"  {one_line(entry)}")
            for alike in difflib.get_close_matches(entry, unintended, 1):
                _detail(f"Did you mean {alike}?")
        click.echo()


@click.command("diff")
@click.option(
    "--allow",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file of intended breaks, each with its reason.",
)
@click.argument("old")
@click.argument("new")
def diff_command(allow: Path | None, old: str, new: str) -> None:
    """Say whom the changes between two revisions or folders break.

    Exits 1 if a change breaks anybody and is not listed as intended.
    """
    reasons = read_intended_breaks(allow) if allow else {}
    changes = diff(dsh_spec.load(old), dsh_spec.load(new))
    breaking = [change.id for change in changes if change.breaks]
    unintended = [change_id for change_id in breaking if change_id not in reasons]

    _print_changes(changes, reasons)
    _print_unused([entry for entry in reasons if entry not in breaking], unintended, allow)
    if unintended:
        where = f"under [breaks] in {allow}" if allow else "in a file for --allow"
        click.echo(one_line(f"If these are intended, give each a reason {where}:"))
        click.echo("".join(f"  {one_line(line)}\n" for line in template(unintended, whole_file=not allow)))
    word = "BREAKING" if unintended else "BREAKS AS INTENDED" if breaking else "COMPATIBLE"
    counts = f"{len(unintended)} breaking, {len(breaking) - len(unintended)} intended"
    tally = f"{counts}, {len(changes) - len(breaking)} harmless" if changes else "no changes"
    click.secho(
        one_line(f"{word} from {old} to {new}: {tally}"), fg="red" if unintended else "green", bold=True
    )
    sys.exit(1 if unintended else 0)
