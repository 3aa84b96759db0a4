import re
from pathlib import Path

import pytest

import dsh_spec
from dsh_spec.requirements import read_catalogue
from dsh_spec.tables import with_tables

README = Path(__file__).parents[2] / "spec" / "README.md"
ENTRY = """
[[requirement]]
id = "turn.closed"
level = "MUST"
impact = "hang"
statement = '''A turn ends,
well | badly.'''
why = "Clients wait."
right = "turn/end"
wrong = "silence"
"""


@pytest.fixture
def read(tmp_path):
    def read(entries):
        (tmp_path / "03-turn-order.toml").write_text(f'title = "Turns"\nparty = "server"\n{entries}')
        return read_catalogue(tmp_path, dsh_spec.revisions())

    return read


def test_an_entry_gets_its_area_and_revisions(read):
    (entry,) = read(ENTRY + 'since = "0.1.2"\nuntil = "0.1.5"\nneeds = "shell"').values()
    assert (entry.area, entry.area_title, entry.needs) == ("turn-order", "Turns", "shell")
    assert entry.revisions == ("0.1.2", "0.1.5")


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (ENTRY + ENTRY, "turn.closed: this id is already taken"),
        (ENTRY.replace("MUST", "MAY"), "'level' is 'MAY', not one of MUST, SHOULD"),
        (ENTRY.replace("why", "reason"), "unknown key 'reason'"),
        (ENTRY.replace('id = "turn.closed"', ""), "requirement 1: 'id' is missing"),
        (ENTRY + 'since = "0.1.1"', "'since' is '0.1.1', not one of"),
        (ENTRY + 'since = "0.1.5"\nuntil = "0.1.2"', "'since' is later than 'until'"),
        (ENTRY + "needs = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, entries, cause):
    with pytest.raises(dsh_spec.SpecError, match=rf"03-turn-order\.toml.*{re.escape(cause)}"):
        read(entries)


def test_a_revision_has_just_its_own_requirements(spec):
    assert ("message.streams-live" in spec.requirements) == (spec.traits["streaming"] == "chunk-events")
    assert ("wait.unknown" in spec.requirements) == (spec.traits["session-control"] == "present")


def test_every_requirement_has_a_plain_id_a_reason_and_two_traces():
    for entry in dsh_spec.catalogue().values():
        assert re.fullmatch(r"[a-z]+\.[a-z0-9-]+", entry.id)
        assert entry.statement and entry.why and entry.right and entry.wrong, entry.id
        assert entry.right != entry.wrong, entry.id


def test_the_tables_of_the_specification_are_current():
    text = README.read_text("utf-8")
    is_current = with_tables(text, dsh_spec.catalogue().values()) == text
    assert is_current, "run: python -m dsh_spec.tables spec/README.md"


def test_a_table_replaces_what_is_between_its_markers(read):
    page = "Intro\n<!-- requirements: turn-order -->\nstale\n<!-- end -->\nOutro"
    assert with_tables(page, read(ENTRY + 'since = "0.1.2"').values()).splitlines()[4:] == [
        r"| `turn.closed` | MUST, from 0.1.2 | A turn ends, well \| badly. | Clients wait. |",
        "<!-- end -->",
        "Outro",
    ]


def test_an_area_cannot_be_left_out_of_the_page(read):
    with pytest.raises(dsh_spec.SpecError, match="requirements: turn-order"):
        with_tables("Intro", read(ENTRY).values())
