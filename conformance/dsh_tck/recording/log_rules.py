"""Judges a session log. It holds the events of one session, and no status, response or notification."""

from dsh_spec import Spec
from dsh_tck.core.wire import Frame, member
from dsh_tck.judge.rules.process import Subject
from dsh_tck.judge.rules.session import SessionRules
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.open_ends import judge_open_turns
from dsh_tck.recording.session_log import as_sent
from dsh_tck.recording.source import damaged_log

NOT_IN_A_LOG = (
    *("framing.", "rpc.", "status.", "initialize.", "subagent.", "shutdown.", "exit."),
    *("prompt.verbatim-receipt", "prompt.no-idle-between", "prompt.queue-after-error"),
)
"""The starts of the ids of such requirements."""
_MENDED_ON_REOPENING = ("tool.one-result", "step.closed")


class LogRules(LongRules):
    def __init__(self, spec: Spec, name: str, session_id: str) -> None:
        super().__init__(spec, sees_client=False)
        self._name, self.origins[session_id] = name, "new"
        self._own = self.session(session_id)
        self._own.status("running")

    def _damaged_line(self, text: str, actual: str) -> Subject:
        raise damaged_log(self._name, self.ledger.at)

    def _notification(self, frame: Frame, method: str) -> SessionRules | None:
        params = frame["params"]
        for event in as_sent(params["event"]):
            super()._notification(frame | {"params": params | {"event": event}}, method)
            self._follow_a_reopening(event)
        return self._own

    def _follow_a_reopening(self, event: Frame) -> None:
        """A later process closes the turn that was cut off, and may drop the queue. No client sees that."""
        kind, data, inbox = member(event, "type"), member(event, "data"), self._own.inbox
        if kind == "agent/inbox/spliced" and member(data, "outcome") is not None:
            inbox.waiting = [prompt for prompt in inbox.waiting if inbox.mirror.holds(prompt.id)]
        elif kind == "turn/end" and (turn := self._own.lifecycle.last_turn) and turn.outcome == "interrupted":
            for requirement in _MENDED_ON_REOPENING:
                self.ledger.retract(self._own.id, requirement, since=turn.at)

    def finish_log(self, *, complete: bool) -> None:
        self._own.lifecycle.expects_idle = False
        self.finish()
        if complete:
            judge_open_turns(self, was_ended=True)
        self.ledger.exercised = {name for name in self.ledger.exercised if not name.startswith(NOT_IN_A_LOG)}
