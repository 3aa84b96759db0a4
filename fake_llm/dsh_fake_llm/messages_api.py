"""The Messages API wire format. Its blocks never overlap, so tool calls are not interleaved."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.script import Usage
from dsh_fake_llm.wire import FAILURE_TEXT, HOLE, Stream, error_type, fill, model_name, to_json

_SIGNATURE = "ZmFrZQ=="
_NO_USAGE = Usage(0, 0)  # this API always reports usage


class _Block(NamedTuple):
    start: dict[str, Any]
    delta: dict[str, Any]
    pieces: Sequence[str]


def stream(exchange: Exchange) -> Stream:
    deltas: list[str] = []
    closing = ""
    for index, block in enumerate(_blocks(exchange)):
        first, *later = fill(_event("content_block_delta", index=index, delta=block.delta), block.pieces)
        start = _event("content_block_start", index=index, content_block=block.start)
        deltas += [closing + start + first, *later]
        closing = _event("content_block_stop", index=index)
        if block.start["type"] == "thinking":
            signature = {"type": "signature_delta", "signature": _SIGNATURE}
            closing = _event("content_block_delta", index=index, delta=signature) + closing
    usage = exchange.reply.usage or _NO_USAGE
    stop = {"stop_reason": _stop_reason(exchange), "stop_sequence": None}
    return Stream(
        opening=_event("message_start", message=_message(exchange, [], None, Usage(usage.input_tokens, 0))),
        deltas=deltas,
        finish=closing + _event("message_delta", delta=stop, usage={"output_tokens": usage.output_tokens}),
        no_finish=closing,
        terminator=_TERMINATOR,
        malformed='event: content_block_delta\ndata: {"type":"content_block_delta","delta":\n\n',
        error=_STREAM_ERROR,
    )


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
    if any(reply.text_deltas):  # an empty block would count as content
        yield _Block({"type": "text", "text": ""}, {"type": "text_delta", "text": HOLE}, reply.text_deltas)
    for call in exchange.calls:
        tool_use: dict[str, Any] = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield _Block(tool_use, {"type": "input_json_delta", "partial_json": HOLE}, call.argument_pieces)


def _whole_block(block: _Block) -> dict[str, Any]:
    text = "".join(block.pieces)
    if block.start["type"] == "text":
        return {**block.start, "text": text}
    if block.start["type"] == "thinking":
        return {**block.start, "thinking": text, "signature": _SIGNATURE}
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
        "usage": asdict(usage),
    }


def _stop_reason(exchange: Exchange) -> str:
    if exchange.reply.length:
        return "max_tokens"
    return "tool_use" if exchange.calls else "end_turn"


_TERMINATOR = _event("message_stop")
_STREAM_ERROR = _event("error", error=error(500, FAILURE_TEXT)["error"])
