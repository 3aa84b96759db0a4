"""Reads the files that a spec is made of, with errors that name the file and the cause."""

import json
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

_KIND_NAMES = {str: "a string", int: "an integer", list: "a list", dict: "a table"}


class SpecError(Exception):
    """An unknown revision or schema, or a spec folder that cannot be read or written."""


def read_table(path: Path, syntax: str = "") -> dict[str, Any]:
    """The object in a file whose `syntax`, by default its suffix, is json or toml."""
    syntax = syntax or path.suffix[1:]
    parse: Callable[[str], object] = tomllib.loads if syntax == "toml" else _parse_json
    try:
        data = path.read_bytes()
        # Windows editors add a BOM, and PowerShell's `>` writes UTF-16.
        table = parse(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise SpecError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{path}: not valid {syntax.upper()}: {error}") from error
    if not isinstance(table, dict):
        raise SpecError(f"{path}: must hold an object")
    return table


def _parse_json(text: str) -> object:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A second `required` pasted into a schema would silently replace the first."""
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} appears twice in one object")
        table[key] = value
    return table


def schema_files(root: Path) -> Iterator[tuple[str, Path]]:
    """Each JSON file under `root`, named by its path. Hidden files are editors' litter."""
    for path in sorted(root.rglob("*.json")):
        if not path.name.startswith("."):
            yield path.relative_to(root).as_posix().removesuffix(".json"), path


def check_keys(where: str, table: object, required: Mapping[str, type], optional: Mapping[str, type]) -> None:
    """Refuses a table with a missing, unknown or wrongly typed key."""
    if not isinstance(table, dict):
        raise SpecError(f"{where}: must be a table")
    kinds = {**required, **optional}
    for key, value in table.items():
        if key not in kinds:
            raise SpecError(f"{where}: unknown key {key!r}; the keys are {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            raise SpecError(f"{where}: {key!r} must be {_KIND_NAMES[kinds[key]]}")
    for key in required:
        if key not in table:
            raise SpecError(f"{where}: {key!r} is missing")


def check_choice(where: str, key: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SpecError(f"{where}: {key!r} is {value!r}, not one of {', '.join(choices)}")
