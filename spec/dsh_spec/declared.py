"""Finds what a value holds beyond what its schema declares.

A schema with `properties` declares those members and no others. An object is opaque if its schema has no
`properties`, or speaks for further members with `additionalProperties` or the like. `closed` restates
this as a schema, for speed: what it accepts is valid and has nothing undeclared.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from dsh_spec.keywords import (
    DEFS,
    Schema,
    constraints,
    dispatch_cases,
    map_subschemas,
    referenced_key,
    subschemas,
)

MAX_UNDECLARED = 100
_MAX_NAME = 60
MAX_DEPTH = 50
_COVER_FURTHER_MEMBERS = frozenset({"additionalProperties", "patternProperties", "unevaluatedProperties"})
_BRANCHES = ("anyOf", "oneOf", "then", "else")
_CLOSED = "closed-"


class Undeclared(NamedTuple):
    """A member, or a value whose type is new in an open set."""

    path: str
    """Dotted; for a type, `PATH.type=NAME`."""
    name: str
    value: object
    table: Schema | None = None
    """For a member, the `properties` that would declare it."""
    open_set: str = ""
    """For a type, such as `block`."""


def parts(schema: Schema, value: object, exempt: Collection[str] = ()) -> Iterator[Undeclared]:
    """`exempt` names top-level members that another schema declares."""
    return (
        part for part in _search([schema], value, "", schema.get("$defs", {}), 0) if part.path not in exempt
    )


def paths_of(found: Iterable[Undeclared]) -> set[str]:
    paths: set[str] = set()
    for part in found:
        paths.add(part.path)
        if len(paths) == MAX_UNDECLARED:
            break
    return paths


def _search(schemas: list[Any], value: object, path: str, defs: Schema, depth: int) -> Iterator[Undeclared]:
    if not schemas or not isinstance(value, dict | list) or depth > MAX_DEPTH:
        return
    nodes = [node for schema in schemas for node in _always_applied(schema, value, defs)]
    if isinstance(value, list):
        items = [node["items"] for node in nodes if "items" in node and "prefixItems" not in node]
        for item in value:
            yield from _search(items, item, f"{path}[]", defs, depth + 1)
        return
    prefix = f"{path}." if path else ""
    if cases := next(filter(None, map(dispatch_cases, nodes)), None):  # No case matched.
        if isinstance(kind := value.get("type"), str):
            keys = (referenced_key(case) for case in cases.values() if "$ref" in constraints(case))
            open_set = next(keys, "").partition(":")[0]
            yield Undeclared(f"{prefix}type={kind[:_MAX_NAME]}", kind, value, open_set=open_set)
        return
    tables = [node["properties"] for node in nodes if "properties" in node]
    if not tables or any(_is_for_another_type(table, value) for table in tables):
        return
    is_open = any(_COVER_FURTHER_MEMBERS & node.keys() for node in nodes)
    for name, member in value.items():
        if member_schemas := [table[name] for table in tables if name in table]:
            yield from _search(member_schemas, member, prefix + name, defs, depth + 1)
        elif not is_open and name not in _declared_in_branches(nodes, value, defs):
            yield Undeclared(prefix + name[:_MAX_NAME], name, member, tables[0])


def _is_for_another_type(table: Schema, value: dict[str, Any]) -> bool:
    """The value is then invalid, and its members say nothing about this schema."""
    demanded = constraints(table.get("type", True)).get("const")
    return demanded is not None and isinstance(value.get("type"), str) and value["type"] != demanded


def _always_applied(schema: Any, value: object, defs: Schema) -> Iterator[Schema]:
    """The schema and those that it applies to the same value. A dispatcher gives way to its case."""
    if not isinstance(schema, dict):
        return
    cases = dispatch_cases(schema)
    kind = value.get("type") if isinstance(value, dict) else None
    if isinstance(kind, str) and kind in cases:
        yield from _always_applied(cases[kind], value, defs)
        return
    yield schema
    if "$ref" in schema:
        yield from _always_applied(defs[referenced_key(schema)], value, defs)
    for part in schema.get("allOf", ()):
        yield from _always_applied(part, value, defs)


def _declared_in_branches(nodes: list[Schema], value: object, defs: Schema) -> set[str]:
    branches = [
        applied
        for node in nodes
        for keyword in _BRANCHES
        if keyword in node
        for branch in subschemas(keyword, node[keyword])
        for applied in _always_applied(branch, value, defs)
    ]
    names = {name for branch in branches for name in branch.get("properties", ())}
    return names | _declared_in_branches(branches, value, defs) if branches else names


def closed(schema: Schema) -> Schema:
    """A stricter schema that refuses undeclared members and types.

    Each `properties` is closed by itself, so a member that is declared in one part of an `allOf` only is
    refused too: that costs a caller time, never a wrong answer.
    """
    defs = schema.get("$defs", {})
    # The open definitions stay: under `not` or `if`, a stricter schema would let more through.
    return {**_close(schema), "$defs": defs | {_CLOSED + key: _close(defs[key]) for key in defs}}


def _close(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    if cases := dispatch_cases(schema):
        branches = [{**branch, "then": _close(branch["then"])} for branch in schema["allOf"]]
        return {**schema, "properties": {"type": {"enum": list(cases)}}, "allOf": branches}
    result = dict(schema)
    for keyword in schema.keys() & {"properties", "items", "allOf"}:
        result[keyword] = map_subschemas(keyword, schema[keyword], _close)
    if "$ref" in schema:
        result["$ref"] = DEFS + _CLOSED + referenced_key(schema)
    if "properties" in schema and not _COVER_FURTHER_MEMBERS & schema.keys():
        result["additionalProperties"] = False
    return result


def member_names(schema: Schema, path: tuple[str, ...] = ()) -> list[str]:
    """The members that a self-contained schema always declares for the object at `path`."""
    defs = schema.get("$defs", {})
    schemas, table = [schema], dict[str, list[Any]]()
    for step in (*path, ""):
        table = {}
        for node in (node for part in schemas for node in _always_applied(part, None, defs)):
            for name, member in node.get("properties", {}).items():
                table.setdefault(name, []).append(member)
        schemas = table.get(step, [])
    return list(table)
