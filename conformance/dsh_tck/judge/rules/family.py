"""Parents and children: `subagent.started` and `subagent.finished`."""

from dataclasses import dataclass

from dsh_tck.core.wire import Frame, Json, contrast, joined, objects, show, string, texts_of
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.session import SessionRules

STATUS_OF_OUTCOME = {"completed": "ok", "error": "error"}


@dataclass(slots=True)
class Child:
    parent: str | None
    started_at: int
    finished_at: int | None = None
    turns_at_finish: int = 0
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
        self._finished_unseen: dict[str, int] = {}

    def root_of(self, session: str) -> str:
        seen = {session}
        while (child := self.children.get(session)) and child.parent is not None and child.parent not in seen:
            session = child.parent
            seen.add(session)
        return session

    def started(self, child: SessionRules, parent: SessionRules | None) -> None:
        report = self._ledger.report
        self._ledger.exercised.update(("subagent.started-first", "subagent.started-once"))
        if child.id in self.children:
            report(child.id, "subagent.started-once", "one subagent.started", f"another for {show(child.id)}")
            return
        if child.first_frame_at is not None:
            expected = "subagent.started before this frame of the child"
            report(child.id, "subagent.started-first", expected, "it came later", child.first_frame_at)
        if parent is not None:
            parent.children.append(child.id)
            if parent is child or (parent.first_frame_at is None and parent.id not in self.children):
                report(child.id, "subagent.parent", "the session that delegated", show(parent.id))
        child.origin = "other"
        self.children[child.id] = Child(parent.id if parent else None, self._ledger.at)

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
        if None not in (parent, child.parent) and parent != child.parent:
            report(
                session.id, "subagent.parent", f"{show(child.parent)}, as in subagent.started", show(parent)
            )
        if child.finished_at is not None and child.turns_at_finish == session.turns_started:
            report(session.id, "subagent.finished", "one subagent.finished for one run", "a second one")
        child.finished_at, child.turns_at_finish = self._ledger.at, session.turns_started
        if self._ledger.closing:
            return
        if lifecycle.turn is not None and lifecycle.turn.idle_at is None:
            self._too_early(session.id, self._ledger.at)
        elif lifecycle.turn is None and lifecycle.last_turn is not None:
            self._judge_outcome(session, lifecycle.last_turn.outcome, params)
        elif lifecycle.turn is None and params.get("status") == "ok":
            self._too_early(session.id, self._ledger.at)
        elif lifecycle.turn is None:
            self._finished_unseen[session.id] = self._ledger.at  # too early only if a turn follows

    def _too_early(self, child: str, at: int) -> None:
        expected = "the child's turn/end first"
        self._ledger.report(
            child, "subagent.finished-after-turn-end", expected, "subagent.finished first", at
        )

    def _judge_outcome(self, session: SessionRules, outcome: str | None, params: Frame) -> None:
        self._ledger.exercised.update(("subagent.status", "subagent.last-message"))
        status, wanted = params.get("status"), STATUS_OF_OUTCOME.get(outcome or "")
        if wanted is not None and status in ("ok", "error") and status != wanted:
            self._ledger.report(
                session.id, "subagent.status", f"{show(wanted)} after {outcome}", show(status)
            )
        last, reported = session.content.last_blocks, params.get("lastAssistantMessage", [])
        if last is None:
            self.children[session.id].unsourced_text = joined(texts_of(reported))
        elif type(reported) is list and _gist(last) != _gist(reported):
            self._ledger.report(session.id, "subagent.last-message", *contrast(_gist(last), _gist(reported)))

    def finish(self, sessions: dict[str, SessionRules]) -> None:
        for child, at in self._finished_unseen.items():
            if sessions[child].turns_started:
                self._too_early(child, at)
