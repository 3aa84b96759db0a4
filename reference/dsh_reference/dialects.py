"""The ways in which endpoints spell the parts of a reply. No I/O."""

import re
from contextlib import suppress
from typing import Any

from dsh_reference.values import Json, decode

REASONING_FIELDS = ("reasoning_content", "reasoning")
FINISH_KINDS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tool-calls"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "max-tokens"),
}
# These come under many statuses, 200 and 500 among them, and no retry helps.
LASTING_CAUSES = {
    "QUOTA": r"insufficient.(quota|balance|credit)|exceeded your current quota|quota.(exceeded|exhausted)",
    "CONTEXT_WINDOW_EXCEEDED": r"context.(length|window|size)|maximum model length|prompt is too long",
}


def string(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(f"expected a string, got {type(value).__name__}")


def text_parts(content: Any, kind: str = "text") -> list[tuple[str, str]]:
    """The kind and text of each non-empty part. Content is a string, a part, or an array of those."""
    if isinstance(content, list):
        return [found for part in content for found in text_parts(part, kind)]
    if isinstance(content, dict):
        kind = "reasoning" if content.get("type") in ("thinking", "reasoning") else kind
        return text_parts(content.get("text") or content.get("thinking") or content.get("refusal"), kind)
    return [(kind, content)] if string(content) else []


def usage_from(usage: Json) -> Json:
    """In the protocol, input tokens are those that did not come from the cache."""
    counts = usage | (usage.get("prompt_tokens_details") or {})
    names = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    cached = max(_count(counts.get(name)) for name in names)
    return {
        "inputTokens": _count(_count(usage.get("prompt_tokens")) - cached),
        "outputTokens": _count(usage.get("completion_tokens")),
        **({"cacheReadTokens": cached} if cached else {}),
    }


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0


def lasting_cause(body: str) -> str | None:
    return next((code for code, words in LASTING_CAUSES.items() if re.search(words, body, re.I)), None)


def error_text(body: str) -> str:
    """The message in an error's body, or else all of it."""
    with suppress(ValueError):
        found = decode(body)
        found = found[0] if isinstance(found, list) and found else found
        for name in ("error", "detail", "message"):
            if isinstance(found, dict):
                found = found.get(name) or found
        if isinstance(found, str):
            return found
    return body.strip()
