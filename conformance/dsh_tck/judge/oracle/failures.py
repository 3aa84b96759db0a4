"""How a turn ended, and what the server did about the model's failures."""

from itertools import pairwise

from dsh_fake_llm import FAILURE_TEXT, Reply, Status
from dsh_tck.core.prompt import describe_reply
from dsh_tck.core.wire import Json, member, show
from dsh_tck.judge.oracle.checker import PromptChecker
from dsh_tck.judge.rules.records import Turn

CODE_OF_FAULT = {
    "400": "INVALID_REQUEST",
    "401": "AUTH",
    "402": "QUOTA",
    "429": "RATE_LIMIT",
    "5xx": "SERVER",
    "reset": "TRANSPORT",
    "reset-before": "TRANSPORT",
    "empty": "EMPTY_RESPONSE",
    "truncate": "STREAM_CLOSED",
    "malformed": "MALFORMED_RESPONSE",
}
PASSING_FAULTS = ("429", "5xx", "reset", "reset-before", "empty")
LASTING_FAULTS = ("400", "401", "402")
SHOULD_BE_NOTICED = {"no-finish-reason": "model.no-finish-reason", "error-event": "model.error-event"}
STOPPED_EARLY = ("content-filter", "out-of-resources")
LONGEST_RETRY_AFTER = 10
CLOCK_TOLERANCE = 0.05


def fault_kind(reply: Reply) -> str:
    if isinstance(reply.fault, Status):
        return "5xx" if reply.fault.code >= 500 else str(reply.fault.code)
    return reply.fault or ("empty" if reply.fails else "")


def _retry_after(reply: Reply) -> int:
    headers = reply.fault.headers if isinstance(reply.fault, Status) else {}
    value = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
    return int(value) if value.isdecimal() else 0


def compare_retries(checker: PromptChecker) -> None:
    exchanges, turn = checker.prompt.exchanges, checker.prompt.turn
    may_be_woken = bool(checker.prompt.children)  # a child's notice looks much like a retry
    for failed, following in pairwise([*exchanges, None]):
        if failed is None or not failed.reply.fails:
            continue
        kind, delay, what = fault_kind(failed.reply), _retry_after(failed.reply), describe_reply(failed.reply)
        was_noticed = following is not None or (turn is not None and turn.outcome == "error")
        if kind in PASSING_FAULTS and was_noticed and failed.attempt == 1 and delay <= LONGEST_RETRY_AFTER:
            checker.also_holds("model.retries", bool(following), f"a retry after: {what}", "none")
        if kind in LASTING_FAULTS and not may_be_woken:
            checker.also_holds("model.no-futile-retry", not following, f"no retry after: {what}", "a retry")
        if following is not None and delay:
            waited = checker.process.arrivals[following] - checker.process.arrivals[failed]
            expected, actual = f"a retry after {delay} s or more", f"one after {waited:.2f} s"
            checker.also_holds("model.retry-after", waited >= delay - CLOCK_TOLERANCE, expected, actual)


def requirement_of_ending(reply: Reply) -> str:
    """For a turn whose last reply this is."""
    if fault_kind(reply) in STOPPED_EARLY:
        return "model.stopped-early"
    if reply.fails:
        return SHOULD_BE_NOTICED.get(fault_kind(reply), "model.failure-is-error")
    return "turn.max-tokens" if reply.length else "turn.completed"


def compare_outcome(checker: PromptChecker, turn: Turn) -> bool:
    """Whether the turn ended as its last reply demands."""
    reply, at = checker.prompt.exchanges[-1].reply, turn.ended_at
    actual, requirement = turn.ending, requirement_of_ending(reply)
    if turn.outcome is None:
        checker.cannot_judge(requirement)
        checker.prompt.is_sound &= not reply.fails
        return not reply.fails  # the rules report a turn/end that is missing or has no reason
    if not reply.fails:
        outcome = "max-tokens" if reply.length else "completed"
        expected = f"turn/end with {outcome} after: {describe_reply(reply)}"
        if reply.calls and not reply.length:
            return True  # the script has no more steps, or the tool checks have reported it
        return checker.holds(requirement, turn.outcome == outcome, expected, actual, at)
    kind = fault_kind(reply)
    checker.exercise("model.failure-ends-turn")
    expected = f"turn/end with error after: {describe_reply(reply)}"
    if kind in STOPPED_EARLY:
        holds = turn.outcome not in ("completed", "max-tokens")
        checker.holds(requirement, holds, expected, actual, at)
        return False  # whether the text so far is shown is free
    if kind not in (*CODE_OF_FAULT, *SHOULD_BE_NOTICED, "200"):
        return turn.outcome == "error"  # other statuses are free
    if not checker.holds(requirement, turn.outcome == "error", expected, actual, at):
        return False
    if kind in CODE_OF_FAULT and isinstance(code := member(turn.error, "code"), str):
        expected = f"{CODE_OF_FAULT[kind]} after: {describe_reply(reply)}"
        checker.also_holds("model.error-codes", code == CODE_OF_FAULT[kind], expected, show(code))
    if turn.error:
        _compare_details(checker, reply, turn.error)
    return True


def _compare_details(checker: PromptChecker, reply: Reply, error: Json) -> None:
    message = str(member(error, "message"))
    if reply.fault == "error-event":
        holds, expected = FAILURE_TEXT in message, f"an error that quotes {show(FAILURE_TEXT)}"
    elif isinstance(status := reply.fault, Status) and status.code > 200 and not status.is_html:
        holds = member(error, "status") == status.code and status.message in message
        expected = f"an error with status {status.code} that quotes {show(status.message)}"
    else:
        return
    checker.also_holds("model.error-details", holds, expected, show(error))
