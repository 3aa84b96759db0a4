"""Turns an exchange into the bytes of its response, with its fault applied. No I/O."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from dsh_fake_llm import chat_api, messages_api
from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.script import Reply, Status
from dsh_fake_llm.spellings import with_sse_syntax
from dsh_fake_llm.wire import FAILURE_TEXT, Format, Stream, to_json

REASONS = {status.value: status.phrase for status in HTTPStatus}
_FORMATS: dict[str, Format] = {"chat": chat_api, "messages": messages_api}
_JSON = {"content-type": "application/json"}
_HTML = {"content-type": "text/html"}
_EVENT_STREAM = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"}
_COMMENT = ": keep-alive\n\n"
_DELTAS_PER_WRITE = 512


@dataclass(frozen=True)
class Response:
    """Each write is a list of HTTP chunks."""

    status: int
    headers: Mapping[str, str]
    writes: Iterable[list[bytes]]
    writes_before_gate: Iterable[list[bytes]] | None = None
    """None: a gate holds the status line too."""


def render(exchange: Exchange) -> Response:
    request, reply = exchange.request, exchange.reply
    wire = _FORMATS[request.api]
    if isinstance(status := reply.fault, Status):
        message = status.message or REASONS.get(status.code, "Error")
        if status.echo_key:
            message += f" (API key: {request.key}; header: Bearer {request.key})"
        headers = {name.lower(): str(value) for name, value in status.headers.items()}
        if status.is_html:
            page = f"<html><body><h1>{html.escape(message)}</h1></body></html>\n"
            return Response(status.code, _HTML | headers, _writes([page], reply))
        body = to_json(wire.error(status.code, message))
        return Response(status.code, _JSON | headers, _writes([body], reply))
    if not request.stream or (request.api == "chat" and "not-streamed" in reply.spelling):
        return Response(200, _JSON, _writes([_plain_body(wire, exchange)], reply))
    stream = wire.stream(exchange)
    events = [stream.opening, *stream.deltas, _ending(stream, reply)]
    if reply.comments:
        events = [_COMMENT + event for event in events]
    if reply.spelling:
        events = with_sse_syntax(events, reply.spelling)
    if reply.crlf:
        events = [event.replace("\n", "\r\n") for event in events]
    if reply.hold is None or reply.hold_after is None:
        return Response(200, _EVENT_STREAM, _writes(events, reply))
    gate = 1 + min(reply.hold_after, len(stream.deltas))
    return Response(200, _EVENT_STREAM, _writes(events[gate:], reply), _writes(events[:gate], reply))


def json_response(body: object) -> Response:
    return Response(200, _JSON, _writes([to_json(body)], Reply()))


def _ending(stream: Stream, reply: Reply) -> str:
    match reply.fault:
        case "reset" | "truncate":
            return ""
        case "malformed":
            return stream.malformed + stream.finish + stream.terminator
        case "error-event":
            return stream.error + stream.terminator
        case "no-finish-reason":
            return stream.no_finish + stream.terminator
        case _:
            return stream.finish + stream.terminator


def _plain_body(wire: Format, exchange: Exchange) -> str:
    fault = exchange.reply.fault
    if fault == "error-event":
        return to_json(wire.error(500, FAILURE_TEXT))
    body = to_json(wire.whole(exchange, finished=fault != "no-finish-reason"))
    return body[:-1] if fault in ("reset", "truncate", "malformed") else body


def _writes(events: list[str], reply: Reply) -> Iterator[list[bytes]]:
    for start in range(0, len(events), _DELTAS_PER_WRITE):
        # A lone surrogate has no UTF-8 form, and Python's escape for it is JSON's too.
        data = "".join(events[start : start + _DELTAS_PER_WRITE]).encode(errors="backslashreplace")
        chunks = _each_event(data, reply.crlf) if reply.chunk_per_event else [data]
        if size := reply.split:
            yield from ([chunk[at : at + size]] for chunk in chunks for at in range(0, len(chunk), size))
        elif data:
            yield chunks


def _each_event(data: bytes, crlf: bool) -> list[bytes]:
    blank_line = b"\r\n\r\n" if crlf else b"\n\n"
    *events, rest = data.split(blank_line)
    return [event + blank_line for event in events] + ([rest] if rest else [])
