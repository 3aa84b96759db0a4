"""What the server sent to the model: that it asked at all, on the right route, with the prompt."""

from collections.abc import Sequence

from dsh_fake_llm import Exchange, Request
from dsh_tck.core.wire import contrast, show
from dsh_tck.drive.prompt import Prompt
from dsh_tck.judge.oracle import history
from dsh_tck.judge.oracle.checker import Checker


def were_made(checker: Checker, earlier: Sequence[Prompt]) -> bool:
    prompt = checker.prompt
    if prompt.exchanges:
        return checker.holds("model.called", True, "", "")
    others = checker.connection.llm.exchanges
    if checker.connection.llm.forgotten:
        return False
    if any(other.key == prompt.key for other in earlier):  # only the history tells such prompts apart
        expected, actual = "a history that holds this prompt once for each time it was sent", "it does not"
        return checker.holds("session.history", False, expected, actual)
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


def compare(checker: Checker, earlier: Sequence[Prompt]) -> None:
    prompt, handshake = checker.prompt, checker.connection.handshake
    params = handshake.params if handshake else {}
    exchanges = [exchange for exchange in prompt.exchanges if not exchange.is_forgotten]
    # Without tools, a request after the answer may be an errand for another model.
    wakes = [e for e in prompt.script.exchanges if e.kind == "follow-up" and e.request.tools]
    for request in (exchange.request for exchange in (*exchanges, *wakes)):
        if "model" in params:
            checker.equal("initialize.model-forwarded", request.model, params["model"])
        if "maxTokens" in params:
            checker.equal("initialize.max-tokens-forwarded", request.max_tokens, params["maxTokens"])
    for request in (exchange.request for exchange in exchanges):
        history.compare_isolation(checker, request)
        history.compare_failed_text(checker, request, [*earlier[-3:], prompt])
        if earlier:
            history.compare_pairing(checker, request)
    if exchanges and _compare_prompt(checker, exchanges[0].request):
        for exchange in dict.fromkeys((exchanges[0], exchanges[-1])):
            if earlier or exchange.step > 1:
                history.compare(checker, exchange, earlier)


def _compare_prompt(checker: Checker, request: Request) -> bool:
    prompt, position = checker.prompt, 0
    sent = "\n".join(message.text for message in request.messages if message.role == "user")
    requirement = "subagent.runs" if prompt.is_delegated else "prompt.verbatim-model"
    for text in prompt.texts:
        position = sent.find(text, position)
        if position < 0:
            own = (message.text for message in reversed(request.messages) if prompt.key in message.text)
            return checker.holds(requirement, False, *contrast("".join(prompt.texts), next(own, sent)))
        position += len(text)
    return checker.holds(requirement, True, "", "")
