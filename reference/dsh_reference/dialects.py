"""The ways in which endpoints spell the parts of a reply. No I/O."""

import re
from contextlib import suppress
from typing import Any, Literal

from dsh_reference.values import Json, decode, is_object

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
FINISH_KINDS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tool-calls"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "max-tokens"),
}
# These come under many statuses, 200 and 500 among them, and no retry helps.
LASTING_CAUSES = {
    "QUOTA": r"insufficient.(quota|balance|credit)|exceeded your current quota|quota.(exceeded|exhausted)"
    r"|balance is too low|budget.exceeded|余额不足",
    "CONTEXT_WINDOW_EXCEEDED": r"context.(length|window|size)|maximum (model|prompt) length|input length"
    r"|(prompt|input) is too long|input token.{0,30} exceed|model token limit|max_new_tokens. must be",
}
PASSING_CAUSE = r"per.(second|minute)|(retry|try again) (in|after) \d"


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
        inner = (content.get(name) for name in ("text", "thinking", "summary", "refusal"))
        return text_parts(next(filter(None, inner), None), kind)
    return [(kind, content)] if string(content) else []


def role_of_fragment(
    call: Json, call_id: str, name: str, piece: str
) -> Literal["new", "more", "name", "arguments", "repeat"]:
    """What a fragment is to the call at its index. Endpoints repeat, omit and renumber each of its parts."""
    has_other_id = bool(call_id and call["id"] and call_id != call["id"])
    has_other_name = bool(name and call["name"] and name != call["name"])
    opens = piece.startswith("{")
    if not (has_other_id or has_other_name or opens):
        return "more"
    so_far = "".join(call["pieces"])
    if has_other_name:
        return "new" if has_other_id or so_far else "name"
    if has_other_id:
        starts_anew = name and (not piece or (so_far and opens))
        return "new" if starts_anew or is_object(so_far) else "more"
    if not (so_far.endswith("}") and is_object(so_far)):
        return "more"
    return "repeat" if piece in (so_far, "{}") else "arguments" if so_far == "{}" else "new"


def usage_from(usage: Json) -> Json:
    """In the protocol, input tokens are those that did not come from the cache."""
    counts = usage | (usage.get("prompt_tokens_details") or {})
    names = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    cached = max(_count(counts.get(name)) for name in names)
    prompt = _count(usage.get("prompt_tokens"))
    return {
        "inputTokens": prompt - cached if cached <= prompt else prompt,  # Some have left them out already.
        "outputTokens": _count(usage.get("completion_tokens")),
        **({"cacheReadTokens": cached} if cached else {}),
    }


def _count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 < value < 2**53 else 0


def lasting_cause(body: str) -> str | None:
    """Goes by the message and the codes, since the rest of a body may echo the request."""
    said = " ".join([error_text(body), *re.findall(r'"(?:code|type)":\s*"([^"]*)"', body)])
    causes = (code for code, words in LASTING_CAUSES.items() if re.search(words, said, re.I))
    return None if re.search(PASSING_CAUSE, said, re.I) else next(causes, None)


def error_text(body: str) -> str:
    """The message in an error's body, with what a gateway's provider said; or else all of the body."""
    with suppress(ValueError, AttributeError):
        found, raw = decode(body), None
        for name in ("error", "detail", "message", "msg"):
            found = found[0] if isinstance(found, list) and found else found
            if isinstance(found, dict):
                raw = raw or (found.get("metadata") or {}).get("raw")
                found = found.get(name) or found
        if isinstance(found, str):
            return f"{found}: {raw}" if raw else found
    return body.strip()
