"""JSON text, ids, times and messages: the values that every other module passes around."""

import json
import math
import time
import uuid
from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """Something that was asked for cannot be done. The text says why, to whoever asked."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


_decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)

# Escaping everything outside ASCII is what lets a lone surrogate travel.
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def decode(text: str) -> Any:
    """Parses strict JSON, and raises only ValueError."""
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def is_object(text: str) -> bool:
    try:
        return isinstance(decode(text), dict)
    except ValueError:
        return False


def well_formed(text: str) -> str:
    """For text that leaves JSON: joins surrogate pairs and replaces lone halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def new_id() -> str:
    return str(uuid.uuid4())


def now() -> int:
    return time.time_ns() // 1_000_000


def text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def text_of(blocks: list[Json], kind: str = "text", separator: str = "") -> str:
    return separator.join(block["text"] for block in blocks if block["type"] == kind)


def calls_of(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "tool-call"]


def new_message(role: str, content: list[Json], **source: str) -> Json:
    return {"id": new_id(), "role": role, "content": content, "source": source}
