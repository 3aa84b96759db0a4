"""Reads a request of either API into one neutral view.

What a provider could not read is an `InvalidRequest`. Members and block types that are unknown are ignored.
"""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar

from dsh_fake_llm import objections
from dsh_fake_llm.pool import Pool
from dsh_fake_llm.script import ToolCall

CHAT_PATH = "/chat/completions"
MESSAGES_PATH = "/messages"
COUNT_TOKENS_PATH = "/messages/count_tokens"
MAX_PARSED_BYTES = 80 << 20
_SURELY_SMALL_BYTES = 200_000
_BYTES_PER_VALUE = 100
_WORTH_SHARING_BYTES = 256
_SESSION_LOG = "dsh_session_log"  # the whole log again in each request, failed attempts included

T = TypeVar("T")
Api = Literal["chat", "messages"]
Role = Literal["system", "user", "assistant", "tool"]
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_JSON_NAMES: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}


class InvalidRequest(Exception):
    """The client's fault."""

    def __init__(self, problem: str, status: int = 400) -> None:
        super().__init__(problem)
        self.status = status


@dataclass(frozen=True)
class Message:
    role: Role
    texts: tuple[str, ...] = ()
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    images: int = 0
    """Inline or uploaded."""
    signature: str = ""
    """Of its reasoning, on the Messages API."""
    is_error: bool = False
    """Of a result, on the Messages API."""
    objection: str = ""
    """Why a real provider would refuse it."""
    has_reasoning_content: bool = field(default=False, compare=False)
    """Even an empty one, on chat completions."""

    @property
    def text(self) -> str:
        return "".join(self.texts)


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    api: Api
    path: str
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: Any = None
    key: str | None = None
    model: str | None = None
    max_tokens: object = None
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    stream: bool = False
    effort: str | None = None
    """As the API names it, `off`, or `budget` for a number of tokens."""
    asks_for_usage: bool = False
    objection: str = ""
    """Why a real provider would refuse it, apart from its key, its path and the pairing of its calls."""


def read_head(path: str, headers: Mapping[str, str]) -> Request:
    key = headers.get("x-api-key") or headers.get("authorization", "").rpartition(" ")[2] or None
    return Request(_api_of(path, headers), path, headers, key=key)


def _api_of(path: str, headers: Mapping[str, str]) -> Api:
    """Both APIs have /files and /models, so there a header decides."""
    if path.endswith(CHAT_PATH):
        return "chat"
    is_messages = path.endswith((MESSAGES_PATH, COUNT_TOKENS_PATH)) or "anthropic-version" in headers
    return "messages" if is_messages else "chat"


def read_body(head: Request, content: bytes | bytearray, pool: Pool) -> Request:
    try:
        return _read_json(head, _typed(json.loads(content), dict, "the body"), pool)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"the body is not readable JSON: {error}") from None


def affordable_size(content: bytes | bytearray) -> int:
    """The size of a large body once parsed, estimated from above; 0 for a small one. Refuses a huge one."""
    if len(content) < _SURELY_SMALL_BYTES:
        return 0
    # The widest character sets the width of a whole string.
    if any(mark in content for mark in (b"\\ud", b"\\uD", *b"\xf0\xf1\xf2\xf3\xf4")):
        width = 4
    else:
        width = 1 if content.isascii() and b"\\u" not in content else 2
    size = len(content) * width + sum(map(content.count, b",:[{")) * _BYTES_PER_VALUE
    if size > MAX_PARSED_BYTES:
        raise InvalidRequest(f"the body would take more than {MAX_PARSED_BYTES >> 20} MiB once parsed", 413)
    return size


def _read_json(head: Request, body: dict[str, Any], pool: Pool) -> Request:
    body.pop(_SESSION_LOG, None)
    history = _typed(body.pop("messages", None), list, "messages")
    pool.size += sys.getsizeof(body) + sum(map(sys.getsizeof, body))
    messages: list[Message] = []
    tools: tuple[Tool, ...] = ()
    for name, value in body.items():
        if name == "tools":
            body[name], tools = pool.share(value, _read_tools)
        elif name == "system" and head.api == "messages":
            body[name], system = pool.share(value, _read_system)
            messages += system
        elif isinstance(value, dict | list) or sys.getsizeof(value) > _WORTH_SHARING_BYTES:
            body[name], _ = pool.share(value, type)
        else:
            pool.size += sys.getsizeof(value)
    for position, message in enumerate(history):
        history[position], views = pool.share(message, _MESSAGE_READERS[head.api])
        messages += views
    body["messages"] = history
    model, max_tokens = body.get("model"), body.get("max_tokens")
    return replace(
        head,
        body=body,
        model=model if isinstance(model, str) else None,
        max_tokens=body.get("max_completion_tokens") if max_tokens is None else max_tokens,
        messages=tuple(messages),
        tools=tools,
        stream=body.get("stream") is True,
        effort=_effort(body),
        asks_for_usage=_member(body, "stream_options", "include_usage") is True,
        objection=objections.to_head(head.api, head.headers, body)
        or next((message.objection for message in messages if message.objection), ""),
    )


