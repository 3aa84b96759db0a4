"""The tool calls of a turn: announced as the model made them, answered, and passed back."""

import json
from collections import Counter
from functools import partial

from dsh_fake_llm import Request, ToolCall
from dsh_fake_llm.matching import json_spellings
from dsh_tck.core import wire
from dsh_tck.core.prompt import Command, InvalidCall
from dsh_tck.core.transcript import ModelRequest
from dsh_tck.core.wire import contrast, show
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.rules.records import ToolResult, ToolUse, Turn
from dsh_tck.judge.state import PromptState

LONGEST_UNCUT_RESULT = 1000
"""A server may give the model less of a longer one than it shows."""


def _is_object(arguments: str) -> bool:
    try:
        return isinstance(wire.parse(arguments), dict)
    except ValueError:
        return False


def compare(checker: PromptChecker, turn: Turn) -> bool:
    """Whether the turn got past its tool calls, so that its end can be held to the script."""
    calls = list(checker.prompt.issued_calls())
    ids = Counter(issued.id for _, _, issued, _ in calls)
    got_past = True
    for exchange, scripted, issued, use in calls:
        oddity = _oddity(exchange, ids)
        went_on = _next_request(checker, exchange)
        if oddity is not None:
            checker.exercise(oddity)
            checker.prompt.is_sound = False  # the history may hold such calls in any form
            if turn.outcome in ("error", None) and went_on is None:
                return False
        if not _compare_announcement(checker, issued, use, turn, exact=oddity is None):
            checker, got_past = checker.aside(), False
        requirement, is_error = _expected_result(exchange, scripted, issued)
        if went_on is None:
            _report_early_end(checker, exchange, turn, oddity)
            checker, got_past = checker.aside(), False
        result = use.result if use else None
        if is_error is not None and result is None:
            checker.cannot_judge(requirement)
        if is_error is not None and result is not None:
            expected, actual = f"isError {show(is_error)}", f"{show(result.is_error)}: {show(result.text)}"
            checker.holds(requirement, result.is_error == is_error, expected, actual, result.at)
        if oddity is None:
            _compare_delivery(checker, scripted, issued, result, went_on)
    return got_past


def were_announced(prompt: PromptState) -> bool:
    """Whether each call is a plain one, and has its `tool/call`."""
    calls = list(prompt.issued_calls())
    ids = Counter(call.issued.id for call in calls)
    return all(call.use is not None and _oddity(call.exchange, ids) is None for call in calls)


def _bad_call_in(exchange: ModelRequest) -> str | None:
    """The requirement under which one of its calls has to give an error."""
    verdicts = map(partial(_expected_result, exchange), exchange.reply.calls, exchange.calls)
    return next((requirement for requirement, is_error in verdicts if is_error), None)


def _report_early_end(checker: PromptChecker, exchange: ModelRequest, turn: Turn, oddity: str | None) -> None:
    """A bad call takes the blame, unless the server stops after good ones too, or has got past one."""
    earlier = (other for other in checker.prompt.delivered if other.step < exchange.step)
    stimulus = oddity or (None if any(map(_bad_call_in, earlier)) else _bad_call_in(exchange))
    expected = "another model request, with the tool results"
    checker.holds("tool.results-to-model", False, expected, f"turn/end with {turn.ending}", stimulus=stimulus)


def _oddity(exchange: ModelRequest, ids: Counter[str | None]) -> str | None:
    """The requirement under which a reply's calls may end the turn with an error."""
    if not all(_is_object(call.raw_arguments) for call in exchange.calls):
        return "tool.non-object-arguments"
    return "tool.repeated-ids" if any(ids[call.id] > 1 for call in exchange.calls) else None


def _next_request(checker: PromptChecker, exchange: ModelRequest) -> ModelRequest | None:
    prompt = checker.prompt
    later, steps = prompt.requests[prompt.requests.index(exchange) + 1 :], prompt.exchanges
    return next((request for request in later if request.kind == "follow-up" or request in steps), None)


def _compare_announcement(
    checker: PromptChecker, issued: ToolCall, use: ToolUse | None, turn: Turn, exact: bool
) -> bool:
    if use is None:
        expected = f"tool/call with callId {show(issued.id)}"
        actual = show([other.id for other in turn.tools])
        return checker.holds("tool.call-announced", False, expected, f"the call ids {actual}")
    if exact:
        sent = [issued.name, issued.raw_arguments]
        # A member that is no string is for the schema to report.
        seen = [a if isinstance(a, str) else b for a, b in zip((use.name, use.arguments), sent, strict=True)]
        checker.equal("tool.call-announced", seen, sent, use.at)
    return True


