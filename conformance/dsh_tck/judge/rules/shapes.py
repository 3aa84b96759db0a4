"""Holds frames against the schemas, and notes what the schemas do not declare."""

from collections.abc import Callable, Iterable

from dsh_spec import Spec, Violation
from dsh_spec.declared import paths_of
from dsh_tck.core.wire import Frame, Json, clip, member, whole
from dsh_tck.judge.rules.ledger import Ledger

MAX_UNDECLARED = 200

REQUIREMENT_OF_NOTIFICATION = {
    "session.event": "event.envelope",
    "session.status": "status.shape",
    "subagent.started": "subagent.shape",
    "subagent.finished": "subagent.shape",
}
METHOD_OF_MEMBER = {"serverInfo": "initialize", "messageId": "session/prompt"}
"""Tells a result by itself, where its request is not seen."""
_PROMPT = "params/session/prompt"
_KIND_OF_FAMILY = {"event": "event", "notification": "notification", "server-params": "server request"}
# A wrong count is for the rule that counts to report, although the schema sees it too.
COUNTERS = {("event", "seq"), ("data", "turn"), ("data", "step")}


def _pointer(path: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


class Shapes:
    def __init__(self, spec: Spec, ledger: Ledger) -> None:
        self._spec = spec
        self._ledger = ledger
        self._quick: dict[tuple[str, str | None], Callable[[object], bool]] = {}
        self.undeclared: set[str] = set()
        self.events: set[str] = set()
        """The declared types that have come."""
        self.clients_own: set[str] = set()
        """Names of undeclared members and types in prompts, which events may show as they came."""

    def notification(self, frame: Frame, method: str, event_type: str | None, session: str | None) -> None:
        quick = self._quick.get((method, event_type))
        if quick is None:
            if method not in self._spec.notifications:
                self._note("notification", [method])
                self._hold("rpc.envelope", "jsonrpc/notification", frame, "a notification", session)
                return
            if event_type is not None and event_type not in self._spec.events:
                self._note("event", [event_type])
                event_type = None
            quick = self._quick.get((method, event_type)) or self._first_of_its_kind(method, event_type)
        if not quick(frame):
            self._look_closely(frame, method, event_type, session)

    def _first_of_its_kind(self, method: str, event_type: str | None) -> Callable[[object], bool]:
        self._ledger.exercised.add(REQUIREMENT_OF_NOTIFICATION.get(method, "rpc.envelope"))
        if event_type is not None:
            self._ledger.exercised.add("event.shape")
            self.events.add(event_type)
        quick = self._quick[method, event_type] = self._spec.closed_notification_check(method, event_type)
        return quick

    def _look_closely(self, frame: Frame, method: str, event_type: str | None, session: str | None) -> None:
        requirement = REQUIREMENT_OF_NOTIFICATION.get(method, "rpc.envelope")
        params = frame.get("params")
        self._hold("rpc.envelope", "jsonrpc/notification", frame, "a notification", session)
        self._hold(requirement, f"notification/{method}", params, method, session)
        if event_type is not None:
            self._hold("event.shape", f"event/{event_type}", member(params, "event"), event_type, session)

    def prompt(self, params: Json) -> None:
        if len(self.clients_own) < MAX_UNDECLARED and not self._spec.closed_check(_PROMPT)(params):
            parts = self._spec.undeclared_parts(_PROMPT, params)
            self.clients_own.update(part.name for part in parts if part.path.startswith("contentBlocks"))

    def request(self, frame: Frame) -> None:
        method, params = frame["method"], frame.get("params", {})
        self._hold("rpc.envelope", "jsonrpc/request", frame, "a request", None)
        if method in self._spec.server_requests:
            self._hold("rpc.envelope", f"server-params/{method}", params, method, None)
        else:
            self._note("server request", [method])

    def response(self, frame: Frame) -> None:
        self._hold("rpc.envelope", "jsonrpc/response", frame, "a response", None)

    def result(self, method: str, result: Json, session: str | None) -> None:
        if method in self._spec.methods:
            self._hold("rpc.result-shape", f"result/{method}", result, f"the result of {method}", session)

    def _hold(self, requirement: str, schema: str, value: Json, subject: str, session: str | None) -> None:
        self._ledger.exercised.add(requirement)
        if self._spec.closed_check(schema)(value):
            return
        self.note_undeclared(schema, value)
        if self._ledger.has(session, requirement):
            return  # explaining is slow, and a flood of bad frames has one cause
        faults = [v for v in self._spec.violations(schema, value) if not self._is_miscount(v, value)]
        if faults:
            expected = "; ".join(f"{_pointer(v.path) or 'the value'}: {v.expected}" for v in faults[:3])
            actual = "; ".join(f"{_pointer(v.path) or 'the value'}: {v.actual}" for v in faults[:3])
            self._ledger.report(session, requirement, f"in {subject}, {expected}", actual)

    @staticmethod
    def _is_miscount(violation: Violation, value: Json) -> bool:
        path = violation.path
        return path in COUNTERS and whole(member(value, *map(str, path))) in (0, -1)

    def note_undeclared(self, schema: str, value: Json) -> None:
        family, _, name = schema.partition("/")
        if schema not in self._spec.documents and family in _KIND_OF_FAMILY:
            self._note(_KIND_OF_FAMILY[family], [name])
        parts = (p for p in self._spec.undeclared_parts(schema, value) if p.name not in self.clients_own)
        self._note("member", (f"{schema}: {path}" for path in paths_of(parts)))

    def _note(self, kind: str, names: Iterable[str]) -> None:
        for name in names:
            if len(self.undeclared) < MAX_UNDECLARED:
                self.undeclared.add(f"{kind} {clip(name)}")
