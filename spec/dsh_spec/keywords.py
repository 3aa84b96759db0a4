"""What this package needs to know about the structure of a JSON Schema."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"
DEFS = "#/$defs/"
OPTIONAL = "x-optional"
"""Marks the schema of an event that a server need not send."""

_ANNOTATIONS = frozenset(
    {"$schema", "$id", "$comment", "title", "description", "default", "examples", "invalidExamples"}
    | {"deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"}
)
# These apply their subschemas to the value itself; the others, to its members or items.
IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_HOLD_A_MAP = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})
_HOLD_A_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLD_ONE = frozenset(
    {"not", "if", "then", "else", "items", "contains", "additionalProperties", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_HOLD_DATA = frozenset(
    {"$ref", "type", "const", "enum", "required", "dependentRequired", "pattern", "format", "uniqueItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"}
)
KEYWORDS = _ANNOTATIONS | _HOLD_A_MAP | _HOLD_A_LIST | _HOLD_ONE | _HOLD_DATA


def subschemas(keyword: str, value: Any) -> list[Any]:
    """The schemas that a keyword holds. Data, such as a `const`, holds none."""
    if keyword in _HOLD_A_MAP:
        return list(value.values())
    if keyword in _HOLD_A_LIST:
        return list(value)
    return [value] if keyword in _HOLD_ONE else []


def map_subschemas(keyword: str, value: Any, change: Callable[[Any], Any]) -> Any:
    """A keyword's value with each schema in it changed."""
    if keyword in _HOLD_A_MAP:
        return {name: change(schema) for name, schema in value.items()}
    if keyword in _HOLD_A_LIST:
        return [change(schema) for schema in value]
    return change(value) if keyword in _HOLD_ONE else value


def rebuilt(schema: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which `change` was applied to every schema, innermost first."""
    if isinstance(schema, dict):
        schema = {
            keyword: map_subschemas(keyword, value, lambda child: rebuilt(child, change))
            for keyword, value in schema.items()
        }
    return change(schema)


def walk(schema: Any) -> Iterator[Schema]:
    """A schema and all that it holds, without following references."""
    if isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            for child in subschemas(keyword, value):
                yield from walk(child)


def constraints(schema: Schema | bool) -> Schema:
    """The keywords that bear on validity. A boolean schema has none."""
    if isinstance(schema, bool):
        return {}
    return {
        keyword: value
        for keyword, value in schema.items()
        if keyword not in _ANNOTATIONS and keyword != "$defs" and not keyword.startswith("x-")
    }


def referenced_key(schema: Schema) -> str:
    return str(schema["$ref"]).removeprefix(DEFS)


def dispatcher(cases: Mapping[str, Any]) -> Schema:
    """An open set: an object whose `type` picks one of these schemas, or is new and so valid."""
    branches = [{"if": _is_type(name), "then": schema} for name, schema in cases.items()]
    typed = {"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}}}
    return typed | ({"allOf": branches} if branches else {})


def dispatch_cases(schema: Schema) -> dict[str, Any]:
    """The inverse of `dispatcher`. Empty for any other schema."""
    try:
        cases = {case["if"]["properties"]["type"]["const"]: case["then"] for case in schema["allOf"]}
    except (KeyError, TypeError):
        return {}
    is_named = all(isinstance(name, str) for name in cases)
    return cases if is_named and constraints(schema) == dispatcher(cases) else {}


def _is_type(name: str) -> Schema:
    return {"required": ["type"], "properties": {"type": {"const": name}}}
