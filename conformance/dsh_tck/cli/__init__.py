"""The `dsh-tck` command. Each subcommand is a module that parses, calls and prints."""

import importlib
import os
import sys

import click

from dsh_tck.core.errors import KitError, UsageError, first_cause

COULD_NOT_JUDGE = 2
MODULE_OF_COMMAND = {
    "run": "run",
    "list": "catalogue",
    "explain": "catalogue",
    "explore": "explore",
    "snapshot": "snapshot",
    "record": "record",
    "check": "check",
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


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="dsh-tck")
def dsh_tck() -> None:
    """The conformance kit for the DeepSeek Harness SDK protocol.

    Exits 0 when what it judged holds, 1 when it does not, and 2 when it could not judge.
    """


def _complain(message: str) -> None:
    from dsh_tck.core.text import visible

    click.echo(f"dsh-tck: {visible(message)}", err=True)
    sys.exit(COULD_NOT_JUDGE)


def main() -> None:
    if sys.platform == "win32":
        _complain("Windows is not supported; run the kit and the server under WSL")
    if sys.stdin is None or sys.stdout is None:
        _complain("stdin or stdout is closed; redirect it to /dev/null instead")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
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
