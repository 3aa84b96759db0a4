"""Compares the keywords that limit a value by itself: its types, its allowed values and its bounds."""

import json
import math

from dsh_spec.diff.difference import VERBS, Difference, Differences, Place, effect_of
from dsh_spec.keywords import Schema

_TYPES = ("array", "boolean", "null", "number", "object", "string")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LIMITS = ("type", "const", "enum", *_FLOORS, *_CEILINGS)


def limit_differences(old: Schema, new: Schema, place: Place) -> Differences:
    yield from _choices("type", _types(old), _types(new), place)
    yield from _choices("value", _values(old), _values(new), place)
    for keyword in (*_FLOORS, *_CEILINGS):
        # With its sign turned, a ceiling is a floor.
        sign = 1 if keyword in _FLOORS else -1
        before, after = (sign * side[keyword] if keyword in side else -math.inf for side in (old, new))
        if effect := effect_of(narrowed=after > before, widened=after < before):
            detail = f"{keyword} was {old.get(keyword, 'unset')}, now {new.get(keyword, 'unset')}"
            yield Difference(place, f"{keyword}-{VERBS[effect]}", detail, effect)


def _choices(what: str, old: set[str] | None, new: set[str] | None, place: Place) -> Differences:
    """None stands for any."""
    if effect := effect_of(narrowed=not _covers(new, old), widened=not _covers(old, new)):
        detail = f"{what} was {_listed(old)}, now {_listed(new)}"
        yield Difference(place, f"{what}-{VERBS[effect]}", detail, effect)


def _covers(outer: set[str] | None, inner: set[str] | None) -> bool:
    return outer is None or (inner is not None and inner <= outer)


def _types(schema: Schema) -> set[str] | None:
    types = schema.get("type", _TYPES)
    names = {types} if isinstance(types, str) else set(types)
    if names.issuperset(_TYPES):
        return None
    return names | {"integer"} if "number" in names else names


def _values(schema: Schema) -> set[str] | None:
    """As JSON text, since Python takes true for 1."""
    lists = [[schema["const"]]] if "const" in schema else []
    lists += [schema["enum"]] if "enum" in schema else []
    sets = [{json.dumps(value, sort_keys=True) for value in values} for values in lists]
    return set.intersection(*sets) if sets else None


def _listed(choices: set[str] | None) -> str:
    if choices is None:
        return "any"
    return " or ".join(sorted(choices - {"integer"} if "number" in choices else choices)) or "none"
