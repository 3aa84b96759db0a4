"""The request of the chat completions API."""

from dsh_reference.settings import Route
from dsh_reference.values import Json, calls_of, encode, text_of


def user_entry(blocks: list[Json]) -> str:
    return encode({"role": "user", "content": text_of(blocks, separator="\n")})


def assistant_entry(blocks: list[Json]) -> str:
    entry: Json = {"role": "assistant", "content": text_of(blocks)}
    if reasoning := text_of(blocks, "reasoning"):
        entry["reasoning_content"] = reasoning
    if calls := calls_of(blocks):
        entry["tool_calls"] = [_tool_call(call["id"], call["name"], call["arguments"]) for call in calls]
    return encode(entry)


def _tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_entry(result: Json) -> str:
    return encode(
        {"role": "tool", "tool_call_id": result["toolCallId"], "content": text_of(result["content"])}
    )


def request_body(route: Route, system_prompt: str, history: list[str], tools: list[Json]) -> bytes:
    options: Json = {
        "model": route.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": tool} for tool in tools],
    }
    if route.max_tokens:
        options["max_tokens"] = route.max_tokens
    if route.reasoning_effort == "off":
        options["thinking"] = {"type": "disabled"}
    elif route.reasoning_effort:
        options |= {"thinking": {"type": "enabled"}, "reasoning_effort": route.reasoning_effort}
    messages = ",".join([encode({"role": "system", "content": system_prompt}), *history])
    return f'{encode(options)[:-1]},"messages":[{messages}]}}'.encode()
