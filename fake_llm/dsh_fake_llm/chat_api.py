"""The chat completions wire format."""

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.script import ToolCall, Usage
from dsh_fake_llm.wire import FAILURE_TEXT, HOLE, Stream, error_type, fill, model_name, to_json

_NULL_DELTA = dict.fromkeys(("role", "content", "reasoning_content", "tool_calls", "refusal"))
_FINISH_REASON_OF_FAULT = {
    "content-filter": "content_filter",
    "out-of-resources": "insufficient_system_resource",
}


def stream(exchange: Exchange) -> Stream:
    reply, spelling = exchange.reply, exchange.reply.spelling
    envelope, usage = _envelope(exchange, "chat.completion.chunk"), _usage(reply.usage, spelling)
    if "nulls" in spelling:
        envelope["usage"] = None
    if "running-usage" in spelling and reply.usage:
        envelope |= _usage(replace(reply.usage, output_tokens=min(1, reply.usage.output_tokens)), spelling)

    def event(delta: dict[str, Any], finish_reason: str | None = None, **members: object) -> str:
        delta = _NULL_DELTA | delta if "nulls" in spelling else delta
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event({**envelope, "choices": [choice], **members})

    no_thought = {"reasoning_content": ""} if "empty-reasoning" in spelling else {}
    opening, last_delta = event({"role": "assistant", "content": ""} | no_thought), {}
    if "empty-events" in spelling:
        no_delta = {"choices": [{"index": 0, "finish_reason": None}]}
        opening = _event(envelope | {"choices": []}) + opening + _event(envelope | no_delta) + event({}, "")
    if "empty-data" in spelling:
        opening += "data: \n\n"
    calls = _all_call_deltas(exchange)
    if "packed" in spelling:
        parts = _reasoning(reply.full_reasoning, spelling) | _text(reply.full_text, spelling)
        deltas, last_delta = [], parts | ({"tool_calls": calls} if calls else {})
    else:
        texts = fill(event(_text(HOLE, spelling)), reply.text_deltas)
        call_events = [event({"tool_calls": [delta]}) for delta in calls]
        deltas = fill(event(_reasoning(HOLE, spelling)), reply.reasoning_deltas)
        deltas += call_events + texts if "text-after-calls" in spelling else texts + call_events
    if "late-usage" in spelling:
        finish = event(last_delta, _finish_reason(exchange)) + _event(envelope | {"choices": []} | usage)
    else:
        finish = event(last_delta, _finish_reason(exchange), **usage)
    if "finish-twice" in spelling:
        finish += event({}, "stop", **usage)
    return Stream(
        opening=opening,
        deltas=deltas,
        finish=finish,
        no_finish="",
        terminator="data: [DONE]\n\n",
        malformed='data: {"choices":[{"delta":\n\n',
        error=_event(_stream_error(envelope, spelling)),
    )


def whole(exchange: Exchange, finished: bool) -> dict[str, Any]:
    reply = exchange.reply
    message: dict[str, Any] = {"role": "assistant", "content": reply.full_text}
    if reply.full_reasoning:
        message["reasoning_content"] = reply.full_reasoning
    if exchange.calls:
        message["tool_calls"] = [_call(call.id, call.name, call.raw_arguments) for call in exchange.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(exchange) if finished else None}
    return {
        **_envelope(exchange, "chat.completion"),
        "choices": [choice],
        **_usage(reply.usage, reply.spelling),
    }


def error(status: int, message: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": error_type(status), "param": None, "code": None}}


def _event(data: dict[str, Any]) -> str:
    return f"data: {to_json(data)}\n\n"


def _envelope(exchange: Exchange, kind: str) -> dict[str, Any]:
    return {"id": "chatcmpl-fake", "object": kind, "created": 1, "model": model_name(exchange)}


def _call(call_id: str | None, name: str | None, arguments: object) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _text(text: str, spelling: Sequence[str]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}] if "content-parts" in spelling else text}


def _reasoning(text: str, spelling: Sequence[str]) -> dict[str, Any]:
    if not text:
        return {}
    if "reasoning-twice" in spelling:
        return {"reasoning": text, "reasoning_content": text}
    return {"reasoning" if "reasoning-member" in spelling else "reasoning_content": text}


def _all_call_deltas(exchange: Exchange) -> list[dict[str, Any]]:
    reply = exchange.reply
    by_call = [
        [_place(index, reply.spelling) | delta for delta in _call_deltas(call, reply.spelling)]
        for index, call in enumerate(exchange.calls)
    ]
    rounds = itertools.zip_longest(*by_call) if reply.interleave else by_call
    deltas = [delta for each_round in rounds for delta in each_round if delta]
    if "rising-index" in reply.spelling:
        deltas = [delta | {"index": index} for index, delta in enumerate(deltas)]
    if deltas and "empty-call" in reply.spelling:
        deltas.append({"index": len(by_call), **_call("", "", "")})
    return deltas


def _place(index: int, spelling: Sequence[str]) -> dict[str, Any]:
    if "no-call-index" in spelling:
        return {}
    if "calls-at-zero" in spelling:
        return {"index": 0}
    return {"index": index + 1 if "calls-from-one" in spelling else index}


def _call_deltas(call: ToolCall, spelling: Sequence[str]) -> list[dict[str, Any]]:
    repeated = {"same": (call.id, call.name), "empty": ("", ""), "null": (None, None)}.get(call.repeat)
    pieces = call.argument_pieces
    if "object-arguments" in spelling:
        with suppress(ValueError):  # arguments that are not JSON can only be text
            return [_call(call.id, call.name, json.loads(call.raw_arguments))]
    if "arguments-twice" in spelling:
        pieces.append(call.raw_arguments)
    if "braces-first" in spelling:
        pieces = ["{}", *pieces]
    if "name-in-pieces" in spelling:
        head = [_call(call.id, call.name[:2], ""), {"function": {"name": call.name[2:]}}]
    elif "call-head-first" in spelling:
        head = [{"id": call.id, "type": "function", "function": {"name": call.name}}]
    else:
        head = [_call(call.id, call.name, pieces.pop(0))]
    later = (_call(*repeated, piece) if repeated else {"function": {"arguments": piece}} for piece in pieces)
    return [*head, *later]


def _finish_reason(exchange: Exchange) -> str:
    reply = exchange.reply
    if isinstance(reply.fault, str) and reply.fault in _FINISH_REASON_OF_FAULT:
        return _FINISH_REASON_OF_FAULT[reply.fault]
    if reply.length:
        return "length"
    return "tool_calls" if exchange.calls and "calls-with-stop" not in reply.spelling else "stop"


def _usage(usage: Usage | None, spelling: Sequence[str]) -> dict[str, Any]:
    if usage is None:
        return {}
    prompt, cached = usage.input_tokens + usage.cached_tokens, usage.cached_tokens
    counts: dict[str, Any] = {"prompt_tokens": prompt, "completion_tokens": usage.output_tokens}
    counts["total_tokens"] = prompt + usage.output_tokens
    if "openai-cache" in spelling:
        counts["prompt_tokens_details"] = {"cached_tokens": cached}
    elif cached:
        counts |= {"prompt_cache_hit_tokens": cached, "prompt_cache_miss_tokens": usage.input_tokens}
    return {"usage": counts}


def _stream_error(envelope: dict[str, Any], spelling: Sequence[str]) -> dict[str, Any]:
    body = error(500, FAILURE_TEXT)
    if "error-in-choice" in spelling:
        return envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": "error", **body}]}
    return {"object": "error", **body["error"]} if "bare-error" in spelling else body
