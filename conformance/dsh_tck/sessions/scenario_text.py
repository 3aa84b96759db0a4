"""The text of an imported scenario. It is read back before anyone gets it."""

from dsh_tck.config.yaml_file import parse_yaml
from dsh_tck.config.yaml_writer import dump_yaml
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import one_line
from dsh_tck.scenario_file import scenario_of, scenario_schema
from dsh_tck.sessions.importing import Imported

HEADING = (
    "# Imported by dsh-tck. A further import to this name replaces the file while this line is its first."
)
MAX_TURNS = 5000
"""More cannot fit into a scenario file, and would take long to write."""
_ADVICE = "import a part of it, with --session or --turn"


def scenario_text(imported: Imported, name: str) -> bytes:
    if imported.turns > MAX_TURNS:
        raise UsageError(f"{imported.turns:,} turns are too many for a scenario file; {_ADVICE}")
    comments = [HEADING, *(f"# Not reproduced: {one_line(gap)}." for gap in imported.gaps)]
    text = "\n".join([*comments, dump_yaml(imported.scenario)]).encode()
    try:
        scenario_of(parse_yaml(text, name, scenario_schema()))
    except UsageError as error:
        raise UsageError(f"the session makes no scenario file ({error}); {_ADVICE}") from None
    return text
