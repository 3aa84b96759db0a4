"""The response to a request, against what the scenario expects of it."""

from dsh_tck.core.transcript import ExpectedResponse
from dsh_tck.core.wire import member, show
from dsh_tck.judge.oracle.checker import Checker
from dsh_tck.judge.rules.rpc import Call


def _actual(call: Call) -> str:
    return f"the error {show(call.error)}" if call.refused else f"the result {show(call.result)}"


def compare_handshake(checker: Checker, call: Call) -> None:
    checker.check("initialize.accepted", call.accepted, "a result", _actual(call), call.answered_at)


def compare(checker: Checker, wanted: ExpectedResponse, call: Call) -> None:
    code = member(call.error, "code")
    if wanted.code is None:
        holds = call.refused if wanted.outcome == "error" else call.accepted
        expected, actual = "an error" if wanted.outcome == "error" else "a result", _actual(call)
    elif type(code) is int:  # anything else is the envelope's fault
        holds, expected, actual = code == wanted.code, f"code {wanted.code}", f"code {code}"
    else:
        return
    expected = f"{expected} for {wanted.what}"
    checker.check(wanted.requirement, holds, expected, actual, call.answered_at, wanted.requirement)
