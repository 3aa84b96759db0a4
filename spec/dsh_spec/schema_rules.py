"""What a hand-edited schema must satisfy, so that a mistake shows on loading and not in a verdict."""

import difflib
import graphlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dsh_spec.files import SpecError
from dsh_spec.keywords import DIALECT, IN_PLACE, KEYWORDS, Schema, referenced_key, subschemas, walk
from dsh_spec.linking import name_of
from dsh_spec.validation import fast_check

_REFERENCE = re.compile(r"#/\$defs/[\w$@+.:-]+", re.ASCII)
# Each would change what a reference means once the schema is copied into another.
_ONLY_AT_THE_TOP = ("$id", "$schema", "$defs")


def check_document(document: Schema, path: Path) -> None:
    import jsonschema_rs

    if document.get("$schema", DIALECT) not in (DIALECT, f"{DIALECT}#"):
        raise SpecError(f"{path}: '$schema' must be {DIALECT}")
    try:
        jsonschema_rs.meta.validate(document)
    except jsonschema_rs.ValidationError as error:
        where = "/".join(map(str, error.instance_path))
        raise SpecError(f"{path}: not a valid schema at /{where}: {error.message}") from error
    except ValueError as error:
        raise SpecError(f"{path}: not a valid schema: {error}") from error
    for node in walk(document):
        if fault := _fault(node, is_top=node is document):
            raise SpecError(f"{path}: {fault}")


def _fault(node: Schema, is_top: bool) -> str | None:
    if "$ref" in node and not _REFERENCE.fullmatch(node["$ref"]):
        return f"cannot follow '$ref': {node['$ref']!r}; refer to block/text, say, as '#/$defs/block:text'"
    # JSON Schema ignores what it does not know, so a misspelt edit would change nothing.
    for keyword in node:
        if keyword not in KEYWORDS and not keyword.startswith("x-"):
            similar = difflib.get_close_matches(keyword, sorted(KEYWORDS), n=1, cutoff=0.75)
            advice = (
                f"did you mean {similar[0]!r}?" if similar else "members go in 'properties', notes in 'x-...'"
            )
            return f"unsupported keyword {keyword!r}; {advice}"
    for keyword in _ONLY_AT_THE_TOP:
        if keyword in node and not is_top:
            return f"{keyword!r} belongs at the top of the file"
    for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
        if not _compiles(pattern):
            return f"{pattern!r} is not a regular expression that both Python and ECMAScript accept"
    return None


def _compiles(pattern: str) -> bool:
    import jsonschema_rs

    try:
        return bool(re.compile(pattern) and jsonschema_rs.Draft202012Validator({"pattern": pattern}))
    except (re.error, ValueError):
        return False


def check_linked(schema: Schema, path: Path) -> None:
    """Refuses references that go round without descending into the value, and what will not compile."""
    graph = {key: list(_applied_in_place(definition)) for key, definition in schema.get("$defs", {}).items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        loop = " -> ".join(map(name_of, reversed(error.args[1])))
        raise SpecError(f"{path}: '$ref' goes round in a loop: {loop}") from error
    try:
        fast_check(schema)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"{path}: cannot be compiled: {error}") from error


def _applied_in_place(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if "$ref" in schema:
            yield referenced_key(schema)
        for keyword in schema.keys() & IN_PLACE:
            for child in subschemas(keyword, schema[keyword]):
                yield from _applied_in_place(child)
