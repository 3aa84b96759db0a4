"""Makes a schema self-contained.

A document refers to another as `#/$defs/block:text`, which stands for `block/text`. Linking copies what
is referred to into the document's `$defs`, unless the document defines that key itself. `any:block`
stands for a dispatcher over whichever `block/*` documents exist. No other form of reference is allowed,
so nothing is ever fetched.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dsh_spec.files import SpecError
from dsh_spec.keywords import DEFS, DIALECT, Schema, dispatcher, referenced_key, walk

OPEN_SETS = ("block", "chunk", "input", "packed")
_NOT_COPIED = ("$schema", "$id", "$defs", "examples", "invalidExamples")


class Linked(NamedTuple):
    schema: Schema
    origins: dict[str, str]
    """For each key of `$defs` that was copied in, the name of the document that it came from."""


def family(documents: Mapping[str, Schema], prefix: str) -> list[str]:
    """What follows `prefix/` in the names that start with it."""
    return sorted(name.removeprefix(f"{prefix}/") for name in documents if name.startswith(f"{prefix}/"))


def with_dispatchers(documents: Mapping[str, Schema]) -> dict[str, Schema]:
    dispatchers = {
        f"any/{prefix}": dispatcher(
            {kind: {"$ref": DEFS + key_of(f"{prefix}/{kind}")} for kind in family(documents, prefix)}
        )
        for prefix in OPEN_SETS
    }
    return {**documents, **dispatchers}


def key_of(name: str) -> str:
    """A slash would have to be escaped in a JSON pointer."""
    return name.replace("/", ":")


def name_of(key: str) -> str:
    return key.replace(":", "/")


def link(name: str, documents: Mapping[str, Schema]) -> Linked:
    root = {keyword: value for keyword, value in documents[name].items() if keyword not in ("$defs", "$id")}
    known = {key: (name, definition) for key, definition in documents[name].get("$defs", {}).items()}
    used: dict[str, Any] = {}
    pending = [(name, root)]
    for owner, schema in pending:
        for key in (referenced_key(node) for node in walk(schema) if "$ref" in node):
            if key in used:
                continue
            if key not in known:
                _adopt(key, owner, documents, known)
            used[key] = known[key][1]
            pending.append(known[key])
    schema = {"$schema": DIALECT} | root | ({"$defs": dict(sorted(used.items()))} if used else {})
    own = documents[name].get("$defs", {})
    return Linked(schema, {key: known[key][0] for key in used if key not in own})


def _adopt(key: str, owner: str, documents: Mapping[str, Schema], known: dict[str, tuple[str, Any]]) -> None:
    """Adds the document that `key` stands for, with the definitions that it brings along."""
    name = name_of(key)
    if name not in documents:
        raise SpecError(
            f"{owner}.json refers to {DEFS}{key}, but has no such key and there is no {name}.json"
        )
    body = {keyword: value for keyword, value in documents[name].items() if keyword not in _NOT_COPIED}
    known[key] = (name, body)
    for local_key, definition in documents[name].get("$defs", {}).items():
        other, existing = known.setdefault(local_key, (name, definition))
        if existing != definition and local_key != key:
            raise SpecError(
                f"{name}.json and {other}.json define {local_key} differently; keep one of the two"
            )
