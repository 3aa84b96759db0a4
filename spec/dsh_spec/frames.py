"""Joins the schemas of a notification's parts into one, so that a frame takes a single call to check."""

from collections.abc import Collection, Mapping
from typing import Any

from dsh_spec.keywords import DEFS, Schema, rebuilt, referenced_key

EVENT_METHOD = "session.event"


def frame_schema(method: str, parts: Mapping[str, Schema], other_events: Collection[str]) -> Schema:
    """`parts` holds the self-contained `envelope` and, where the spec has them, `params` and `event`.

    A frame of another method, or with one of `other_events`, fails: it was not checked as what it is.
    """
    defs = {
        f"{part}-{key}": _prefixed(definition, part)
        for part, schema in parts.items()
        for key, definition in schema.get("$defs", {}).items()
    }
    bodies = {part: _prefixed(schema, part) for part, schema in parts.items()}
    frame: Schema = {"properties": {"method": {"const": method}}, "allOf": [bodies["envelope"]]}
    if "params" in bodies:
        frame["required"] = ["params"]
        params = frame["properties"]["params"] = {"allOf": [bodies["params"]]}
        if method == EVENT_METHOD:
            not_core = {"properties": {"type": {"not": {"enum": sorted(other_events)}}}}
            params["allOf"].append({"properties": {"event": bodies.get("event", not_core)}})
    return frame | {"$defs": defs}


def declaring(schema: Schema, names: Collection[str], path: tuple[str, ...] = ()) -> Schema:
    """The schema with further members declared, unconstrained, on the object at `path`."""
    members = schema.get("properties")
    if members is None or (path and not isinstance(members.get(path[0]), dict)):
        return schema
    if path:
        return schema | {"properties": members | {path[0]: declaring(members[path[0]], names, path[1:])}}
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return schema  # Declaring a member would exempt it from these.
    return schema | {"properties": dict.fromkeys(names, True) | members}


def _prefixed(schema: Any, prefix: str) -> Any:
    """Two parts may define one key differently, so each gets keys of its own."""

    def renamed(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        reference = {"$ref": f"{DEFS}{prefix}-{referenced_key(node)}"} if "$ref" in node else {}
        return {key: value for key, value in node.items() if key not in ("$schema", "$defs")} | reference

    return rebuilt(schema, renamed)
