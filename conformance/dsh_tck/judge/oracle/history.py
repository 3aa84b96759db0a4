"""The history in a model request: all of this session's, once, and nothing else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_fake_llm import Message, Request, markers_in, pairing
from dsh_fake_llm.matching import json_spellings
from dsh_tck.core.prompt import Command
from dsh_tck.core.transcript import ModelRequest
from dsh_tck.core.wire import clip, joined, show
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.oracle.failures import STOPPED_EARLY, fault_kind
from dsh_tck.judge.state import PromptState


class Landmark(NamedTuple):
    role: str
    text: str
    call_id: str | None = None

    def is_in(self, message: Message) -> bool:
        return (message.role, message.call_id) == (self.role, self.call_id) and self.text in message.text


def compare_isolation(checker: PromptChecker, request: Request) -> None:
    if len(checker.process.prompts) > 1:
        foreign = next(_foreign_texts(checker, request), None)
        expected, actual = "this session's history alone", f"also {show(foreign)}, of another session"
        checker.holds("session.isolation", foreign is None, expected, actual)


def _foreign_texts(checker: PromptChecker, request: Request) -> Iterator[str]:
    own, process = checker.prompt, checker.process
    for message in request.messages:
        if message.role == "assistant" and own.root not in process.answered.get(message.text, {own.root}):
            yield message.text
        for marker in markers_in(message.text) if message.role == "user" else ():
            if other := process.by_key.get(marker):
                # A child may inherit its ancestors' history, and a notice may quote any relative's prompt.
                is_relatives = other.is_delegated and message.text == other.prompt.text and own.is_delegated
                if other.root != own.root or (is_relatives and own not in other.family()):
                    yield other.prompt.text


def failed_texts(prompt: PromptState) -> set[str]:
    """The first deltas of each failed attempt that no good reply repeats. A reset may cut off the rest."""
    replies = [exchange.reply for exchange in prompt.exchanges if exchange.reply.fails]
    if replies and fault_kind(prompt.exchanges[-1].reply) in STOPPED_EARLY:
        replies.pop()  # unless it is retried, its text may be kept
    firsts = {text for reply in replies for text in (*reply.text_deltas[:1], *reply.reasoning_deltas[:1])}
    good = [reply.full_text + reply.full_reasoning for reply in prompt.prompt.replies if not reply.fails]
    return {text for text in firsts if text and not any(text in other for other in good)}


def compare_failed_text(checker: PromptChecker, request: Request, prompts: Sequence[PromptState]) -> None:
    said = [m.reasoning + m.text for m in request.messages if m.role == "assistant"]
    sound = {text for prompt in prompts if prompt.is_sound for text in failed_texts(prompt)}
    for text in sorted({text for prompt in prompts for text in failed_texts(prompt)}):
        kept = next((message for message in said if text in message), None)
        replies = (reply for other in checker.process.prompts for reply in other.prompt.replies)
        is_clean = kept is None or any(text in r.full_reasoning + r.full_text for r in replies if not r.fails)
        its_checker = checker if text in sound else checker.aside()
        its_checker.holds(
            "model.failed-text-not-kept", is_clean, f"no {show(text)} in the history", show(kept)
        )


def compare_pairing(checker: PromptChecker, request: Request) -> None:
    unpaired = pairing.unpaired(request.messages)
    checker.holds(
        "model.valid-history", not unpaired, "a result for each call", f"unpaired: {show(unpaired)}"
    )


def compare_placement(checker: PromptChecker, request: Request) -> None:
    if any(message.role == "tool" for message in request.messages):
        problem = pairing.misplaced(request.messages)
        checker.also_holds(
            "model.results-follow-calls", not problem, "each result right after its call", problem
        )


def compare_reasoning(checker: PromptChecker, request: Request, prompts: Sequence[PromptState]) -> None:
    for prompt in prompts:
        for exchange in (e for e in prompt.delivered if e.calls and e.reply.full_reasoning):
            call_id, reasoning = exchange.calls[0].id, joined(exchange.reply.reasoning_deltas)
            for message in (m for m in request.messages if any(call.id == call_id for call in m.calls)):
                expected = f"the reasoning {show(reasoning)} beside the call {show(call_id)}"
                actual = show(message.reasoning) if message.reasoning else "the call alone"
                its_checker = checker if prompt.is_sound else checker.aside()
                its_checker.also_holds(
                    "model.reasoning-returned", reasoning in message.reasoning, expected, actual
                )


def _answers(exchanges: Sequence[ModelRequest], *, with_results: bool) -> Iterator[Landmark]:
    for exchange in exchanges:
        reply = exchange.reply
        if reply.full_text and not reply.length:
            yield Landmark("assistant", joined(reply.text_deltas))
        if with_results and reply.calls and not reply.length:
            prints = reply.calls[0].prints if isinstance(reply.calls[0], Command) else ""
            is_plain = [prints] * 2 == json_spellings(prints)  # a result may be laid out as JSON
            yield Landmark("tool", prints if is_plain else "", exchange.calls[0].id)


def _landmarks(
    own: PromptState, exchange: ModelRequest, history: Sequence[PromptState]
) -> Iterator[Landmark]:
    for prompt in history:
        if prompt.turn is not None and prompt.turn.outcome != "error":
            yield from (Landmark("user", text) for text in prompt.prompt.texts if text.strip())
            yield from _answers(prompt.delivered, with_results=True)
    yield Landmark("user", own.prompt.key)
    # The results of this turn have a requirement of their own.
    yield from _answers(
        [earlier for earlier in own.delivered if earlier.step < exchange.step], with_results=False
    )


def _is_in_order(checker: PromptChecker, exchange: ModelRequest, history: Sequence[PromptState]) -> bool:
    messages, position = exchange.request.messages, 0
    for landmark in _landmarks(checker.prompt, exchange, history):
        found = next((i for i in range(position, len(messages)) if landmark.is_in(messages[i])), None)
        if found is None:
            outline = [f"{m.role}: {clip(m.text, 40)}" for m in messages if m.role != "system"]
            what = f"{landmark.call_id or ''} {show(landmark.text)}".strip()
            expected = f"the {landmark.role} message with {what}, in its place in the history"
            return checker.holds("session.history", False, expected, show(outline, 400))
        position = found
    return True


def compare(checker: PromptChecker, exchange: ModelRequest, history: Sequence[PromptState]) -> None:
    messages = exchange.request.messages
    sound = [p for p in history if p.is_sound and p.turn and p.turn.outcome in ("completed", "max-tokens")]
    if not _is_in_order(checker, exchange, sound):
        # What is left out of a history cannot show what should not be in it.
        checker.cannot_judge("model.failed-text-not-kept", "model.valid-history")
        return
    if len(sound) < len(history):
        _is_in_order(checker.aside(), exchange, history)
    if checker.prompt.is_delegated:
        return  # what it inherits may have the same words
    prompts = (*history, checker.prompt)
    allowed = Counter(("user", text) for prompt in prompts for text in prompt.prompt.texts)
    allowed.update(("assistant", e.reply.full_text) for prompt in prompts for e in prompt.exchanges)
    seen = Counter((message.role, message.text) for message in messages if message.text)
    repeated = [text for (role, text), count in seen.items() if count > allowed.get((role, text), count)]
    checker.holds(
        "session.history", not repeated, "each message once in the history", f"again: {show(repeated)}"
    )
