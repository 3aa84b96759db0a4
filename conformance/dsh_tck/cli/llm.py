"""`dsh-tck llm`."""

import sys
from pathlib import Path

import click

from dsh_tck.cli.values import Count
from dsh_tck.config.settings import parse_env


@click.command("llm")
@click.option("--port", type=Count(0, 65535), default=0, metavar="N", help="The port. [default: a free one]")
@click.option(
    "--env",
    multiple=True,
    metavar="K=V",
    help="Set a variable for CMD; K alone passes yours on. {llm_url} is filled in.",
)
@click.argument("script", type=click.Path(path_type=Path))
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
def llm_command(port: int, env: tuple[str, ...], script: Path, command: tuple[str, ...]) -> None:
    """Serve the fake LLM, on its own or around one command."""
    from dsh_tck.api import standalone_llm

    file = standalone_llm.load_scripts(script)
    if command:
        standalone_llm.become(command, parse_env(env), file, port)
    if env:
        raise click.UsageError("--env needs a command after --")
    sys.exit(0 if standalone_llm.serve_until_signal(file, port) else 1)