def _expected_result(exchange: ModelRequest, scripted: ToolCall, issued: ToolCall) -> tuple[str, bool | None]:
    """The requirement that decides `isError`, and the value; None where the kit cannot know."""
    if not _is_object(issued.raw_arguments):
        return "tool.non-object-arguments", True if issued.raw_arguments.strip() else None
    if all(tool.name != issued.name for tool in exchange.request.tools):
        return "tool.unknown-is-error", True
    if isinstance(scripted, InvalidCall):
        return "tool.invalid-arguments", True
    return "tool.output", False if isinstance(scripted, Command) else None


def _compare_delivery(
    checker: PromptChecker,
    scripted: ToolCall,
    issued: ToolCall,
    result: ToolResult | None,
    following: ModelRequest | None,
) -> None:
    prints = scripted.prints if isinstance(scripted, Command) else ""
    if result is None or (prints and result.is_error):
        checker = checker.aside()
    elif prints:
        expected, actual = f"a result that holds {show(prints)}", show(result.text)
        if not checker.holds("tool.output", is_in_result(prints, result.text), expected, actual, result.at):
            checker = checker.aside()
    if following is None:
        return
    last = checker.prompt.exchanges[-1]
    for exchange in dict.fromkeys((following, last if last.step > following.step else following)):
        fault = _delivery_fault(exchange.request, issued, prints)
        expected = f"each later model request to hold the call {show(issued.id)} and its result {prints}"
        at = result.at if result else None
        if not checker.holds("tool.results-to-model", not fault, expected.rstrip(), fault, at):
            checker = checker.aside()
    if result is not None and len(result.text) <= LONGEST_UNCUT_RESULT:
        _compare_text(checker, result, _result_in(following.request, issued) or "")


def _compare_text(checker: PromptChecker, result: ToolResult, sent: str) -> None:
    """Either may add to the text, and the model may get it inside JSON."""
    shown = result.text.strip()
    is_whole = is_in_result(shown, sent)
    is_most = 2 * len(sent) > len(shown) and sent.strip() in shown
    expected = f"a model request with the result {show(shown)}"
    checker.also_holds("tool.same-result", is_whole or is_most, expected, show(sent), result.at)


def is_in_result(text: str, result: str) -> bool:
    """A result may be laid out as JSON."""
    return any(spelling in result for spelling in (text, *json_spellings(text)))


def _result_in(request: Request, issued: ToolCall) -> str | None:
    """The latest, since an earlier turn may have used the id."""
    return next((m.text for m in reversed(request.messages) if m.call_id == issued.id), None)


def _as_javascript_reads(arguments: str) -> wire.Json:
    """Arguments may have been parsed and written again, which can round a number."""
    try:
        return json.loads(arguments.encode(errors="replace"), parse_int=float)
    except (ValueError, RecursionError):
        return None


def _delivery_fault(request: Request, issued: ToolCall, prints: str) -> str:
    call = next((call for m in reversed(request.messages) for call in m.calls if call.id == issued.id), None)
    result = _result_in(request, issued)
    if call is None or result is None:
        return "no such call" if call is None else "no result"
    sent, kept = map(_as_javascript_reads, (issued.raw_arguments, call.raw_arguments))
    if call.name != issued.name or any(wire.member(kept, name) != value for name, value in sent.items()):
        return f"the call as {show(call.name)} with {wire.clip(call.raw_arguments)}"
    return "" if is_in_result(prints, result) else f"the result {show(result)}"


def compare_extras(checker: PromptChecker, turn: Turn) -> None:
    """Calls that the model never made, or made in an attempt that failed."""
    scripted = [use for _, _, _, use in checker.prompt.issued_calls()]
    cut_off = {
        call.id for exchange in checker.prompt.delivered if exchange.reply.length for call in exchange.calls
    }
    for use in turn.tools:
        if not any(use is other for other in scripted) and isinstance(use.id, str) and use.id not in cut_off:
            expected, actual = contrast([other.id for other in scripted if other], [u.id for u in turn.tools])
            checker.holds("tool.call-announced", False, f"the calls {expected}", actual, use.at)
            return
