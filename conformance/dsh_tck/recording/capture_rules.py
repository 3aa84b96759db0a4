"""Judges a server's stdout alone, which may have been cut at either end.

A capture is whole at its start if it opens with the result of `initialize`. If it does not, a session is
followed from its first event or its next `idle`, and what comes before that is held to the schemas only.
"""

from dsh_spec import Spec
from dsh_tck.core.wire import Frame, member, objects, show, string
from dsh_tck.judge.rules.family import Child
from dsh_tck.judge.rules.inbox import from_user
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.rules.session import SessionRules
from dsh_tck.judge.rules.shapes import METHOD_OF_MEMBER
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.open_ends import judge_open_turns

MAX_UNPAIRED = 5000
_SIGNS_OF_A_PROMPT = frozenset({"agent/inbox/spliced", "user/message"})


class Receipts:
    """Pairs results with receipts by id alone, since a result does not name its session."""

    def __init__(self) -> None:
        self.paired = self.accepted = self.run = 0
        self.missing: dict[str, int] = {}
        """The ids of results that have no receipt yet, and where each result stands."""
        self.ran_without: set[str] = set()
        self._early: dict[str, None] = {}

    def result(self, message_id: str, at: int) -> None:
        self.accepted += 1
        if message_id in self._early:
            del self._early[message_id]
            self.paired += 1
        elif len(self.missing) < MAX_UNPAIRED:
            self.missing[message_id] = at

    def receipt(self, message_id: str) -> None:
        if self.missing.pop(message_id, None) is not None:
            self.paired += 1
            return
        if len(self._early) == 2 * MAX_UNPAIRED:  # a child's receipts have no result
            self._early = dict.fromkeys(list(self._early)[MAX_UNPAIRED:])
        self._early[message_id] = None

    def ran(self, message_id: str | None) -> None:
        self.run += 1
        if message_id in self.missing:
            self.ran_without.add(message_id)


class CaptureRules(LongRules):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, sees_client=False)
        self.from_start = False
        self.unfollowed_frames = 0
        self.receipts = Receipts()
        self.empty_result_at: int | None = None
        """If no prompt was accepted after it, this may be the answer to `shutdown`."""
        self._running_unfollowed: set[str] = set()

    def _response(self, frame: Frame) -> Call | None:
        super()._response(frame)
        result = frame.get("result")
        if result == {}:
            self.empty_result_at = self.ledger.at
        for name, method in METHOD_OF_MEMBER.items():
            if member(result, name) is not None:
                self.shapes.result(method, result, None)
                self.from_start |= method == "initialize" and not self.unfollowed_frames
        if message_id := string(member(result, "messageId")):
            self.receipts.result(message_id, self.ledger.at)
            self.empty_result_at = None
        return None

    def _notification(self, frame: Frame, method: str) -> SessionRules | None:
        if not self.from_start and not self._follows(frame, method):
            self.unfollowed_frames += 1
            event_type = string(member(frame, "params", "event", "type"))
            self.shapes.notification(frame, method, event_type, None)
            return None
        session = LongRules._notification(self, frame, method)
        if session is not None and method == "session.event":
            try:
                event = frame["params"]["event"]
                if event["type"] not in _SIGNS_OF_A_PROMPT:
                    return session
            except (KeyError, TypeError):  # the schema has reported it
                return session
            self._sign_of_a_prompt(session, event)
        return session

    def _sign_of_a_prompt(self, session: SessionRules, event: Frame) -> None:
        data = event.get("data")
        if event["type"] == "user/message":
            if from_user(data) and session.id not in self.family.children:
                self.receipts.ran(string(member(data, "id")))
            return
        for message in objects(member(data, "inserted")):
            if (message_id := string(message.get("id"))) and from_user(message):
                self.receipts.receipt(message_id)
                session.inbox.accepted(message_id, None)  # or the inbox would keep it, waiting for a request

    def _follows(self, frame: Frame, method: str) -> bool:
        params = frame.get("params")
        if type(params) is not dict:
            return True
        if method == "subagent.started":
            return self._follows_start(params)
        if method == "subagent.finished":
            return self._follows_finish(params)
        session_id = params.get("sessionId")
        if type(session_id) is not str or session_id in self.sessions or self.knows(session_id):
            return True
        status, is_first_event = params.get("status"), member(params, "event", "seq") == 0
        if status == "running":
            self._running_unfollowed.add(session_id)
        elif is_first_event and session_id in self._running_unfollowed:
            self.session(session_id).status("running")
        elif is_first_event and not self.sessions and not self.unfollowed_frames:
            self.session(session_id).lifecycle.status_in_doubt = True  # the cut may have taken `running`
        elif status == "idle":
            self.session(session_id).origin = "other"
            self.session(session_id).status("running")
        if status == "idle" or is_first_event:
            self._running_unfollowed.discard(session_id)
        return status == "idle" or is_first_event

    def _follows_start(self, params: Frame) -> bool:
        parent, child = string(params.get("parentSessionId")), string(params.get("childSessionId"))
        if parent is None or self.knows(parent):
            return True
        if child is not None and self.knows(child):  # a child can be followed before its parent is
            self.family.reopen(self.session(child), parent)
        return False

    def _follows_finish(self, params: Frame) -> bool:
        parent, child = string(params.get("parentSessionId")), string(params.get("childSessionId"))
        if child is None:
            return True
        if not self.knows(child):
            return False
        session, at = self.session(child), self.ledger.at
        if child in self.family.children:
            return True
        # The start of this run was cut off. The child may run again.
        self.family.children[child] = Child(parent, at, finished_at=at, turns_at_finish=session.turns_started)
        return False

    def finish_capture(self, *, shut_down: bool, complete: bool) -> None:
        """`shut_down`: it ends with the answer to `shutdown`. `complete`: the server had no more to say."""
        ledger, receipts = self.ledger, self.receipts
        self.finish(ledger.at if complete else -1)
        if complete:
            judge_open_turns(self, was_ended=self.empty_result_at is not None)
        ledger.exercised -= {"prompt.receipt", "prompt.verbatim-receipt"}
        if receipts.paired:
            ledger.exercised.add("prompt.receipt")
        all_are_due = self.from_start and (complete or receipts.run >= receipts.accepted)
        for message_id, at in receipts.missing.items():
            if all_are_due or message_id in receipts.ran_without:
                expected = f"agent/inbox/spliced with inserted[].id {show(message_id)}"
                ledger.report(None, "prompt.receipt", expected, "no receipt", at)
        for session in self.sessions.values() if shut_down else ():
            if session.lifecycle.expects_idle and not session.inbox.waiting:
                session.lifecycle.idle_is_overdue("no idle before the answer to shutdown")
