"""Validates values, and says in plain words what is wrong with them.

jsonschema-rs is a hundred times faster than jsonschema but cannot read every value that JSON can carry,
so it only ever accepts. Whatever it rejects or raises on, jsonschema judges. Both are imported late.
"""

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from dsh_spec.files import SpecError
from dsh_spec.keywords import Schema, map_subschemas, rebuilt, referenced_key

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

Check = Callable[[object], bool]

MAX_VIOLATIONS = 20
MAX_TEXT = 80

_STRICTER_WITH_THEIR_PARTS = {"properties", "additionalProperties", "items", "allOf", "then", "else"}
_TYPE_NAMES = {"object": "an object", "array": "an array", "integer": "an integer", "null": "null"}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "minLength": "a string of {} or more characters",
    "maxLength": "a string of {} or fewer characters",
    "minItems": "an array of {} or more items",
    "maxItems": "an array of {} or fewer items",
    "pattern": "a string that matches {}",
}


@dataclass(frozen=True)
class Violation:
    """One place where a value departs from its schema."""

    path: tuple[str | int, ...]
    expected: str
    actual: str


def fast_check(schema: Schema) -> Check:
    """A check that says True only of a valid value, and never raises."""
    import jsonschema_rs

    bounded = _without_recursion(schema, schema.get("$defs", {}), frozenset())
    is_valid = jsonschema_rs.Draft202012Validator(bounded, retriever=_refuse_to_fetch).is_valid

    def check(value: object) -> bool:
        try:
            return is_valid(value)
        except Exception:
            return False

    return check


def _without_recursion(schema: Any, defs: Schema, entered: frozenset[str]) -> Any:
    """A stricter schema that refuses a definition nested in itself, such as a block in a block in a block.

    jsonschema-rs follows a recursive schema as deep as the value goes, until the process crashes.
    """
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for keyword in schema.keys() & _STRICTER_WITH_THEIR_PARTS:
        result[keyword] = map_subschemas(
            keyword, schema[keyword], lambda part: _without_recursion(part, defs, entered)
        )
    if result.pop("$ref", None) is None:
        return result
    key = referenced_key(schema)
    target = False if key in entered else _without_recursion(defs[key], defs, entered | {key})
    return result | {"allOf": [*result.get("allOf", ()), target]} if result else target


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise SpecError(f"a schema may not refer to {uri}")


class Judge:
    """Finds the violations of one self-contained schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._accepts = fast_check(schema)

    @functools.cached_property
    def _validator(self) -> "Validator":
        from jsonschema import Draft202012Validator

        # jsonschema leaves the member out of the path when a `false` schema refuses it.
        return Draft202012Validator(
            rebuilt(self._schema, lambda node: {"not": {}} if node is False else node)
        )

    def violations(self, value: Any) -> list[Violation]:
        if self._accepts(value):
            return []
        # One per place: a value of the wrong type often fails several keywords.
        found: dict[tuple[str | int, ...], Violation] = {}
        try:
            for error in self._validator.iter_errors(value):
                for violation in _explain(error):
                    found.setdefault(violation.path, violation)
                    if len(found) == MAX_VIOLATIONS:
                        return list(found.values())
        except Exception as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else _shorten(str(error))
            found.setdefault((), Violation((), "a value that can be checked", cause))
        return list(found.values())


def _explain(error: "ValidationError") -> Iterator[Violation]:
    path = tuple(error.absolute_path)
    schema: Any = error.schema
    instance: Any = error.instance
    if error.validator == "required":
        for name in schema["required"]:
            if name not in instance:
                yield Violation((*path, name), _describe(schema.get("properties", {}).get(name)), "missing")
    else:
        yield Violation(path, _shorten(_expectation(error.validator, schema)), _show(instance))


def _expectation(keyword: Any, schema: Any) -> str:
    if keyword == "not" and schema["not"] in ({}, True):
        return "absent"
    if keyword in ("type", "const", "enum"):
        return _describe({keyword: schema[keyword]})
    if keyword in ("minLength", "minItems") and schema[keyword] == 1:
        return "a non-empty string" if keyword == "minLength" else "a non-empty array"
    if keyword in _BOUNDS:
        bound = _BOUNDS[keyword].format(schema[keyword])
        return f"{schema['title']} ({bound})" if "title" in schema else bound
    return f"a value that satisfies {keyword}: {json.dumps(schema[keyword])}"


def _describe(schema: Any) -> str:
    match schema:
        case {"const": value}:
            return _show(value)
        case {"enum": values}:
            return _shorten(" or ".join(map(_show, values))) or "absent"
        case {"type": types}:
            names = [types] if isinstance(types, str) else types
            return " or ".join(_TYPE_NAMES.get(name, f"a {name}") for name in names)
    return "present"


def _show(value: object) -> str:
    """Short and ASCII, so it is safe to print whatever a server sent."""
    if isinstance(value, dict | list) and value:
        return "an object" if isinstance(value, dict) else "an array"
    return _shorten(json.dumps(value[:MAX_TEXT] if isinstance(value, str) else value))


def _shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."
