"""What the two wire formats have in common."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from json.encoder import encode_basestring
from typing import Any, Protocol

from dsh_fake_llm.exchange import Exchange

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
HOLE = "\0hole"
FAILURE_TEXT = "scripted failure"


@dataclass(frozen=True)
class Stream:
    """A reply as server-sent events, in the parts that gates and faults come between."""

    opening: str
    deltas: list[str]
    """One item for each content delta, with any events that must precede it."""
    finish: str
    no_finish: str
    """What takes the place of `finish` when there is no finish reason."""
    terminator: str
    malformed: str
    error: str


class Format(Protocol):
    def stream(self, exchange: Exchange) -> Stream: ...

    def whole(self, exchange: Exchange, finished: bool) -> dict[str, Any]: ...

    def error(self, status: int, message: str) -> dict[str, Any]: ...


def fill(template: str, texts: Iterable[str]) -> list[str]:
    """The event once for each text, in place of `HOLE`: far cheaper than encoding each event."""
    before, _, after = template.rpartition(to_json(HOLE))
    return [f"{before}{text}{after}" for text in map(encode_basestring, texts)]


def model_name(exchange: Exchange) -> str:
    """Cut short, because each event repeats it."""
    return (exchange.request.model or "fake")[:200]


def error_type(status: int) -> str:
    named = {
        401: "authentication_error",
        403: "permission_error",
        404: "not_found_error",
        429: "rate_limit_error",
    }
    return named.get(status, "api_error" if status >= 500 else "invalid_request_error")
