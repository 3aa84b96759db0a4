"""The replies of a scenario file that make a server go through a recorded turn again."""

import re
from collections.abc import Callable

from dsh_tck.core.wire import Frame, Json, member, whole
from dsh_tck.sessions.conversation import Call, Failure, Reply

_FAULT_OF_CODE = {
    "TRANSPORT": "reset",
    "STREAM_CLOSED": "truncate",
    "MALFORMED_RESPONSE": "malformed",
    "STREAM_ERROR": "error-event",
}
_NEAREST_FAULT = {"TIMEOUT": "reset-before"}
_STAND_IN_STATUS = 400
_COUNTS = {"inputTokens": "input_tokens", "outputTokens": "output_tokens", "cacheReadTokens": "cached_tokens"}


def of_a_reply(reply: Reply, calls: list[Frame], mask: Callable[[str], str]) -> Frame:
    parts: Frame = {"reasoning": mask(reply.reasoning), "text": mask(reply.text), "calls": calls}
    usage = {key: max(whole(member(reply.usage, name)) or 0, 0) for name, key in _COUNTS.items()}
    if any(usage.values()):
        parts["usage"] = {key: count for key, count in usage.items() if count or key != "cached_tokens"}
    return {key: value for key, value in parts.items() if value}


def is_overflow(attempt: Reply | Failure) -> bool:
    return isinstance(attempt, Failure) and attempt.code == "CONTEXT_WINDOW_EXCEEDED"


def is_reproducible(failure: Failure) -> bool:
    if is_overflow(failure):
        return False
    return _status_of(failure) is not None or failure.code in (*_FAULT_OF_CODE, "EMPTY_RESPONSE")


def _status_of(failure: Failure) -> int | None:
    return failure.status if failure.status is not None and 300 <= failure.status <= 599 else None


def of_a_failure(failure: Failure, mask: Callable[[str], str]) -> Frame:
    if is_overflow(failure):  # its own words would make some servers compact the history
        return {"fault": {"code": _STAND_IN_STATUS, "message": "Stands in for an overflow."}}
    status = _status_of(failure)
    if status is None and failure.code == "EMPTY_RESPONSE":
        return {"text": ""}
    if status is None and (fault := (_FAULT_OF_CODE | _NEAREST_FAULT).get(failure.code)):
        return {"text": mask(failure.text), "fault": fault} if failure.text else {"fault": fault}
    details: Frame = {"code": status or _STAND_IN_STATUS, "message": mask(failure.message)}
    if details["code"] == 429 or details["code"] >= 500:
        details["headers"] = {"Retry-After": "0"}  # a test need not wait as production did
    return {"fault": details}


def stand_in(call: Call) -> Frame:
    """Succeeds or fails as the call did, and does nothing."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:40])
    has_failed = call.result is not None and call.result.is_error
    return {"name": f"stand_in_for_{name}"} if has_failed else {"shell": f"echo stand-in for {name}"}


def folded(replies: list[Frame]) -> list[Json]:
    """As a person would write them: a plain text as such, and one fault for several attempts."""
    result: list[Frame] = []
    for reply in replies:
        previous = {key: value for key, value in result[-1].items() if key != "times"} if result else None
        if previous == reply and ("fault" in reply or reply == {"text": ""}):
            result[-1]["times"] = result[-1].get("times", 1) + 1
        else:
            result.append(dict(reply))
    return [reply["text"] if reply.keys() == {"text"} and reply["text"] else reply for reply in result]
