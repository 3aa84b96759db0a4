"""Puts a schema's rejection of a user's file into words.

A schema may bring its own words in `errorMessage`: a table of them by keyword, or one text for the
keywords that have no wording here.
"""

import difflib
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from dsh_tck.config.document import Document, Where
from dsh_tck.core.wire import Json, show

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "null": "null",
}


class Rank(IntEnum):
    """Another version may differ in anything, and a misspelt key explains a missing one."""

    VERSION = auto()
    UNKNOWN_KEY = auto()
    VALUE = auto()
    MISSING_KEY = auto()


class Fault(NamedTuple):
    rank: Rank
    where: Where
    cause: str


def explain(error: "ValidationError", document: Document) -> Fault:
    where: Where = tuple(error.absolute_path)
    schema: Json = error.schema
    wanted: Json = error.validator_value
    value: Json = error.instance
    match error.validator:
        case "const" if where == ("version",):
            return Fault(Rank.VERSION, where, _other_version(value, wanted))
        case "additionalProperties":
            unknown = next(name for name in value if name not in schema.get("properties", ()))
            return Fault(Rank.UNKNOWN_KEY, (*where, unknown), _unknown_key(unknown, schema))
        case "required":
            missing = next(name for name in wanted if name not in value)
            cause = f"{_subject(where)} needs {missing}"
            if not where and missing == "version":
                cause = f"version is missing; this kit reads version {schema['properties'][missing]['const']}"
            return Fault(Rank.MISSING_KEY, (*where, missing), cause)
    return Fault(Rank.VALUE, where, _bad_value(error, _subject(where), document))


def _subject(where: Where) -> str:
    key = next((step for step in reversed(where) if isinstance(step, str)), "the file")
    key = _without_value(key)
    return f"an item of {key}" if where and isinstance(where[-1], int) else key


def _without_value(key: str) -> str:
    """A key that was typed as NAME=VALUE may hold a secret."""
    name, equals, _ = key.partition("=")
    return f"{name}=…" if equals else key


def _suggestion(word: str, known: Sequence[str]) -> str | None:
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f"did you mean {close[0]}?" if close else None


def _other_version(found: Json, wanted: int) -> str:
    if type(found) not in (int, float):
        return f"version must be the bare number {wanted}"
    cause = f"version {found} is not supported; this kit reads version {wanted}"
    return f"{cause}, so upgrade it" if found > wanted else cause


def _unknown_key(key: str, schema: Json) -> str:
    known = list(schema.get("properties", ()))
    hint = _suggestion(key, known)
    if hint is None:
        hint = f"known here: {', '.join(known)}"
        if ": " not in key and "string" in schema.get("type", ()):
            hint += '. Quote a text that holds ": "'
    return f"unknown key {show(_without_value(key))}; {hint}"


def _bad_value(error: "ValidationError", subject: str, document: Document) -> str:
    schema: Json = error.schema
    wanted: Json = error.validator_value
    value: Json = error.instance
    own_words = schema.get("errorMessage", {})
    if isinstance(own_words, dict) and error.validator in own_words:
        return f"{subject}: {own_words[error.validator]}"
    match error.validator:
        case "type":
            types = [wanted] if isinstance(wanted, str) else wanted
            return f"{subject} {_wrong_type(value, types, document)}"
        case "enum":
            return f"{subject} {_wrong_choice(value, [str(choice) for choice in wanted], document)}"
        case "minimum":
            return f"{subject} must be at least {wanted}"
        case "minItems" | "minLength" | "minProperties" if wanted == 1:
            return f"{subject} must not be empty"
    if isinstance(own_words, str):
        return f"{subject}: {own_words}"
    if document.may_hold_secrets:  # jsonschema's message quotes the value
        return f"{subject} breaks the rule {error.validator}: {show(wanted)}"
    return f"{subject}: {error.message[:200]}"


def _wrong_type(value: Json, types: list[str], document: Document) -> str:
    words = {**_TYPE_WORDS, "object": document.object_word}
    cause = f"must be {' or '.join(words[name] for name in types)}"
    if value is None:
        return f"{cause}, but is empty or null"
    if not document.may_hold_secrets:
        cause += f", not {show(value, 60)}"
    if "string" in types:
        cause += "; put it in quotes"
    return cause


def _wrong_choice(value: Json, choices: list[str], document: Document) -> str:
    cause = f"must be one of {', '.join(choices)}"
    if isinstance(value, str) or not document.may_hold_secrets:
        cause += f", not {show(value, 60)}"
    if isinstance(value, str) and (hint := _suggestion(value, choices)):
        cause += f"; {hint}"
    return cause
