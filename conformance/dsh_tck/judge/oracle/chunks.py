"""The chunks of a reply against its message. A server need send none but the deltas of text and reasoning."""

from collections.abc import Iterator

from dsh_fake_llm import Reply
from dsh_tck.core.wire import Frame, contrast, joined, member, show, string, texts_of, whole
from dsh_tck.judge.rules.records import AssistantMessage

Disagreement = tuple[str, str]
"""What was expected, and what came."""

_BLOCK_OF_DELTA = {"text-delta": "text", "reasoning-delta": "reasoning", "tool-call-delta": "tool-call"}


def disagreements(message: AssistantMessage, reply: Reply) -> Iterator[Disagreement]:
    yield from _of_indexes(message.chunks, is_whole=not reply.length)
    yield from _of_ends(message, reply)
    if not reply.length:
        yield from _of_call_deltas(message, reply)
    yield from _of_summaries(message, reply)


def _of_kind(message: AssistantMessage, kind: str) -> list[Frame]:
    return [chunk for chunk in message.chunks if chunk.get("type") == kind]


def _of_indexes(chunks: list[Frame], *, is_whole: bool) -> Iterator[Disagreement]:
    types: dict[int, str] = {}
    ended = set()
    started = {string(chunk.get("blockType")) for chunk in chunks if chunk.get("type") == "block-start"}
    for chunk in chunks:
        kind, index = string(chunk.get("type")) or "", whole(chunk.get("index"))
        block = string(chunk.get("blockType") or member(chunk, "block", "type")) or _BLOCK_OF_DELTA.get(kind)
        if index is None or block is None:
            continue
        if kind == "block-start" and index in types:
            yield "a new index for a new block", f"block-start of {block} at {index} again"
        elif kind != "block-start" and block in started and index not in types:
            yield f"{kind} at the index of its block-start", f"index {index}, which none has"
        elif index in ended:
            yield f"no chunk at index {index} after its block-end", kind
        elif types.setdefault(index, block) != block:
            yield f"only {types[index]} at index {index}", f"{kind} of {block}"
        if kind == "block-end":
            ended.add(index)
    ended_types = {types[index] for index in ended if index in types}
    unended = [index for index, block in types.items() if block in ended_types and index not in ended]
    if unended and is_whole:
        yield "a block-end for each block of a type, or for none", f"none at index {unended[0]}"


def _of_ends(message: AssistantMessage, reply: Reply) -> Iterator[Disagreement]:
    blocks = [chunk.get("block") for chunk in _of_kind(message, "block-end")]
    for kind, text in (("text", message.text), ("reasoning", message.reasoning)):
        if (texts := texts_of(blocks, kind)) and joined(texts) != text:
            expected, actual = contrast(text, joined(texts))
            yield f"block-end with the {kind} {expected}", actual
    calls = [identity(block) for block in message.calls]
    for block in () if reply.length else blocks:
        if member(block, "type") == "tool-call" and identity(block) not in calls:
            yield f"block-end with one of the calls {show(calls)}", show(identity(block))


def identity(block: object) -> list[object]:
    """Of a block that is a tool call."""
    return [member(block, name) for name in ("id", "name", "arguments")]


def _of_call_deltas(message: AssistantMessage, reply: Reply) -> Iterator[Disagreement]:
    pieces: dict[int | str | None, list[str]] = {}
    ids = [block.get("id") for block in message.calls]
    for chunk in _of_kind(message, "tool-call-delta"):
        if chunk.get("id") and chunk["id"] not in ids:
            yield f"a tool-call-delta of one of the calls {show(ids)}", show(chunk["id"])
        index = whole(chunk.get("index"))
        call = string(chunk.get("id")) if index is None else index
        pieces.setdefault(call, []).append(string(chunk.get("argumentsDelta")) or "")
    arguments = [block.get("arguments") for block in message.calls]
    discarded = "{}" if "braces-first" in reply.spelling else ""  # a delta cannot be taken back
    for streamed in (joined(texts) for call, texts in pieces.items() if call is not None):
        if streamed and streamed not in arguments and streamed.removeprefix(discarded) not in arguments:
            yield f"tool-call-deltas that add up to one of {show(arguments)}", show(streamed)


def _of_summaries(message: AssistantMessage, reply: Reply) -> Iterator[Disagreement]:
    for chunk in _of_kind(message, "usage")[-1:] if message.usage else ():
        for name in ("inputTokens", "outputTokens"):
            if member(chunk, "usage", name) != member(message.usage, name):
                yield f"a usage chunk with {show(message.usage)}", show(chunk.get("usage"))
    kinds = ["max-tokens"] if reply.length else ["tool-calls"] if reply.calls else ["stop"]
    if reply.calls and {"calls-with-stop", "finish-twice"}.intersection(reply.spelling):
        kinds.append("stop")
    for chunk in _of_kind(message, "finish"):
        kind = member(chunk, "reason", "kind")
        if kind in ("stop", "tool-calls", "max-tokens", "error") and kind not in kinds:
            yield f"a finish chunk with {kinds[0]}", kind
