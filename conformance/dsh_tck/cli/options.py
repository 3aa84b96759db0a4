"""Options that several subcommands share. Each is named as the member of `Options` that it sets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import dsh_spec
from dsh_tck.cli.values import Seconds
from dsh_tck.config.target import DEFAULT_TIMEOUT, MAX_TIMEOUT

Command = TypeVar("Command", bound=Callable[..., Any])

TAKES_A_COMMAND = {"allow_interspersed_args": False}
"""Context settings under which everything from the first word of CMD on belongs to CMD."""


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def revision_option(function: Command) -> Command:
    choice = click.Choice(dsh_spec.revisions())
    return click.option("--revision", type=choice, help="The revision of the protocol.")(function)


def strict_option(function: Command) -> Command:
    return click.option("--strict/--no-strict", default=None, help="A SHOULD counts like a MUST.")(function)


def spec_options(function: Command) -> Command:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    spec = click.option(
        "--spec", "spec_folder", type=folder, help="An exported spec, in place of a revision."
    )
    return together(revision_option, spec)(function)


def target_options(function: Command) -> Command:
    return together(
        click.option(
            "--timeout",
            type=Seconds(MAX_TIMEOUT),
            metavar="S",
            help=f"Seconds of silence that count as a hang. [default: {DEFAULT_TIMEOUT:g}]",
        ),
        click.option(
            "--env",
            multiple=True,
            metavar="K=V",
            help="Set a variable for the server; K alone passes yours on."
            " {llm_url}, {home} and {workspace} are filled in.",
        ),
        click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- CMD..."),
    )(function)
