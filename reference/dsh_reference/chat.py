"""The request of the chat completions API."""

import re

from dsh_reference import tools
from dsh_reference.settings import Route, Settings
from dsh_reference.values import Json, calls_of, encode, is_object, text_of


def user_entry(blocks: list[Json]) -> str:
    return encode({"role": "user", "content": text_of(blocks, separator="\n")})


def usual_reasoning_field(blocks: list[Json]) -> str:
    return "reasoning_content" if text_of(blocks, "reasoning") else ""


def assistant_entry(blocks: list[Json], reasoning_field: str | None = None) -> str:
    """Endpoints want reasoning back under their own name for it, even if empty, and refuse other names."""
    entry: Json = {"role": "assistant", "content": text_of(blocks)}
    if field := (usual_reasoning_field(blocks) if reasoning_field is None else reasoning_field):
        entry[field] = text_of(blocks, "reasoning")
    if calls := calls_of(blocks):
        entry["tool_calls"] = [_tool_call(call) for call in calls]
    return encode(entry)


def _tool_call(call: Json) -> Json:
    """Many endpoints refuse a history that holds a malformed call. Its result says what was wrong."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call["name"][:64]) or "unnamed"
    arguments = call["arguments"] if is_object(call["arguments"]) else "{}"
    return {"id": call["id"], "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_entry(result: Json) -> str:
    text = text_of(result["content"])
    return encode({"role": "tool", "tool_call_id": result["toolCallId"], "content": text})


def request_body(settings: Settings, route: Route, system_prompt: str, history: list[str]) -> bytes:
    is_openai = settings.dialect == "openai"
    options: Json = {
        "model": route.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": tool} for tool in tools.offered(settings)],
    }
    if route.max_tokens:
        options["max_completion_tokens" if is_openai else "max_tokens"] = route.max_tokens
    if route.reasoning_effort and is_openai:
        options["reasoning_effort"] = "none" if route.reasoning_effort == "off" else route.reasoning_effort
    elif route.reasoning_effort == "off":
        options["thinking"] = {"type": "disabled"}
    elif route.reasoning_effort:
        options |= {"thinking": {"type": "enabled"}, "reasoning_effort": route.reasoning_effort}
    messages = ",".join([encode({"role": "system", "content": system_prompt}), *history])
    return f'{encode(options)[:-1]},"messages":[{messages}]}}'.encode()
