"""The assistant messages of a turn against the replies that the model delivered."""

from dsh_fake_llm import FILLER_TEXT, Reply
from dsh_tck.core.wire import contrast, joined, show
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.oracle.failures import SHOULD_BE_NOTICED, fault_kind
from dsh_tck.judge.oracle.history import failed_texts
from dsh_tck.judge.rules.records import AssistantMessage, Turn
from dsh_tck.judge.state import ProcessState, PromptState


def own_messages(process: ProcessState, prompt: PromptState) -> list[AssistantMessage]:
    """A notice may give a turn a further step, which the fake answers with filler."""
    if prompt.turn is None:
        return []
    session = process.rules.session(prompt.session or "")
    may_go_on = bool(session.children) or session.inbox.has_notices
    return [message for message in prompt.turn.messages if not (may_go_on and message.text == FILLER_TEXT)]


def compare(checker: PromptChecker, turn: Turn) -> None:
    prompt, own = checker.prompt, own_messages(checker.process, checker.prompt)
    messages = [message for message in own if message.text or message.reasoning]
    replies = [e.reply for e in prompt.delivered if e.reply.full_text or e.reply.full_reasoning]
    texts = [joined(reply.text_deltas) for reply in replies]
    if not _failed_text_is_absent(checker, messages):
        checker = checker.aside()
    at = messages[-1].at if messages else None
    if len(messages) != len(replies):
        only_reasoning = [m.text for m in messages if m.text] == [text for text in texts if text]
        requirement = "message.reasoning" if only_reasoning else "message.text"
        sent = [[joined(reply.reasoning_deltas), text] for reply, text in zip(replies, texts, strict=True)]
        expected, actual = contrast(sent, [[message.reasoning, message.text] for message in messages])
        checker.holds(
            requirement, False, f"one message for each reply, [reasoning, text]: {expected}", actual, at
        )
        _compare_unpaired(checker.aside(), messages, replies)
        return
    last = prompt.exchanges[-1].reply
    if last.full_text and not last.fails and own[-1] is not messages[-1]:
        expected = "the answer in the turn's last assistant/message, where clients read it"
        checker.holds("message.text", False, expected, "an empty one follows it", own[-1].at)
    had_retries = any(exchange.reply.fails for exchange in prompt.exchanges)
    for message, reply, text in zip(messages, replies, texts, strict=True):
        reasoning = joined(reply.reasoning_deltas)
        rest = checker
        if (reasoning or message.reasoning) and not checker.equal(
            "message.reasoning", message.reasoning, reasoning, message.at
        ):
            rest = checker.aside()
        if not rest.equal("message.text", message.text, text, message.at):
            rest = checker.aside()
        if not had_retries:
            _compare_deltas(rest, message)


def _compare_unpaired(checker: PromptChecker, messages: list[AssistantMessage], replies: list[Reply]) -> None:
    """A wrong count of messages is reported under one requirement, and may break the other too."""
    shown = [message.reasoning for message in messages if message.reasoning]
    checker.equal(
        "message.reasoning", shown, [joined(r.reasoning_deltas) for r in replies if r.full_reasoning]
    )
    if not any(exchange.reply.fails for exchange in checker.prompt.exchanges):
        for message in messages:
            _compare_deltas(checker, message)


def _failed_text_is_absent(checker: PromptChecker, messages: list[AssistantMessage]) -> bool:
    for exchange in checker.prompt.exchanges:
        if requirement := SHOULD_BE_NOTICED.get(fault_kind(exchange.reply)):
            checker.exercise(requirement)
    for text in failed_texts(checker.prompt):
        leak = next((message for message in messages if text in message.reasoning + message.text), None)
        expected = f"no {show(text)} in an assistant/message"
        actual, at = (show(leak.reasoning + leak.text), leak.at) if leak else ("", None)
        if not checker.holds("model.failed-text-not-shown", leak is None, expected, actual, at):
            return False
    return True


def _compare_deltas(checker: PromptChecker, message: AssistantMessage) -> None:
    """The rules hold only the tail of the deltas to the message. With no retry, that must be all."""
    streams_chunks = "assistant/chunk" in checker.process.rules.spec.events
    requirement = "message.deltas-add-up" if streams_chunks else "message.stream-adds-up"
    for whole, streamed in (
        (message.text, message.streamed_text),
        (message.reasoning, message.streamed_reasoning),
    ):
        if streamed != whole and streamed.endswith(whole):
            expected, actual = contrast(whole, streamed)
            checker.holds(requirement, False, f"deltas that add up to {expected}", actual, message.at)
