"""The Messages API wire format. Its blocks never overlap, so tool calls are not interleaved."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.script import Usage
from dsh_fake_llm.wire import FAILURE_TEXT, HOLE, Stream, error_type, fill, model_name, to_json

SIGNATURE = "ZmFrZQ=="
_NO_USAGE = Usage(0, 0)  # this API always reports usage
_REDACTED = {"type": "redacted_thinking", "data": "aGlkZGVu"}
_CITATION = {
    "type": "citations_delta",
    "citation": {
        "type": "char_location",
        "cited_text": "A source.",
        "document_index": 0,
        "start_char_index": 0,
        "end_char_index": 9,
    },
}


class _Block(NamedTuple):
    start: dict[str, Any]
    delta: dict[str, Any]
    pieces: Sequence[str]


def stream(exchange: Exchange) -> Stream:
    spelling, usage = exchange.reply.spelling, exchange.reply.usage or _NO_USAGE
    early, late = replace(usage, output_tokens=0), {"output_tokens": usage.output_tokens}
    if "running-usage" in spelling:
        early, late = replace(usage, output_tokens=min(1, usage.output_tokens)), _counts(usage)
    if "late-usage" in spelling:
        early, late = _NO_USAGE, _counts(usage)
    opening = _event("message_start", message=_message(exchange, [], None, early))
    if "empty-events" in spelling:
        opening += _event("ping") + _event("later_addition", detail={})
    first_index = 0
    if "unknown-blocks" in spelling:
        opening += _event("content_block_start", index=0, content_block=_REDACTED)
        opening, first_index = opening + _event("content_block_stop", index=0), 1
    deltas: list[str] = []
    closing = ""
    for index, block in enumerate(_blocks(exchange), first_index):
        first, *later = _block_events(index, block, spelling)
        deltas += [closing + first, *later]
        closing = _block_end(index, block, spelling)
    stop = {"stop_reason": _stop_reason(exchange), "stop_sequence": None}
    return Stream(
        opening=opening,
        deltas=deltas,
        finish=closing + _event("message_delta", delta=stop, usage=late),
        no_finish=closing,
        terminator=_TERMINATOR,
        malformed='event: content_block_delta\ndata: {"type":"content_block_delta","delta":\n\n',
        error=_STREAM_ERROR,
    )


def _block_events(index: int, block: _Block, spelling: Sequence[str]) -> list[str]:
    """One item for each piece. The first also starts the block."""
    if "packed" in spelling and block.start["type"] != "tool_use":
        return [_event("content_block_start", index=index, content_block=_whole_block(block))]
    start = _event("content_block_start", index=index, content_block=block.start)
    template = _event("content_block_delta", index=index, delta=block.delta)
    if "call-head-first" in spelling and block.start["type"] == "tool_use":
        start += fill(template, [""])[0]
    first, *later = fill(template, block.pieces)
    return [start + first, *later]


def _block_end(index: int, block: _Block, spelling: Sequence[str]) -> str:
    last_delta: dict[str, Any] | None = None
    if block.start["type"] == "thinking" and "packed" not in spelling:
        last_delta = {"type": "signature_delta", "signature": SIGNATURE}
    if block.start["type"] == "text" and "unknown-blocks" in spelling:
        last_delta = _CITATION
    before = _event("content_block_delta", index=index, delta=last_delta) if last_delta else ""
    return before + _event("content_block_stop", index=index)


def whole(exchange: Exchange, finished: bool) -> dict[str, Any]:
    content = [_whole_block(block) for block in _blocks(exchange)]
    stop_reason = _stop_reason(exchange) if finished else None
    return _message(exchange, content, stop_reason, exchange.reply.usage or _NO_USAGE)


def error(status: int, message: str) -> dict[str, Any]:
    return {"type": "error", "error": {"type": error_type(status), "message": message}}


def _event(kind: str, **members: object) -> str:
    return f"event: {kind}\ndata: {to_json({'type': kind, **members})}\n\n"


def _blocks(exchange: Exchange) -> Iterator[_Block]:
    reply = exchange.reply
    if any(reply.reasoning_deltas):
        start = {"type": "thinking", "thinking": "", "signature": ""}
        yield _Block(start, {"type": "thinking_delta", "thinking": HOLE}, reply.reasoning_deltas)
    texts = [[text] for text in reply.text_deltas] if "many-blocks" in reply.spelling else [reply.text_deltas]
    text_blocks = [
        _Block({"type": "text", "text": ""}, {"type": "text_delta", "text": HOLE}, pieces)
        for pieces in texts
        if any(pieces)  # an empty block would count as content
    ]
    call_blocks = [
        _Block(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": {}},
            {"type": "input_json_delta", "partial_json": HOLE},
            call.argument_pieces,
        )
        for call in exchange.calls
    ]
    yield from (
        call_blocks + text_blocks if "text-after-calls" in reply.spelling else text_blocks + call_blocks
    )


def _whole_block(block: _Block) -> dict[str, Any]:
    text = "".join(block.pieces)
    if block.start["type"] == "text":
        return {**block.start, "text": text}
    if block.start["type"] == "thinking":
        return {**block.start, "thinking": text, "signature": SIGNATURE}
    try:
        return {**block.start, "input": json.loads(text)}
    except (ValueError, RecursionError):
        return {**block.start, "input": text}


def _message(
    exchange: Exchange, content: list[dict[str, Any]], stop_reason: str | None, usage: Usage
) -> dict[str, Any]:
    return {
        "id": "msg_fake",
        "type": "message",
        "role": "assistant",
        "model": model_name(exchange),
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": _counts(usage),
    }


def _counts(usage: Usage) -> dict[str, int]:
    counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return counts | {"cache_read_input_tokens": usage.cached_tokens} if usage.cached_tokens else counts


def _stop_reason(exchange: Exchange) -> str:
    reply = exchange.reply
    if reply.fault in ("content-filter", "out-of-resources"):
        return "refusal"
    if reply.length:
        return "max_tokens"
    if exchange.calls and "calls-with-stop" not in reply.spelling:
        return "tool_use"
    return "stop_sequence" if "stop-sequence" in reply.spelling else "end_turn"


_TERMINATOR = _event("message_stop")
_STREAM_ERROR = _event("error", error=error(500, FAILURE_TEXT)["error"])
