"""`dsh-tck show` and `dsh-tck import`."""

import gc
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click

from dsh_tck.cli.options import Command, spec_options, together
from dsh_tck.cli.reporting import output_option
from dsh_tck.config import outputs
from dsh_tck.config.setup import Options, set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.core.findings import Finding
from dsh_tck.core.streams import is_stream
from dsh_tck.core.text import counted, one_line
from dsh_tck.recording.check import findings_in
from dsh_tck.recording.files import open_files
from dsh_tck.recording.source import Source
from dsh_tck.sessions.conversation import Conversation, Part
from dsh_tck.sessions.masking import masker_for
from dsh_tck.sessions.reading import read_conversation
from dsh_tck.sessions.rows import Row, Rows
from dsh_tck.sessions.showing import as_lines, as_page

_LINES_AT_ONCE = 1000


def _turns(context: click.Context, option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text, re.ASCII)):
        raise click.BadParameter("give a number such as 3, or a range such as 2-5")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def part_options(function: Command) -> Command:
    return together(
        click.option("--session", metavar="ID", help="Only this session. The start of its id will do."),
        click.option("--turn", "turns", metavar="N[-M]", callback=_turns, help="Only these turns."),
        click.argument("file"),
    )(function)


def _summary(conversation: Conversation, revision: str, findings: Sequence[Finding]) -> str:
    sessions = conversation.sessions.values()
    outcomes = Counter(turn.outcome for session in sessions for turn in session.turns)
    turns = f"{counted(outcomes.total(), 'turn')} ({outcomes.total() - outcomes['completed']} not completed)"
    counts = [counted(len(sessions), "session"), turns, counted(len(findings), "finding")]
    return f"Judged as revision {revision}: {', '.join(counts)}."


@click.command("show")
@spec_options
@part_options
@click.option("--full", "in_full", is_flag=True, help="Cut no text.")
@output_option("html", outputs.CONVERSATION_PAGE, ", in place of the text")
def show_command(
    file: str, session: str | None, turns: range | None, in_full: bool, html: Path | None, **options: Any
) -> None:
    """Print a recording, a capture or a session log as a conversation. - is stdin."""
    setup, findings = set_up(Options(**options, no_baseline=True), starts_a_server=False), list[Finding]()
    gc.freeze()  # spares each collection a walk through everything that was imported
    gc.set_threshold(100_000)
    with open_files([file]) as files:
        spec, _ = files.revision(setup.spec)

        def findings_of(source: Source) -> list[Finding]:
            findings.extend(found := findings_in(source, spec, setup))
            return found

        conversation = read_conversation(files, findings_of)
    masker = masker_for(conversation, setup.target.masker)
    rows: Iterator[Row] = Rows(masker, in_full=in_full).of(conversation, Part(session, turns))
    summary = _summary(conversation, spec.revision, findings)
    if html is not None:
        page = as_page(masker.text(conversation.name), summary, rows)
        with outputs.open_output(html, outputs.CONVERSATION_PAGE) as output:
            output.write(page.encode())
    else:
        lines = as_lines(rows)
        while batch := list(islice(lines, _LINES_AT_ONCE)):
            click.echo("\n".join(batch))
    click.echo(one_line(summary))


@click.command("import")
@part_options
@click.option("--keep-calls", is_flag=True, help="Keep the recorded tool calls, so that they run again.")
@click.option(
    "-o",
    "path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="NAME.yaml",
    help="The file to write.",
)
def import_command(file: str, session: str | None, turns: range | None, keep_calls: bool, path: Path) -> None:
    """Make a scenario file of a recording, a capture or a session log. - is stdin."""
    from dsh_tck.sessions.importing import import_conversation
    from dsh_tck.sessions.scenario_text import scenario_text

    path = Path("/dev/stdout") if str(path) == "-" else path
    if not path.parent.is_dir():
        raise UsageError(f"-o {path}: there is no folder {path.parent}")
    outputs.check_output(path, outputs.IMPORTED_SCENARIO)
    masker = set_up(Options(no_baseline=True), starts_a_server=False).target.masker
    with open_files([file]) as files:
        conversation = read_conversation(files, lambda source: ())
    masker = masker_for(conversation, masker)
    imported = import_conversation(conversation, Part(session, turns), masker, keeps_calls=keep_calls)
    text = scenario_text(imported, str(path))
    with outputs.open_output(path, outputs.IMPORTED_SCENARIO) as output:
        output.write(text)
    said = [f"Imported {counted(imported.turns, 'turn')} to {path}."]
    said += [f"Not reproduced: {gap}." for gap in imported.gaps]
    click.echo("\n".join(map(one_line, said)), err=is_stream(path))
