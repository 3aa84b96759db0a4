"""Writes the catalogue into the specification: `python -m dsh_spec.tables spec/README.md`.

An area's table goes between `<!-- requirements: AREA -->` and `<!-- end -->`.
"""

import argparse
import re
from collections.abc import Collection
from pathlib import Path

from dsh_spec import Requirement, SpecError, catalogue, revisions
from dsh_spec.writing import replacing

_SLOT = re.compile(r"(?P<start><!-- requirements: (?P<area>\S+) -->\n).*?(?P<end><!-- end -->)", re.DOTALL)
_HEADER = "| Id | Level | Requirement | Why |\n|---|---|---|---|\n"


def with_tables(text: str, requirements: Collection[Requirement]) -> str:
    """The text with each table brought up to date. Every area needs a place, and every place an area."""
    areas = {requirement.area for requirement in requirements}
    placed = {slot["area"] for slot in _SLOT.finditer(text)}
    if missing := sorted(areas - placed):
        raise SpecError(f"add the lines <!-- requirements: {missing[0]} --> and <!-- end -->")
    if unknown := sorted(placed - areas):
        raise SpecError(f"the catalogue has no area {unknown[0]}")

    def filled(slot: re.Match[str]) -> str:
        rows = (_row(requirement) for requirement in requirements if requirement.area == slot["area"])
        return slot["start"] + _HEADER + "".join(rows) + slot["end"]

    return _SLOT.sub(filled, text)


def _row(requirement: Requirement) -> str:
    first, last = requirement.revisions[0], requirement.revisions[-1]
    level = [requirement.level]
    if first != revisions()[0]:
        level.append(f"from {first}")
    if last != revisions()[-1]:
        level.append(f"up to {last}")
    if requirement.needs:
        level.append(f"needs {requirement.needs}")
    cells = (f"`{requirement.id}`", ", ".join(level), requirement.statement, requirement.why)
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dsh_spec.tables", description=__doc__)
    parser.add_argument("page", type=Path, help="the Markdown file to update in place")
    page: Path = parser.parse_args().page
    try:
        with replacing() as replacement:
            replacement.write(page, with_tables(page.read_text("utf-8"), catalogue().values()))
    except (OSError, UnicodeError, SpecError) as error:
        parser.error(f"cannot update {page}: {error}")


if __name__ == "__main__":
    main()
