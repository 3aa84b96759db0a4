"""`dsh-tck record`. It delays the start of a server, so it does not import the shared options."""

import click

from dsh_tck.core.errors import UsageError
from dsh_tck.recording.tap import tap


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="The recording. A FILE that holds anything is kept, and NAME.2.EXT is written, and so on.",
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- CMD...")
def record_command(output: str, command: tuple[str, ...]) -> None:
    """Run a server for a real client, and record what they exchange.

    Give the client this command in place of the server's. It ends as the server does.
    """
    if not command:
        raise UsageError("name the server's command after --, as in: dsh-tck record -o FILE -- ./server")
    if output == "-":
        raise UsageError("-o needs a file: stdout belongs to the client")
    tap(command, output)
