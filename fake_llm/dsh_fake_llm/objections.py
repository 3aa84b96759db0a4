"""What a real provider would refuse in a request that the fake can still read. Each gives "" for none."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]

_DATA_URL = re.compile(r"data:([^;,]*);base64,(.{0,20})")
_BASE64_START = {"image/png": "iVBOR", "image/jpeg": "/9j/", "image/gif": "R0lGO", "image/webp": "UklGR"}


def to_head(api: str, headers: Mapping[str, str], body: Json) -> str:
    if "json" not in headers.get("content-type", "").lower():
        return "Content-Type is not application/json"
    if api == "messages" and "anthropic-version" not in headers:
        return "there is no anthropic-version header"
    if api == "messages" and body.get("max_tokens") is None:
        return "there is no max_tokens"
    for tool in body.get("tools") or ():
        if api == "chat" and not (tool.get("type") == "function" and tool.get("function")):
            return 'a tool is not {type: "function", function}'
        if api == "messages" and "type" not in tool and "input_schema" not in tool:
            return "a tool has no input_schema"
    return ""


def to_chat_message(message: Json) -> str:
    calls = message.get("tool_calls")
    if calls == []:
        return "a message has an empty tool_calls"
    if message.get("content") is None and not calls:
        return f"a message with the role {message['role']} has no content"
    if any(call.get("type") != "function" for call in calls or ()):
        return 'a tool call lacks type: "function"'
    if any(block.get("type") in ("tool_use", "tool_result", "image") for block in _blocks(message)):
        return "a message has a block that chat completions lack"
    urls = (block.get("image_url") for block in _blocks(message))
    inline = (_DATA_URL.match(str(url.get("url"))) for url in urls if isinstance(url, dict))
    return next(filter(None, (_to_image(*found.groups()) for found in inline if found)), "")


def to_messages_message(message: Json) -> str:
    blocks = _blocks(message)
    are_results = [block.get("type") == "tool_result" for block in blocks]
    if message["role"] == "tool" or "tool_calls" in message:
        return "a call or its result is in the form of chat completions"
    if are_results != sorted(are_results, reverse=True):
        return "a tool_result block follows another kind of block"
    if any(block.get("type") == "tool_use" and not isinstance(block.get("input"), dict) for block in blocks):
        return "the input of a tool_use block is not an object"
    if not message.get("content") or any(block.get("text") == "" for block in blocks):
        return f"a message with the role {message['role']} has no content, or an empty text block"
    sources = (block.get("source") for block in blocks if block.get("type") == "image")
    inline = (source for source in sources if isinstance(source, dict) and "data" in source)
    return next(filter(None, (_to_image(str(s.get("media_type")), str(s["data"])) for s in inline)), "")


def _to_image(media_type: str, data: str) -> str:
    start = _BASE64_START.get(media_type)
    return "" if start and data.startswith(start) else f"an image's data is not base64 of {media_type:.40}"


def _blocks(message: Json) -> Sequence[Json]:
    content = message.get("content")
    return content if isinstance(content, list) else ()
