"""Requirements, and the files of the catalogue that list them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsh_spec.files import SpecError, check_choice, check_keys, read_table

LEVELS = ("MUST", "SHOULD")
PARTIES = ("server", "headless", "client")
IMPACTS = ("hang", "wrong", "other")
TEXT_KEYS = ("id", "level", "impact", "statement", "why", "right", "wrong")


@dataclass(frozen=True)
class Requirement:
    """One obligation of one party."""

    id: str
    level: str
    impact: str
    """What a violation does to a client: hangs it, gives it a wrong answer, or something else."""
    area: str
    area_title: str
    statement: str
    why: str
    right: str
    wrong: str
    revisions: tuple[str, ...]
    needs: str | None
    """The capability without which a server is exempt."""
    party: str = "server"
    """Who has to meet it: a server, a headless runner or a client."""


def read_catalogue(folder: Path, revisions: tuple[str, ...]) -> dict[str, Requirement]:
    """Every requirement in the folder's `NN-<area>.toml` files, in the order written."""
    return by_id(entry for path in sorted(folder.glob("*.toml")) for entry in _read_area(path, revisions))


def by_id(entries: Iterable[tuple[str, Requirement]]) -> dict[str, Requirement]:
    """Checks and indexes requirements, each given with the place where it is written."""
    index: dict[str, Requirement] = {}
    for where, requirement in entries:
        check_choice(where, "level", requirement.level, LEVELS)
        check_choice(where, "impact", requirement.impact, IMPACTS)
        check_choice(where, "party", requirement.party, PARTIES)
        if requirement.id in index:
            raise SpecError(f"{where}: this id is already taken")
        index[requirement.id] = requirement
    return index


def place(path: Path, number: int, entry: Any) -> str:
    """How an error names an entry, which may be too broken to have an id."""
    return f"{path}: requirement {entry.get('id', number) if isinstance(entry, dict) else number}"


def _read_area(path: Path, revisions: tuple[str, ...]) -> Iterator[tuple[str, Requirement]]:
    table = read_table(path)
    check_keys(str(path), table, {"title": str, "party": str, "requirement": list}, {})
    for number, entry in enumerate(table["requirement"], 1):
        where = place(path, number, entry)
        check_keys(where, entry, dict.fromkeys(TEXT_KEYS, str), {"since": str, "until": str, "needs": str})
        requirement = Requirement(
            **{key: entry[key].strip() for key in TEXT_KEYS},
            area=path.stem.split("-", 1)[-1],
            area_title=table["title"],
            revisions=_span(where, entry, revisions),
            needs=entry.get("needs"),
            party=table["party"],
        )
        yield where, requirement


def _span(where: str, entry: dict[str, str], revisions: tuple[str, ...]) -> tuple[str, ...]:
    since, until = entry.get("since", revisions[0]), entry.get("until", revisions[-1])
    check_choice(where, "since", since, revisions)
    check_choice(where, "until", until, revisions)
    if span := revisions[revisions.index(since) : revisions.index(until) + 1]:
        return span
    raise SpecError(f"{where}: 'since' is later than 'until'")
