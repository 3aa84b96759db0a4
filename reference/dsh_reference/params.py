"""Checks the params of requests. Unknown members are ignored."""

import os
from typing import Any

from dsh_reference.revisions import Revision
from dsh_reference.settings import PROVIDER, Route
from dsh_reference.values import Json, Refusal

MAX_SAFE_INTEGER = 2**53 - 1
REASONING_EFFORTS = ("off", "low", "high", "max")


class InvalidParams(Refusal):
    pass


def string(params: Any, name: str, may_be_empty: bool = False) -> str:
    if not isinstance(params, dict):
        raise InvalidParams("params must be an object")
    if not isinstance(value := params.get(name), str) or not (value or may_be_empty):
        raise InvalidParams(f"{name} must be a {'' if may_be_empty else 'non-empty '}string")
    return value


def session_id(params: Any) -> str:
    return string(params, "sessionId", may_be_empty=True)


def route(params: Any, revision: Revision) -> Route:
    if (provider := string(params, "provider")) != PROVIDER:
        raise InvalidParams(f"there is no adapter for provider {provider!r}, only for {PROVIDER!r}")
    return Route(
        workspace=os.path.abspath(string(params, "cwd")),
        model=string(params, "model"),
        max_tokens=max_tokens(params),
        reasoning_effort=reasoning_effort(params) if revision.strict_handshake else None,
    )


def max_tokens(params: Json) -> int | None:
    if "maxTokens" not in params:
        return None
    value = params["maxTokens"]
    if type(value) not in (int, float) or not 1 <= value <= MAX_SAFE_INTEGER or value % 1:
        raise InvalidParams("maxTokens must be a positive safe integer")
    return int(value)


def reasoning_effort(params: Json) -> str | None:
    if "reasoningEffort" in params and params["reasoningEffort"] not in REASONING_EFFORTS:
        raise InvalidParams(f"reasoningEffort must be one of {', '.join(REASONING_EFFORTS)}")
    return params.get("reasoningEffort")


def content_blocks(params: Json) -> list[Json]:
    if not isinstance(blocks := params.get("contentBlocks"), list) or not blocks:
        raise InvalidParams("contentBlocks must be a non-empty array")
    return [text_block(block, f"contentBlocks[{index}]") for index, block in enumerate(blocks)]


def text_block(block: Any, place: str) -> Json:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image"}:
            raise InvalidParams(f"{place} is an image, and this runtime has no attachment store")
    raise InvalidParams(f'{place} must be {{"type": "text", "text": STRING}}')
