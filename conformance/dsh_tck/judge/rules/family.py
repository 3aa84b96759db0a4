"""Parents and children: `subagent.started` and `subagent.finished`.

The two enclose one run of a child, which may have several turns. A finished child may run again.
"""

from dataclasses import dataclass

from dsh_tck.core.wire import Frame, Json, contrast, joined, objects, show, string, texts_of
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.session import SessionRules

STATUS_OF_OUTCOME = {"completed": "ok", "error": "error"}


@dataclass(slots=True)
class Child:
    """A child's latest run."""

    parent: str | None
    started_at: int
    is_plain: bool = False
    """A `subagent` call started it, which asks for no more than a completed turn."""
    turns_at_start: int = 0
    finished_at: int | None = None
    turns_at_finish: int = 0
    outcome: str | None = None
    """Of its last turn."""
    stop_reason: str | None = None
    unsourced_text: str = ""
    """Reported as its last message although it had none, so it must come from a failed attempt."""


def _gist(blocks: Json) -> Json:
    """What a client reads from blocks, without members that a server is free to add."""
    calls = [block.get("id") for block in objects(blocks) if block.get("type") == "tool-call"]
    gist = {
        "text": joined(texts_of(blocks)),
        "reasoning": joined(texts_of(blocks, "reasoning")),
        "calls": calls,
    }
    return {name: value for name, value in gist.items() if value}


class Family:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.children: dict[str, Child] = {}
        self.empty_runs: dict[str, int] = {}
        """Where a child finished with no turn. That is too early only if a turn follows."""

    def root_of(self, session: str) -> str:
        seen = {session}
        while (child := self.children.get(session)) and child.parent is not None and child.parent not in seen:
            session = child.parent
            seen.add(session)
        return session

    def started(self, child: SessionRules, parent: SessionRules | None) -> None:
        report = self._ledger.report
        self._ledger.exercised.update(("subagent.started-first", "subagent.started-once"))
        is_plain = parent is not None and parent.content.open_tools() == {"subagent"}
        if (earlier := self.children.get(child.id)) is not None:
            self._started_again(child, earlier, parent.id if parent else None, is_plain=is_plain)
            return
        if child.first_frame_at is not None:
            expected = "subagent.started before this frame of the child"
            report(child.id, "subagent.started-first", expected, "it came later", child.first_frame_at)
        if parent is not None:
            parent.children.append(child.id)
            if parent is child or (parent.first_frame_at is None and parent.id not in self.children):
                report(child.id, "subagent.parent", "the session that delegated", show(parent.id))
        child.origin = "other"
        self.children[child.id] = Child(parent.id if parent else None, self._ledger.at, is_plain)

    def _started_again(
        self, child: SessionRules, earlier: Child, parent: str | None, *, is_plain: bool
    ) -> None:
        report = self._ledger.report
        if earlier.finished_at is None:
            actual = f"another for {show(child.id)}, which has not finished"
            report(child.id, "subagent.started-once", "one subagent.started for one run", actual)
            return
        if is_plain:
            actual = f"{show(child.id)} again"
            report(child.id, "subagent.started-once", "a new child for a new subagent call", actual)
        self._judge_parent(child.id, earlier, parent)
        self.reopen(child, earlier.parent)

    def reopen(self, child: SessionRules, parent: str | None) -> None:
        """Starts another run of a finished child."""
        self._judge_empty_run(child)
        self.children[child.id] = Child(parent, self._ledger.at, turns_at_start=child.turns_started)
        child.reopen()

    def _judge_parent(self, session: str, child: Child, parent: str | None) -> None:
        if None not in (parent, child.parent) and parent != child.parent:
            expected = f"{show(child.parent)}, as in subagent.started"
            self._ledger.report(session, "subagent.parent", expected, show(parent))

    def finished(self, session: SessionRules, params: Frame) -> None:
        report, lifecycle = self._ledger.report, session.lifecycle
        self._ledger.exercised.update(
            ("subagent.finished", "subagent.finished-after-turn-end", "subagent.agent-id")
        )
        if session.id not in self.children:
            at = session.first_frame_at
            report(session.id, "subagent.started-first", "subagent.started for this child", "none", at)
        parent, agent = string(params.get("parentSessionId")), string(params.get("agentId"))
        child = self.children.setdefault(session.id, Child(parent, self._ledger.at))
        if agent is not None and agent != session.id:
            report(session.id, "subagent.agent-id", f"agentId {show(session.id)}", show(agent))
        self._judge_parent(session.id, child, parent)
        if child.finished_at is not None and child.turns_at_finish == session.turns_started:
            report(session.id, "subagent.finished", "one subagent.finished for one run", "a second one")
        child.finished_at, child.turns_at_finish = self._ledger.at, session.turns_started
        if self._ledger.closing:
            if lifecycle.turn is not None and lifecycle.turn.idle_at is None and params.get("status") == "ok":
                self._too_early(session.id, self._ledger.at)
            return
        has_run = session.turns_started > child.turns_at_start
        if lifecycle.turn is not None and lifecycle.turn.idle_at is None:
            self._too_early(session.id, self._ledger.at)
        elif lifecycle.turn is None and lifecycle.last_turn is not None and has_run:
            self._judge_outcome(session, lifecycle.last_turn.outcome, params)
        elif lifecycle.turn is None and params.get("status") == "ok":
            self._too_early(session.id, self._ledger.at)
        elif lifecycle.turn is None:
            self.empty_runs[session.id] = self._ledger.at

    def _too_early(self, child: str, at: int) -> None:
        expected = "the child's turn/end first"
        self._ledger.report(
            child, "subagent.finished-after-turn-end", expected, "subagent.finished first", at
        )

    def _judge_outcome(self, session: SessionRules, outcome: str | None, params: Frame) -> None:
        self._ledger.exercised.update(("subagent.status", "subagent.last-message"))
        status, wanted = params.get("status"), STATUS_OF_OUTCOME.get(outcome or "")
        child = self.children[session.id]
        child.outcome, child.stop_reason = outcome, string(params.get("stopReason"))
        if outcome == "completed" and child.stop_reason not in (None, "completed") and not child.is_plain:
            wanted = None  # a workflow may ask for more, such as structured output
        if wanted is not None and status in ("ok", "error") and status != wanted:
            self._ledger.report(
                session.id, "subagent.status", f"{show(wanted)} after {outcome}", show(status)
            )
        last, reported = session.content.last_blocks, params.get("lastAssistantMessage", [])
        if last is None:
            child.unsourced_text = joined(texts_of(reported))
        elif type(reported) is list and _gist(last) != _gist(reported):
            self._ledger.report(session.id, "subagent.last-message", *contrast(_gist(last), _gist(reported)))

    def _judge_empty_run(self, session: SessionRules) -> None:
        at = self.empty_runs.pop(session.id, None)
        if at is not None and session.turns_started > self.children[session.id].turns_at_start:
            self._too_early(session.id, at)

    def finish(self, sessions: dict[str, SessionRules]) -> None:
        for child in list(self.empty_runs):
            self._judge_empty_run(sessions[child])
