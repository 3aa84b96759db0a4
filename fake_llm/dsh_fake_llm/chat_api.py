"""The chat completions wire format."""

import itertools
from typing import Any

from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.script import ToolCall, Usage
from dsh_fake_llm.wire import FAILURE_TEXT, HOLE, Stream, error_type, fill, model_name, to_json


def stream(exchange: Exchange) -> Stream:
    reply = exchange.reply
    envelope = _envelope(exchange, "chat.completion.chunk")

    def event(delta: dict[str, Any], finish_reason: str | None = None, **members: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event({**envelope, "choices": [choice], **members})

    by_call = [_call_deltas(index, call) for index, call in enumerate(exchange.calls)]
    rounds = itertools.zip_longest(*by_call) if reply.interleave else by_call
    return Stream(
        opening=event({"role": "assistant", "content": ""}),
        deltas=[
            *fill(event({"reasoning_content": HOLE}), reply.reasoning_deltas),
            *fill(event({"content": HOLE}), reply.text_deltas),
            *(event({"tool_calls": [delta]}) for deltas in rounds for delta in deltas if delta),
        ],
        finish=event({}, _finish_reason(exchange), **_usage(reply.usage)),
        no_finish="",
        terminator="data: [DONE]\n\n",
        malformed='data: {"choices":[{"delta":\n\n',
        error=_STREAM_ERROR,
    )


def whole(exchange: Exchange, finished: bool) -> dict[str, Any]:
    reply = exchange.reply
    message: dict[str, Any] = {"role": "assistant", "content": reply.full_text}
    if reply.full_reasoning:
        message["reasoning_content"] = reply.full_reasoning
    if exchange.calls:
        message["tool_calls"] = [_call(call.id, call.name, call.raw_arguments) for call in exchange.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(exchange) if finished else None}
    return {**_envelope(exchange, "chat.completion"), "choices": [choice], **_usage(reply.usage)}


def error(status: int, message: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": error_type(status), "param": None, "code": None}}


def _event(data: dict[str, Any]) -> str:
    return f"data: {to_json(data)}\n\n"


def _envelope(exchange: Exchange, kind: str) -> dict[str, Any]:
    return {"id": "chatcmpl-fake", "object": kind, "created": 1, "model": model_name(exchange)}


def _call(call_id: str | None, name: str | None, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _call_deltas(index: int, call: ToolCall) -> list[dict[str, Any]]:
    repeated = {"same": (call.id, call.name), "empty": ("", ""), "null": (None, None)}.get(call.repeat)
    first, *later = call.argument_pieces
    deltas = [_call(call.id, call.name, first)]
    deltas += [_call(*repeated, piece) if repeated else {"function": {"arguments": piece}} for piece in later]
    return [{"index": index, **delta} for delta in deltas]


def _finish_reason(exchange: Exchange) -> str:
    if exchange.reply.length:
        return "length"
    return "tool_calls" if exchange.calls else "stop"


def _usage(usage: Usage | None) -> dict[str, Any]:
    if usage is None:
        return {}
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return {"usage": {**counts, "total_tokens": sum(counts.values())}}


_STREAM_ERROR = _event(error(500, FAILURE_TEXT))
