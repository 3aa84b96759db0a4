"""The ways in which endpoints spell one reply. spec/README.md describes each, under Spellings."""

from collections.abc import Collection, Iterator, Mapping

_BOTH, _CHAT, _MESSAGES = ("chat", "messages"), ("chat",), ("messages",)

SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "bom": _BOTH,
    "no-space": _BOTH,
    "data-lines": _BOTH,
    "sse-fields": _BOTH,
    "late-usage": _BOTH,
    "running-usage": _BOTH,
    "openai-cache": _CHAT,
    "empty-events": _BOTH,
    "nulls": _CHAT,
    "packed": _BOTH,
    "many-blocks": _MESSAGES,
    "stop-sequence": _MESSAGES,
    "call-head-first": _BOTH,
    "calls-from-one": _CHAT,
    "no-call-index": _CHAT,
    "text-after-calls": _BOTH,
    "calls-with-stop": _BOTH,
    "reasoning-member": _CHAT,
    "content-parts": _CHAT,
    "calls-at-zero": _CHAT,
    "empty-data": _CHAT,
    "reasoning-twice": _CHAT,
    "name-in-pieces": _CHAT,
    "arguments-twice": _CHAT,
    "object-arguments": _CHAT,
    "empty-call": _CHAT,
    "finish-twice": _CHAT,
    "not-streamed": _CHAT,
    "unknown-blocks": _MESSAGES,
    "rising-index": _CHAT,
    "braces-first": _CHAT,
    "empty-reasoning": _CHAT,
    "error-in-choice": _CHAT,
    "bare-error": _CHAT,
}
"""Each with the APIs that have it. On another it changes nothing."""


def with_sse_syntax(events: list[str], spelling: Collection[str]) -> list[str]:
    """Each item is any number of whole events."""
    respelled = ["".join(_lines(item, spelling, number)) for number, item in enumerate(events)]
    if "bom" in spelling:
        respelled[0] = "\ufeff" + respelled[0]
    return respelled


def _lines(item: str, spelling: Collection[str], number: int) -> Iterator[str]:
    space = "" if "no-space" in spelling else " "
    has_a_name = False
    for line in item.split("\n")[:-1]:
        field, _, value = line.partition(": ")
        if field == "data" and "sse-fields" in spelling:
            yield f"id:{space}{number}\nretry:{space}3000\n"
            if not has_a_name:
                yield f"event:{space}message\n"
        if field == "data" and "data-lines" in spelling and value.startswith("{"):
            yield f"data:{space}{{\n"
            value = value[1:]
        has_a_name = field == "event"
        yield f"{field}:{space}{value}\n" if line else "\n"
