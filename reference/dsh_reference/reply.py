"""Turns the events of one chat completions stream into chunks and blocks. No I/O.

Invariants:
- A block starts with its first non-empty delta, and its deltas add up to it.
- A call keeps the first id and name that it was given, whatever later deltas repeat.
- Only `finish` yields blocks, and only for a whole reply. A failed attempt yields nothing.
"""

from collections.abc import Callable
from typing import Any

from dsh_reference.values import Json, decode, new_id

MAX_REPLY_CHARACTERS = 16_000_000
MAX_REPLY_EVENTS = 1_000_000
MAX_REPLY_BLOCKS = 1_000
RETRYABLE_CODES = {"RATE_LIMIT", "SERVER", "TRANSPORT", "TIMEOUT", "EMPTY_RESPONSE"}
FINISH_KINDS = {"stop": "stop", "tool_calls": "tool-calls", "length": "max-tokens"}


class ModelError(Exception):
    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None):
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after


def _string(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(f"expected a string, got {type(value).__name__}")


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0


def error_text(document: Any) -> str:
    """The message in an error of the form `{"error": {"message": ...}}`, or else all of it."""
    for name in ("error", "message"):
        if isinstance(document, dict):
            document = document.get(name, document)
    return str(document)


class Reply:
    def __init__(self, on_chunk: Callable[[Json], None]) -> None:
        self.blocks: list[Json] = []
        self.usage: Json | None = None
        self.cut_off = False
        self._on_chunk = on_chunk
        self._drafts: dict[object, Json] = {}
        self._finish_reason = ""
        self._characters = 0
        self._events = 0

    def feed(self, data: str) -> None:
        self._events += 1
        try:
            self._read_event(decode(data))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise ModelError("MALFORMED_RESPONSE", f"the model sent an unreadable event: {error}") from None
        if self._characters > MAX_REPLY_CHARACTERS or self._events > MAX_REPLY_EVENTS:
            limits = f"{MAX_REPLY_CHARACTERS:,} characters or {MAX_REPLY_EVENTS:,} events"
            raise ModelError("RESPONSE_TOO_LARGE", f"the model's reply went past {limits}")

    def finish(self) -> None:
        """The terminator has arrived."""
        kind = self._finish_kind()
        self.cut_off = kind == "max-tokens"
        for draft in self._drafts.values():
            block = _block_from(draft)
            self._on_chunk({"type": "block-end", "index": draft["index"], "block": block})
            # The calls of a reply that was cut off are not run, so they must stay out of the history.
            if not (self.cut_off and block["type"] == "tool-call"):
                self.blocks.append(block)
        if self.usage:
            self._on_chunk({"type": "usage", "usage": self.usage})
        self._on_chunk({"type": "finish", "reason": {"kind": kind}})

    def _finish_kind(self) -> str:
        if not self._drafts and self._finish_reason in ("", "stop", "tool_calls"):
            raise ModelError("EMPTY_RESPONSE", "the model's reply had no content")
        if not self._finish_reason:
            raise ModelError("MALFORMED_RESPONSE", "the model's reply ended without a finish reason")
        if self._finish_reason not in FINISH_KINDS:
            raise ModelError("MODEL_STOPPED", f"the model stopped early: {self._finish_reason}")
        call_ids = [draft["id"] for draft in self._drafts.values() if "id" in draft]
        if len(set(call_ids)) < len(call_ids):
            raise ModelError("MALFORMED_RESPONSE", "the model gave two tool calls the same id")
        return FINISH_KINDS[self._finish_reason]

    def _read_event(self, event: Json) -> None:
        if event.get("error") is not None:
            raise ModelError("STREAM_ERROR", f"the model failed in mid-reply: {error_text(event)}")
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if reasoning := delta.get("reasoning_content"):
                self._add_text("reasoning", _string(reasoning))
            if text := delta.get("content"):
                self._add_text("text", _string(text))
            for call in delta.get("tool_calls") or ():
                self._add_call(call)
            if reason := choice.get("finish_reason"):
                self._finish_reason = _string(reason)
        if usage := event.get("usage"):
            self.usage = _usage_from(usage)

    def _add_text(self, kind: str, text: str) -> None:
        draft = self._extend(kind, kind, text)
        self._on_chunk({"type": f"{kind}-delta", "index": draft["index"], "text": text})

    def _add_call(self, call: Json) -> None:
        function = call.get("function") or {}
        piece = _string(function.get("arguments"))
        draft = self._extend(("call", call.get("index", call.get("id"))), "tool-call", piece)
        draft["id"] = draft.get("id") or _string(call.get("id")) or f"call-{new_id()}"
        draft["name"] = draft.get("name") or _string(function.get("name"))
        identity = {name: draft[name] for name in ("index", "id", "name")}
        self._on_chunk({"type": "tool-call-delta", **identity, "argumentsDelta": piece})

    def _extend(self, key: object, kind: str, piece: str) -> Json:
        if key not in self._drafts:
            if (index := len(self._drafts)) == MAX_REPLY_BLOCKS:
                raise ModelError("RESPONSE_TOO_LARGE", f"the model's reply went past {index:,} blocks")
            self._drafts[key] = {"type": kind, "index": index, "pieces": []}
            self._on_chunk({"type": "block-start", "index": index, "blockType": kind})
        draft = self._drafts[key]
        draft["pieces"].append(piece)
        self._characters += len(piece)
        return draft


def _block_from(draft: Json) -> Json:
    whole = "".join(draft["pieces"])
    if draft["type"] == "tool-call":
        return {"type": "tool-call", "id": draft["id"], "name": draft["name"], "arguments": whole}
    return {"type": draft["type"], "text": whole}


def _usage_from(usage: Json) -> Json:
    """In the protocol, input tokens are those that did not come from the cache."""
    cached = _count(usage.get("prompt_cache_hit_tokens"))
    return {
        "inputTokens": _count(_count(usage.get("prompt_tokens")) - cached),
        "outputTokens": _count(usage.get("completion_tokens")),
        **({"cacheReadTokens": cached} if cached else {}),
    }
