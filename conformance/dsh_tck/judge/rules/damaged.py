"""Reads what can be read of a line that is not one JSON object."""

import json
import re
from typing import NamedTuple

from dsh_tck.core.wire import Frame, Json

MAX_TRIES = 16
_decoder = json.JSONDecoder()


class Remains(NamedTuple):
    frames: list[Frame]
    """The notifications and responses that stand whole among other text."""
    has_lost_a_frame: bool


def remains_of(text: str) -> Remains:
    """A request among other text is a server's log of what it read, and is left out."""
    frames, outside, position = [], "", 0
    for _ in range(MAX_TRIES):
        start = text.find("{", position)
        if start < 0:
            break
        try:
            value, end = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            outside, position = outside + text[position : start + 1], start + 1
            continue
        outside, position = outside + text[position:start], end
        if "jsonrpc" in value and not value.keys() >= {"id", "method"}:
            frames.append(value)
    return Remains(frames, '"jsonrpc"' in outside + text[position:])


def leniently_read(line: bytes) -> Json:
    """As a server may read a client's line: past a BOM, bad bytes and NaN. None if even that fails."""
    try:
        return json.loads(line.decode("utf-8-sig", errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def is_no_frame(start: bytes) -> bool:
    """Whether no frame can begin like this, so that no cut explains it."""
    return not re.match(rb'\s*(?:\{\s*(?:"|$)|$)', start)
