"""What the server sent to the model: the route, the prompt and the history."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dsh_fake_llm import Exchange, Message, Request, markers_in
from dsh_tck.drive.prompt import Prompt
from dsh_tck.oracle.checker import Checker
from dsh_tck.wire import contrast, joined, show


def _user_text(request: Request) -> str:
    return "\n".join(message.text for message in request.messages if message.role == "user")


def were_made(checker: Checker) -> bool:
    prompt = checker.prompt
    if prompt.exchanges:
        return checker.holds("model.called", True, "", "")
    others = checker.connection.llm.exchanges
    if checker.connection.llm.forgotten:
        return False
    if any(e.kind == "scripted" and e.request.messages and _poses(e, prompt) for e in others):
        expected, actual = "a model request for this prompt alone", "it went along with a later prompt"
        return checker.holds("prompt.turn-each", False, expected, actual)
    if stray := next((e for e in others if e.kind in ("unmatched", "ambiguous", "invalid")), None):
        expected = f"a model request that holds {show(prompt.script.prompt)}"
        return checker.holds("prompt.verbatim-model", False, expected, stray.problem)
    turn = prompt.turn
    actual = f"none; the turn ended with {turn.ending}" if turn else "none"
    return checker.holds("model.called", False, "a request to the model endpoint", actual)


def _poses(exchange: Exchange, prompt: Prompt) -> bool:
    """Whether the prompt stands after the last answer in the request."""
    messages = exchange.request.messages
    answered = max((i for i, message in enumerate(messages) if message.role != "user"), default=-1)
    return any(prompt.key in message.text for message in messages[answered + 1 :])


def compare(checker: Checker, history: Sequence[Prompt]) -> None:
    prompt, handshake = checker.prompt, checker.connection.handshake
    params = handshake.params if handshake else {}
    exchanges = [exchange for exchange in prompt.exchanges if not exchange.is_forgotten]
    for request in (exchange.request for exchange in exchanges):
        if "model" in params:
            checker.equal("initialize.model-forwarded", request.model, params.get("model"))
        if "maxTokens" in params:
            checker.equal("initialize.max-tokens-forwarded", request.max_tokens, params["maxTokens"])
        _compare_isolation(checker, request)
        _compare_failed_text(checker, request, [*history[-3:], prompt])
        if history:
            _compare_pairing(checker, request)
    if exchanges and prompt.call is not None:
        _compare_prompt(checker, exchanges[0].request)
        if history:
            for exchange in dict.fromkeys((exchanges[0], exchanges[-1])):
                _compare_history(checker, exchange.request, history)


def _compare_prompt(checker: Checker, request: Request) -> None:
    sent, position = _user_text(request), 0
    for text in checker.prompt.texts:
        position = sent.find(text, position)
        if position < 0:
            own = (m.text for m in reversed(request.messages) if checker.prompt.key in m.text)
            checker.holds(
                "prompt.verbatim-model", False, *contrast("".join(checker.prompt.texts), next(own, sent))
            )
            return
        position += len(text)
    checker.holds("prompt.verbatim-model", True, "", "")


def _compare_isolation(checker: Checker, request: Request) -> None:
    known = checker.connection.prompts
    if len(known) > 1:
        quoted = (known.get(marker) for marker in markers_in(_user_text(request)))
        foreign = next((other for other in quoted if other and other.root != checker.prompt.root), None)
        actual = (
            f"also the prompt {show(foreign.script.prompt)} of session {show(foreign.root)}"
            if foreign
            else ""
        )
        checker.holds("session.isolation", foreign is None, "this session's history alone", actual)


def _compare_failed_text(checker: Checker, request: Request, prompts: Sequence[Prompt]) -> None:
    said = [message.text for message in request.messages if message.role == "assistant"]
    for prompt in prompts:
        for text in failed_texts(prompt) if prompt.is_sound else ():
            good = (
                r.full_text
                for p in checker.connection.prompts.values()
                for r in p.script.replies
                if not r.fails
            )
            kept = next((message for message in said if text in message), None)
            is_clean = kept is None or any(text in other for other in good)
            checker.holds(
                "model.failed-text-not-kept", is_clean, f"no {show(text)} in the history", show(kept)
            )


def failed_texts(prompt: Prompt) -> set[str]:
    """The first delta of each failed attempt: a reset may have cut off the rest."""
    return {e.reply.text_deltas[0] for e in prompt.exchanges if e.reply.fails and e.reply.full_text} - {""}


def _compare_pairing(checker: Checker, request: Request) -> None:
    calls = Counter(call.id for message in request.messages for call in message.calls)
    results = Counter(message.call_id for message in request.messages if message.role == "tool")
    unpaired = [
        call_id for call_id in calls.keys() | results.keys() if not (calls[call_id] and results[call_id])
    ]
    checker.holds(
        "model.valid-history", not unpaired, "a result for each call", f"unpaired: {show(unpaired)}"
    )


def _landmarks(prompt: Prompt) -> Iterator[tuple[str, str]]:
    """What the history must hold of an earlier turn, in order: a role and a text or call id."""
    if prompt.is_sound and prompt.turn is not None and prompt.turn.outcome in ("completed", "max-tokens"):
        yield "user", prompt.key
        for exchange in prompt.delivered:
            if exchange.reply.full_text and not exchange.reply.length:
                yield "assistant", joined(exchange.reply.text_deltas)
            if exchange.calls and not exchange.reply.length:
                yield "tool", exchange.calls[0].id or ""


def _holds(message: Message, role: str, text: str) -> bool:
    return message.role == role and (message.call_id == text if role == "tool" else text in message.text)


def _compare_history(checker: Checker, request: Request, history: Sequence[Prompt]) -> None:
    messages, position = request.messages, 0
    landmarks = [*(mark for earlier in history for mark in _landmarks(earlier)), ("user", checker.prompt.key)]
    for role, text in landmarks:
        found = next((i for i in range(position, len(messages)) if _holds(messages[i], role, text)), None)
        if found is None:
            outline = [f"{m.role}: {m.text[:40]}" for m in messages if m.role != "system"]
            expected = f"the {role} message with {show(text)}, in its place in the history"
            checker.holds("session.history", False, expected, show(outline, 400))
            return
        position = found
    posed = Counter(message.text for message in messages if message.role == "user")
    repeated = [
        p.script.prompt for p in (*history, checker.prompt) if p.script.marker and posed[p.script.prompt] > 1
    ]
    checker.holds(
        "session.history", not repeated, "each prompt once in the history", f"twice: {show(repeated)}"
    )