def _member(body: dict[str, Any], holder: str, name: str) -> object:
    return body[holder].get(name) if isinstance(body.get(holder), dict) else None


def _effort(body: dict[str, Any]) -> str | None:
    nested = _member(body, "output_config", "effort") or _member(body, "reasoning", "effort")
    named = body.get("reasoning_effort") or nested
    if named == "none" or _member(body, "thinking", "type") == "disabled":
        return "off"
    if isinstance(named, str):
        return named
    return "budget" if _member(body, "thinking", "budget_tokens") else None


def _read_tools(tools: object) -> tuple[Tool, ...]:
    specs = [_optional(tool.get("function"), dict, "a tool") or tool for tool in _objects(tools, "tools")]
    return tuple(
        Tool(
            _text(spec, "name"),
            _optional(spec.get("parameters", spec.get("input_schema")), dict, "a tool's schema"),
        )
        for spec in specs
        if "name" in spec
    )


def _read_system(content: object) -> list[Message]:
    return [_view("system", _blocks(content))] if content else []


def _read_and_check(objection_to: Callable[[dict[str, Any]], str], value: Any) -> list[Message]:
    first, *others = _read_message(value)
    return [replace(first, objection=objection_to(value)), *others]


_MESSAGE_READERS = {
    "chat": partial(_read_and_check, objections.to_chat_message),
    "messages": partial(_read_and_check, objections.to_messages_message),
}


def _read_message(value: object) -> list[Message]:
    message = _typed(value, dict, "a message")
    role = _ROLES.get(_text(message, "role"))
    if role is None:
        raise InvalidRequest(f"a message's role must be one of {', '.join(_ROLES)}")
    blocks = _blocks(message.get("content"))
    results = [
        replace(
            _view("tool", _blocks(block.get("content")), _text(block, "tool_use_id")),
            is_error=block.get("is_error") is True,
        )
        for block in _of_type(blocks, "tool_result")
    ]
    if results and len(results) == len(blocks):
        return results
    view = _view(role, blocks, _text(message, "tool_call_id") if role == "tool" else None)
    if role == "assistant":
        view = replace(
            view,
            reasoning=view.reasoning + (_text(message, "reasoning_content") or _gateway_reasoning(message)),
            has_reasoning_content=isinstance(message.get("reasoning_content"), str),
            calls=view.calls + tuple(map(_chat_call, _objects(message.get("tool_calls"), "tool_calls"))),
        )
    return [*results, view]


def _gateway_reasoning(message: dict[str, Any]) -> str:
    reasoning = message.get("reasoning")
    return reasoning if isinstance(reasoning, str) else ""


def _view(role: Role, blocks: list[dict[str, Any]], call_id: str | None = None) -> Message:
    return Message(
        role,
        texts=tuple(_text(block, "text") for block in _of_type(blocks, "text")),
        reasoning="".join(_text(block, "thinking") for block in _of_type(blocks, "thinking")),
        calls=tuple(map(_tool_use, _of_type(blocks, "tool_use"))),
        call_id=call_id,
        images=len(_of_type(blocks, "image", "image_url", "file")),
        signature="".join(_text(block, "signature") for block in _of_type(blocks, "thinking")),
    )


def _chat_call(call: dict[str, Any]) -> ToolCall:
    function = _optional(call.get("function"), dict, "a tool call's function")
    return ToolCall(_text(function, "name"), _text(function, "arguments"), _text(call, "id"))


def _tool_use(block: dict[str, Any]) -> ToolCall:
    arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
    return ToolCall(_text(block, "name"), arguments, _text(block, "id"))


def _blocks(content: object) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else _objects(content, "content")


def _of_type(blocks: list[dict[str, Any]], *types: str) -> list[dict[str, Any]]:
    return [block for block in blocks if block.get("type") in types]


def _objects(value: object, what: str) -> list[dict[str, Any]]:
    return [_typed(item, dict, f"each item of {what}") for item in _optional(value, list, what)]


def _text(holder: dict[str, Any], name: str) -> str:
    return _optional(holder.get(name), str, name)


def _optional(value: object, kind: type[T], what: str) -> T:
    return kind() if value is None else _typed(value, kind, what)


def _typed(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise InvalidRequest(f"{what} must be {_JSON_NAMES[kind]}")
    return value
