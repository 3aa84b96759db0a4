"""The values in a turn's messages, against what the model and `initialize` decided."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from dsh_fake_llm import Reply, Usage
from dsh_tck.core.transcript import ModelRequest
from dsh_tck.core.wire import contrast, member, show
from dsh_tck.judge.oracle import chunks
from dsh_tck.judge.oracle.answers import own_messages
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.rules.records import AssistantMessage, ToolResult, Turn, UserMessage
from dsh_tck.judge.state import PromptState

REQUIREMENTS = ("message.source", "message.usage", "message.chunks-agree", "message.tool-calls")


def compare_calls(checker: PromptChecker, turn: Turn) -> None:
    """Whether the calls of a reply that stopped for length stand in its message is free."""
    delivered = checker.prompt.delivered
    sent = [[c.id, c.name, c.raw_arguments] for e in delivered if not e.reply.length for c in e.calls]
    cut_off = [call.id for exchange in delivered if exchange.reply.length for call in exchange.calls]
    blocks = (block for message in turn.messages for block in message.calls if block.get("id") not in cut_off)
    shown = [chunks.identity(block) for block in blocks]
    if sent or shown:
        expected, actual = ("", "") if shown == sent else contrast(sent, shown)
        expected = f"tool-call blocks with [id, name, arguments]: {expected}"
        at = turn.messages[0].at if turn.messages else None
        checker.also_holds("message.tool-calls", shown == sent, expected, actual, at)


def compare(checker: PromptChecker, turn: Turn, history: Sequence[PromptState]) -> None:
    _compare_ids(checker, turn, history)
    exchanges = [exchange for exchange in checker.prompt.delivered if _gives_a_message(exchange.reply)]
    messages = [m for m in own_messages(checker.process, checker.prompt) if m.text or m.reasoning or m.calls]
    if len(messages) < len(exchanges):
        checker.cannot_judge(*REQUIREMENTS)
        return
    retried = {exchange.step for exchange in checker.prompt.exchanges if exchange.reply.fails}
    for exchange, message in zip(exchanges, messages, strict=False):
        _compare_source(checker, message)
        if exchange.reply.usage is not None:
            _compare_usage(checker, exchange.reply.usage, message)
        if exchange.step not in retried:  # nothing need mark where a failed attempt's chunks end
            _compare_chunks(checker, exchange, message)


def _gives_a_message(reply: Reply) -> bool:
    return bool(reply.full_text or reply.full_reasoning or (reply.calls and not reply.length))


def _compare_source(checker: PromptChecker, message: AssistantMessage) -> None:
    handshake = checker.process.rules.handshake
    if handshake is None or member(message.source, "kind") is None:
        checker.cannot_judge("message.source")
        return
    given = {"kind": "model"} | {name: member(handshake.params, name) for name in ("provider", "model")}
    shown = {name: member(message.source, name) for name in given}
    checker.also_holds("message.source", shown == given, f"source {show(given)}", show(shown), message.at)


def _compare_usage(checker: PromptChecker, usage: Usage, message: AssistantMessage) -> None:
    given = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
    if usage.cached_tokens or member(message.usage, "cacheReadTokens"):
        given["cacheReadTokens"] = usage.cached_tokens
    holds = all(member(message.usage, name) == count for name, count in given.items())
    actual = "no usage" if message.usage is None else show(message.usage)
    checker.also_holds("message.usage", holds, f"usage {show(given)}", actual, message.at)


def _compare_chunks(checker: PromptChecker, exchange: ModelRequest, message: AssistantMessage) -> None:
    expected, actual = next(chunks.disagreements(message, exchange.reply), ("", ""))
    checker.also_holds("message.chunks-agree", not expected, expected, actual, message.at)


def _ids_in(turn: Turn) -> Iterator[tuple[str, int]]:
    messages: list[UserMessage | AssistantMessage | ToolResult] = [*turn.prompts, *turn.messages]
    messages += filter(None, (use.result for use in turn.tools))
    return ((message.id, message.at) for message in messages if message.id is not None)


def _compare_ids(checker: PromptChecker, turn: Turn, history: Sequence[PromptState]) -> None:
    """A restart shows ids that count afresh, but is not what is wrong: so no stimulus takes the blame."""
    expect = partial(checker.also_holds, "event.message-ids", stimulus="event.message-ids")
    call = checker.prompt.call
    if call and isinstance(call.message_id, str) and turn.prompts and turn.prompts[0].id is not None:
        shown = turn.prompts[0]
        expected = f"user/message with the messageId {show(call.message_id)}"
        expect(shown.id == call.message_id, expected, show(shown.id), shown.at)
    turns = dict.fromkeys([*(prompt.turn for prompt in history if prompt.turn), turn])
    counts = Counter(name for each in turns for name, _ in _ids_in(each))
    name, at = next(((name, at) for name, at in _ids_in(turn) if counts[name] > 1), (None, None))
    expected, actual = "an id that no other message of the session has", f"{show(name)}, which another has"
    expect(at is None, expected, actual, at)
