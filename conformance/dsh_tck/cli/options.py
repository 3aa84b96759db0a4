"""Options that several subcommands share, and what they stand for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

import dsh_spec
from dsh_spec import Spec
from dsh_tck.cli.values import Seconds
from dsh_tck.config.settings import load_settings, parse_env
from dsh_tck.config.target import DEFAULT_TIMEOUT, MAX_TIMEOUT, Target
from dsh_tck.core.errors import UsageError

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


def _or_setting(context: click.Context, option: click.Parameter, strict: bool | None) -> bool:
    return load_settings().strict if strict is None else strict


def strict_option(function: Command) -> Command:
    help_text = "A SHOULD counts like a MUST."
    return click.option("--strict/--no-strict", default=None, callback=_or_setting, help=help_text)(function)


def spec_options(function: Command) -> Command:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    spec = click.option(
        "--spec", "spec_folder", type=folder, help="An exported spec, in place of a revision."
    )
    return together(revision_option, spec)(function)


def chosen_spec(revision: str | None, spec_folder: Path | None) -> Spec | None:
    if revision and spec_folder:
        raise UsageError("give --revision or --spec, not both: a spec folder names its revision")
    choice = spec_folder or revision
    return dsh_spec.load(choice) if choice else load_settings().spec()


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


def repeat_options(
    spec: Spec, env: Sequence[str], timeout: float | None, command: Sequence[str], *, strict: bool
) -> list[str]:
    """The end of a `dsh-tck run` command that addresses the same server in the same way."""
    options = ["--spec", str(spec.folder)] if spec.folder else ["--revision", spec.revision]
    settings = load_settings()
    options += ["--strict"] if strict else ["--no-strict"] * settings.strict
    options += ["--no-baseline"] * bool(settings.baseline)
    options += [f"--timeout={timeout:g}"] if timeout else []
    return options + [word for pair in env for word in ("--env", pair)] + ["--", *command] * bool(command)


def chosen_target(
    command: Sequence[str], env: Sequence[str], timeout: float | None, *, headless: bool = False
) -> Target:
    return load_settings().target(command, parse_env(env), timeout, headless=headless)
