"""The type of a schema in a few words, such as `{id: string, tags: string[]}`."""

import json
from typing import Any

from dsh_spec.keywords import referenced_key
from dsh_spec.linking import name_of

MAX_DEPTH, MAX_MEMBERS = 3, 12


def outline(schema: Any, depth: int = 0) -> str:
    match schema:
        case {"$ref": _}:
            return name_of(referenced_key(schema))
        case {"const": value}:
            return json.dumps(value)
        case {"anyOf": branches} | {"oneOf": branches}:
            return " | ".join(outline(branch, depth) for branch in branches)
        case {"properties": members} if members and depth < MAX_DEPTH:
            shown = [f"{name}: {outline(members[name], depth + 1)}" for name in list(members)[:MAX_MEMBERS]]
            return f"{{{', '.join(shown)}{', ...' if len(members) > MAX_MEMBERS else ''}}}"
        case {"items": items}:
            inner = outline(items, depth)
            return f"({inner})[]" if " | " in inner and not inner.startswith("{") else f"{inner}[]"
        case {"type": str(kind)}:
            return kind
        case {"type": kinds}:
            return " | ".join(kinds)
    return "any"
