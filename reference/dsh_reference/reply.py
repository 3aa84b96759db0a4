"""Turns the events of one chat completions stream into chunks and blocks. No I/O.

Invariants:
- A block starts with its first non-empty delta, and its deltas add up to it.
- A call keeps the first id and name that it was given, whatever later deltas repeat.
- Only `finish` yields blocks, and only for a whole reply. A failed attempt yields nothing.
"""

from collections.abc import Callable

from dsh_reference import dialects
from dsh_reference.dialects import FINISH_KINDS, string
from dsh_reference.values import Json, decode, encode, new_id

MAX_REPLY_CHARACTERS = 16_000_000
MAX_REPLY_EVENTS = 1_000_000
MAX_REPLY_BLOCKS = 1_000
RETRYABLE_CODES = {"RATE_LIMIT", "SERVER", "TRANSPORT", "TIMEOUT", "EMPTY_RESPONSE"}


class ModelError(Exception):
    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None):
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after


def stream_error(body: str) -> ModelError:
    code = dialects.lasting_cause(body) or "STREAM_ERROR"
    return ModelError(code, f"the model failed in mid-reply: {dialects.error_text(body)}")


class Reply:
    def __init__(self, on_chunk: Callable[[Json], None]) -> None:
        self.blocks: list[Json] = []
        self.usage: Json | None = None
        self.cut_off = False
        self.reasoning_field = ""  # The endpoint's name for reasoning, if it used one.
        self._on_chunk = on_chunk
        self._started: list[Json] = []
        self._drafts: dict[object, Json] = {}  # The block that each kind, index or id last referred to.
        self._finish_reason = ""
        self._characters = 0
        self._events = 0

    def feed(self, data: str) -> bool:
        """Returns whether the reply has grown."""
        self._events += 1
        size = self._characters + len(self._started)
        try:
            self._read_event(data)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise ModelError("MALFORMED_RESPONSE", f"the model sent an unreadable event: {error}") from None
        if self._characters > MAX_REPLY_CHARACTERS or self._events > MAX_REPLY_EVENTS:
            limits = f"{MAX_REPLY_CHARACTERS:,} characters or {MAX_REPLY_EVENTS:,} events"
            raise ModelError("RESPONSE_TOO_LARGE", f"the model's reply went past {limits}")
        return self._characters + len(self._started) > size

    def finish(self) -> None:
        """The terminator has arrived."""
        kind = self._finish_kind()
        self.cut_off = kind == "max-tokens"
        for draft in self._started:
            block = _block_from(draft)
            self._on_chunk({"type": "block-end", "index": draft["index"], "block": block})
            # The calls of a reply that was cut off are not run, so they must stay out of the history.
            if not (self.cut_off and block["type"] == "tool-call"):
                self.blocks.append(block)
        if self.usage:
            self._on_chunk({"type": "usage", "usage": self.usage})
        self._on_chunk({"type": "finish", "reason": {"kind": kind}})

    def _finish_kind(self) -> str:
        kind = FINISH_KINDS.get(self._finish_reason.lower())
        if not self._started and (kind in ("stop", "tool-calls") or not self._finish_reason):
            raise ModelError("EMPTY_RESPONSE", "the model's reply had no content")
        if not self._finish_reason:
            raise ModelError("MALFORMED_RESPONSE", "the model's reply ended without a finish reason")
        if not kind:
            code = dialects.lasting_cause(self._finish_reason) or "MODEL_STOPPED"
            raise ModelError(code, f"the model stopped early: {self._finish_reason}")
        call_ids = [draft["id"] for draft in self._started if draft["id"]]
        if len(set(call_ids)) < len(call_ids):
            raise ModelError("MALFORMED_RESPONSE", "the model gave two tool calls the same id")
        return kind

    def _read_event(self, data: str) -> None:
        event = decode(data)
        if event.get("error") or event.get("object") == "error":
            raise stream_error(data)
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise stream_error(encode(choice))
            if delta := choice.get("delta"):
                self._read_delta(delta)
            elif not self._started and (message := choice.get("message")):  # It was not streamed.
                calls = enumerate(message.get("tool_calls") or ())
                self._read_delta(message | {"tool_calls": [call | {"index": n} for n, call in calls]})
            # A gateway may close with `stop` after the provider's own reason.
            reason = choice.get("finish_reason")
            if reason and FINISH_KINDS.get(self._finish_reason.lower() or "stop") in ("stop", "tool-calls"):
                self._finish_reason = string(reason)
        if event.get("usage"):
            usage = dialects.usage_from(event["usage"])
            self.usage = usage if any(usage.values()) else self.usage or usage

    def _read_delta(self, delta: Json) -> None:
        if len(delta) == 1 and type(text := delta.get("content")) is str and text:  # Nearly every delta.
            return self._add_piece("text", text)
        for field in dialects.REASONING_FIELDS:
            if thought := delta.get(field):
                self.reasoning_field = field
                self._add_text(thought, "reasoning")
                break  # Some send the same text under both names.
            if thought == "":
                self.reasoning_field = self.reasoning_field or field
        else:
            self._add_text(delta.get("reasoning_details"), "reasoning")
        self._add_text(delta.get("content") or delta.get("refusal"), "text")
        for call in delta.get("tool_calls") or ():
            self._add_call(call)
        if function := delta.get("function_call"):
            self._add_call({"function": function})
        return None

    def _add_text(self, content: object, default_kind: str) -> None:
        for kind, text in dialects.text_parts(content, default_kind):
            self._add_piece(kind, text)

    def _add_piece(self, kind: str, text: str) -> None:
        draft = self._drafts[kind] = self._drafts.get(kind) or self._start(kind)
        self._extend(draft, text)
        self._on_chunk({"type": f"{kind}-delta", "index": draft["index"], "text": text})

    def _add_call(self, call: Json) -> None:
        function = call.get("function") or {}
        arguments = function.get("arguments")
        piece = encode(arguments) if isinstance(arguments, dict | list) else string(arguments)
        index, call_id, name = call.get("index"), string(call.get("id")), string(function.get("name"))
        if not (call_id or name or piece):
            return
        draft = self._drafts.get(("call", index, call_id)) if call_id else None
        draft = draft or self._drafts.get(("call", index))
        if not (draft or call_id or name):  # Its index is wrong, so it goes on with the latest call.
            draft = self._drafts.get(("call", None))
        role = dialects.role_of_fragment(draft, call_id, name, piece) if draft else "new"
        if draft is None or role == "new":
            name = name or (draft["name"] if draft and not call_id else "")
            draft = self._start("tool-call")
        elif role == "repeat":
            return
        elif role == "arguments":
            draft["pieces"].clear()
        draft["id"] = draft["id"] or call_id
        draft["name"] = draft["name"] + name if role == "name" else draft["name"] or name
        for place in (index, None):
            self._drafts["call", place] = self._drafts["call", place, draft["id"]] = draft
        self._extend(draft, piece)
        identity = {member: draft[member] for member in ("index", "id", "name")}
        self._on_chunk({"type": "tool-call-delta", **identity, "argumentsDelta": piece})

    def _start(self, kind: str) -> Json:
        if (index := len(self._started)) == MAX_REPLY_BLOCKS:
            raise ModelError("RESPONSE_TOO_LARGE", f"the model's reply went past {index:,} blocks")
        self._started.append({"type": kind, "index": index, "id": "", "name": "", "pieces": []})
        self._on_chunk({"type": "block-start", "index": index, "blockType": kind})
        return self._started[-1]

    def _extend(self, draft: Json, piece: str) -> None:
        draft["pieces"].append(piece)
        self._characters += len(piece)


def _block_from(draft: Json) -> Json:
    whole = "".join(draft["pieces"])
    if draft["type"] == "tool-call":
        call_id = draft["id"] or f"call-{new_id()[-12:]}"
        return {"type": "tool-call", "id": call_id, "name": draft["name"], "arguments": whole}
    return {"type": draft["type"], "text": whole}
