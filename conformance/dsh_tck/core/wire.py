"""Reads and writes frames, and picks members out of values that may have any shape."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

Json = Any
Frame = dict[str, Any]

MAX_LINE_BYTES = 16 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_scan: Callable[[str, int], tuple[Json, int]] = _decoder.scan_once  # type: ignore[attr-defined]


def parse(text: str) -> Json:
    """Strict JSON. Raises ValueError for anything else, and for nesting past Python's limit."""
    try:
        if text[-1:] == "}" and text[0] == "{":  # the usual frame needs no search for white space
            value, end = _scan(text, 0)
            if end == len(text):
                return value
        return _decoder.decode(text)
    except StopIteration as stop:
        raise json.JSONDecodeError("Expecting value", text, stop.value) from None
    except RecursionError:
        raise ValueError("nested deeper than a client's parser can follow") from None


def parse_or_none(line: bytes) -> Json:
    try:
        return parse(line.decode())
    except ValueError:
        return None


def encode(value: Json) -> bytes:
    """Compact UTF-8, as JavaScript writes it: only a lone surrogate is escaped."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def member(value: Json, *path: str) -> Json:
    for name in path:
        if type(value) is not dict:
            return None
        value = value.get(name)
    return value


def string(value: Json) -> str | None:
    return value if type(value) is str else None


def whole(value: Json) -> int | None:
    """JSON has one type of number, so 3.0 is 3."""
    if type(value) is int:
        return value
    return int(value) if type(value) is float and value.is_integer() else None


def objects(value: Json) -> list[Frame]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def texts_of(blocks: Json, kind: str = "text") -> list[str]:
    return [
        block["text"]
        for block in objects(blocks)
        if block.get("type") == kind and type(block.get("text")) is str
    ]


def joined(pieces: Iterable[str]) -> str:
    """Joins as JavaScript does, where two halves of a surrogate pair make one character."""
    text = "".join(pieces)
    return (
        text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    )


def well_formed(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def has_surrogate(texts: Iterable[str]) -> bool:
    return any(not text.isascii() and _SURROGATE.search(text) for text in texts)


def is_subsequence(wanted: Iterable[object], items: Iterable[object]) -> bool:
    remaining = iter(items)
    return all(item in remaining for item in wanted)


def clip(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text):,} characters)"


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[-limit:]}"


def show(value: Json, limit: int = 200) -> str:
    """A value as it would stand in a frame, cut to a length that fits a message."""
    try:
        return clip(json.dumps(value, ensure_ascii=False, default=str), limit)
    except RecursionError:
        return "a deeply nested value"


def contrast(expected: Json, actual: Json) -> tuple[str, str]:
    """Shows two values so that their first difference is in view, however long they are."""
    left, right = show(expected, MAX_LINE_BYTES), show(actual, MAX_LINE_BYTES)
    same = next((i for i, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    same = min(len(left), len(right)) if same is None else same
    if same < 120:
        return clip(left), clip(right)
    return "…" + clip(left[same - 40 :], 120), "…" + clip(right[same - 40 :], 120)
