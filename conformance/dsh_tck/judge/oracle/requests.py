"""What the server sent to the model: that it asked at all, on the right route, with the prompt."""

from collections.abc import Sequence

from dsh_fake_llm import Request
from dsh_tck.core.transcript import ModelRequest
from dsh_tck.core.wire import contrast, show, well_formed
from dsh_tck.judge.oracle import history
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.state import ProcessState, PromptState

SIDE_REQUEST_IN_DOUBT = (
    "the kit cannot tell which model request is the conversation;"
    " name a text or the model of the others in the setting side-requests"
)


def doubt_about(process: ProcessState, prompt: PromptState) -> str | None:
    """Why the model requests of this prompt cannot be judged, if they cannot."""
    if prompt.is_in_doubt:
        return SIDE_REQUEST_IN_DOUBT
    if prompt.exchanges or prompt.is_delegated:
        return None
    if any(request.kind == "scripted" for request in process.arrivals):
        return None  # the server does speak an API of the fake
    return next((request.problem for request in process.arrivals if request.kind == "unsupported"), None)


def were_made(checker: PromptChecker, earlier: Sequence[PromptState]) -> bool:
    prompt = checker.prompt
    if prompt.exchanges:
        return checker.holds("model.called", True, "", "")
    checker.cannot_judge("model.request-valid")
    others = checker.process.arrivals
    if any(
        other.prompt.key == prompt.prompt.key for other in earlier
    ):  # only the history tells such prompts apart
        expected, actual = "a history that holds this prompt once for each time it was sent", "it does not"
        return checker.holds("session.history", False, expected, actual)
    if any(e.kind == "scripted" and e.request.messages and _poses(e, prompt) for e in others):
        expected, actual = "a model request for this prompt alone", "it went along with a later prompt"
        return checker.holds("prompt.turn-each", False, expected, actual)
    if stray := next((e for e in others if e.kind in ("unmatched", "ambiguous", "invalid")), None):
        expected = f"a model request that holds {show(prompt.prompt.text)}"
        return checker.holds("prompt.verbatim-model", False, expected, stray.problem)
    turn = prompt.turn
    actual = f"none; the turn ended with {turn.ending}" if turn else "none"
    return checker.holds("model.called", False, "a request to the model endpoint", actual)


def _poses(exchange: ModelRequest, prompt: PromptState) -> bool:
    """Whether the prompt stands after the last answer in the request."""
    messages = exchange.request.messages
    answered = max((i for i, message in enumerate(messages) if message.role != "user"), default=-1)
    return any(prompt.prompt.key in message.text for message in messages[answered + 1 :])


def compare(checker: PromptChecker, earlier: Sequence[PromptState]) -> None:
    prompt, handshake = checker.prompt, checker.process.rules.handshake
    params = handshake.params if handshake and isinstance(handshake.params, dict) else {}
    if handshake is None:
        checker.cannot_judge("initialize.model-forwarded", "initialize.max-tokens-forwarded")
    exchanges = prompt.exchanges
    # Without tools, a request after the answer may be a side request to another model.
    wakes = [e for e in prompt.requests if e.kind == "follow-up" and e.request.tools]
    for request in (exchange.request for exchange in (*exchanges, *wakes)):
        if "model" in params:
            checker.equal("initialize.model-forwarded", request.model, params["model"])
        if "maxTokens" in params:
            checker.equal("initialize.max-tokens-forwarded", request.max_tokens, params["maxTokens"])
        checker.also_holds("model.request-valid", not request.objection, "a valid request", request.objection)
        history.compare_placement(checker, request)
    for request in (exchange.request for exchange in exchanges):
        history.compare_isolation(checker, request)
        history.compare_failed_text(checker, request, [*earlier[-3:], prompt])
        if earlier:
            history.compare_pairing(checker, request)
    if not _compare_prompt(checker, exchanges[0].request):
        checker = checker.aside()
    for exchange in dict.fromkeys((exchanges[0], exchanges[-1])):
        if earlier or exchange.step > 1:
            history.compare(checker, exchange, earlier)
            history.compare_reasoning(checker, exchange.request, [*earlier, prompt])


def _compare_prompt(checker: PromptChecker, request: Request) -> bool:
    prompt, position = checker.prompt, 0
    sent = "\n".join(message.text for message in request.messages if message.role == "user")
    sent = well_formed(sent)  # some providers refuse a lone surrogate
    requirement = "subagent.runs" if prompt.is_delegated else "prompt.verbatim-model"
    for text in map(well_formed, prompt.prompt.texts):
        position = sent.find(text, position)
        if position < 0:
            own = (
                message.text for message in reversed(request.messages) if prompt.prompt.key in message.text
            )
            return checker.holds(requirement, False, *contrast("".join(prompt.prompt.texts), next(own, sent)))
        position += len(text)
    return checker.holds(requirement, True, "", "")
