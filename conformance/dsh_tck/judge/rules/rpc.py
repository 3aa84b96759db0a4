"""Pairs responses with requests."""

from dataclasses import dataclass
from itertools import islice

from dsh_tck.core.wire import Frame, Json, member, show, string
from dsh_tck.judge.rules.ledger import Ledger

Id = str | int | float
MAX_ANSWERED = 10_000  # a second answer to an older id still fails, as rpc.id-echo
MAX_SAFE_INTEGER = 2**53 - 1
MAX_COMPARED = 200  # keeps a flood of bad ids linear


@dataclass(slots=True, eq=False)
class Call:
    at: int
    id: Id
    method: str
    params: Json
    response: Frame | None = None
    answered_at: int | None = None
    shares_its_id: bool = False
    """With another request that was pending, so no response can be told to be its own."""

    @property
    def session(self) -> str | None:
        return string(member(self.params, "sessionId"))

    @property
    def refused(self) -> bool:
        return self.response is not None and self.response.get("error") is not None

    @property
    def accepted(self) -> bool:
        return self.response is not None and not self.refused

    @property
    def result(self) -> Json:
        return member(self.response, "result")

    @property
    def message_id(self) -> Json:
        return member(self.result, "messageId")

    @property
    def error(self) -> Json:
        return member(self.response, "error")


def _usable_id(value: Json) -> Id | None:
    if type(value) is int and MAX_SAFE_INTEGER < abs(value) < 1e300:
        return float(value)  # a server need not keep more of it than JavaScript does
    return value if type(value) in (str, int, float) else None


def _looks_the_same(sent: Id, echoed: Json) -> bool:
    """Whether a careless server could have made the one id of the other."""
    if echoed is None:
        return not sent
    return str(sent) == str(echoed) or (type(sent) is int and f"{sent}.0" == echoed)


class Calls:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.pending: dict[Id, Call] = {}
        self._answered: set[Id] = set()
        self._optional: set[Id | None] = set()  # a line that is no request may get an error, or none
        self._stray: set[Id] = set()
        self._notified = False
        self._asked_by_server: set[Id | None] = set()
        self._shared_ids: dict[Id, int] = {}
        """How many more responses each may get."""
        self.client_faults: dict[str, int] = {}
        """What the client did wrong, and where it first did."""

    def note_client_fault(self, at: int, fault: str) -> None:
        self.client_faults.setdefault(fault, at)

    def client_sent(self, frame: Json) -> Call | None:
        """Takes any parsed line, or None for one that did not parse."""
        method, key = string(member(frame, "method")), _usable_id(member(frame, "id"))
        if method is not None and key is not None:
            self._answered.discard(key)
            call = Call(self._ledger.at, key, method, frame.get("params"))
            if key in self.pending or key in self._shared_ids:
                self._share_id(call)
            else:
                self.pending[key] = call
            return call
        if method is not None and "id" not in frame:
            self._notified = True
            self._ledger.exercised.add("rpc.silent-on-notification")
        elif key is not None and ("result" in frame or "error" in frame):
            if key not in self._asked_by_server:
                self._stray.add(key)
                self._ledger.exercised.add("rpc.silent-on-response")
        else:
            members = frame if type(frame) is list else [frame]
            self._optional |= {None, *(_usable_id(member(item, "id")) for item in members)}
        return None

    def _share_id(self, call: Call) -> None:
        """A server may answer both requests or one, in any order."""
        self.note_client_fault(call.at, "reuses the id of a request that is still pending")
        call.shares_its_id = True
        if first := self.pending.pop(call.id, None):
            first.shares_its_id = True
        self._shared_ids[call.id] = self._shared_ids.get(call.id, 1) + 1

    def is_echo(self, request: Frame) -> bool:
        key = _usable_id(request["id"])
        return key is not None and key in self.pending and self.pending[key].method == request["method"]

    def server_asked(self, frame: Frame) -> None:
        self._asked_by_server.add(_usable_id(frame["id"]))

    def server_answered(self, frame: Frame) -> Call | None:
        """The call that this response settles, if any."""
        key = _usable_id(frame.get("id"))
        call = None if key is None else self.pending.get(key)
        if call is None:
            call = self._judge_unmatched(frame, key)
        if call is not None:
            del self.pending[call.id]
            if len(self._answered) >= MAX_ANSWERED:
                self._answered.clear()
            self._answered.add(call.id)
            call.response, call.answered_at = frame, self._ledger.at
            self._ledger.exercised.update(("rpc.answered", "rpc.answered-once", "rpc.id-echo"))
        return call

    def _judge_unmatched(self, frame: Frame, key: Id | None) -> Call | None:
        report, echoed = self._ledger.report, frame.get("id")
        got = f"a response with id {show(echoed)}" if "id" in frame else "a response with no id"
        if key is not None and key in self._shared_ids:
            self._shared_ids[key] -= 1
            if not self._shared_ids[key]:
                del self._shared_ids[key]
                self._answered.add(key)
            return None
        if key in self._optional:
            return None
        waiting = list(islice(self.pending.values(), MAX_COMPARED))
        alike = [call for call in waiting if _looks_the_same(call.id, key)]
        if key in self._answered and not alike:
            report(None, "rpc.answered-once", "one response", f"a second response with id {show(key)}")
        elif key in self._stray or (key is None and self._stray and not self._notified):
            report(None, "rpc.silent-on-response", "no answer to a stray response", got)
        elif self._notified and not key:
            report(None, "rpc.silent-on-notification", "no answer to a notification", got)
        else:
            call = alike[0] if alike else None
            # An error with no id is more likely about a line that the server could not read.
            if call is None and len(waiting) == 1 and not (key is None and waiting[0].method == "shutdown"):
                call = waiting[0]
            expected = f"id {show(call.id)}" if call else "the id of a pending request"
            report(None, "rpc.id-echo", expected, got)
            return call
        return None
