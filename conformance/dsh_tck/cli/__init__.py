"""The `dsh-tck` command. Each subcommand is a module that parses, calls and prints."""

import importlib
import os
import sys

import click

from dsh_tck.cli.output import outlive_readers
from dsh_tck.core.errors import COULD_NOT_JUDGE, KitError, UsageError, first_cause

MODULE_OF_COMMAND = {
    "run": "run",
    "list": "catalogue",
    "explain": "catalogue",
    "explore": "explore",
    "snapshot": "snapshot",
    "record": "record",
    "check": "check",
    "show": "sessions",
    "import": "sessions",
    "export": "catalogue",
    "diff": "diff",
    "llm": "llm",
}


class Commands(click.Group):
    """Imports a subcommand only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULE_OF_COMMAND:
            return None
        module = importlib.import_module(f"{__name__}.{MODULE_OF_COMMAND[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it may quote any argument
            raise click.UsageError(_fit_to_print(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            raise UsageError("interrupted by SIGINT") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="dsh-tck")
def dsh_tck() -> None:
    """The conformance kit for the DeepSeek Harness SDK protocol.

    Exits 0 when what it judged holds, 1 when it does not, and 2 when it could not judge.
    """


def _fit_to_print(message: str) -> str:
    from dsh_tck.core.secrets import Masker
    from dsh_tck.core.text import visible

    return visible(Masker({}, sys.argv, inherited=os.environ).text(message))


def _complain(message: str) -> None:
    click.echo(f"dsh-tck: {_fit_to_print(message)}", err=True)
    sys.exit(COULD_NOT_JUDGE)


def main() -> None:
    if sys.platform == "win32":
        _complain("Windows is not supported; run the kit and the server under WSL")
    if sys.stdin is None or sys.stdout is None:
        _complain("stdin or stdout is closed; redirect it to /dev/null instead")
    outlive_readers()
    try:
        dsh_tck()
    except Exception as raised:
        from dsh_spec import SpecError

        error = first_cause(raised)
        if isinstance(error, UsageError | SpecError):
            _complain(str(error))
        if isinstance(error, OSError):
            _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        if os.environ.get("DSH_TCK_TRACEBACK"):
            raise
        problem = error if isinstance(error, KitError) else repr(error)
        _complain(f"a fault of the kit, not of the server: {problem}\nDSH_TCK_TRACEBACK=1 shows where.")
