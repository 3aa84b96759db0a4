"""What a file leaves open. It fails only with proof; else it is named, and its requirement is not passed."""

from collections.abc import Iterator

from dsh_tck.core.wire import show
from dsh_tck.judge.rules import Rules
from dsh_tck.judge.rules.records import ToolUse, Turn
from dsh_tck.judge.rules.session import SessionRules


def _open_turns(rules: Rules) -> Iterator[tuple[SessionRules, Turn]]:
    """Less those that an `idle` has shown to lack their end."""
    for session in rules.sessions.values():
        if (turn := session.lifecycle.turn) is not None and turn.idle_at is None:
            yield session, turn


class _LastStep:
    def __init__(self, session: SessionRules, turn: Turn) -> None:
        lifecycle = session.lifecycle
        self._is_open, self._has_started = lifecycle.step_is_open, lifecycle.step_at > turn.at
        self._reply = next((m for m in turn.messages[-1:] if m.at > lifecycle.step_at), None)
        self._tools: list[ToolUse] = [use for use in turn.tools if use.at > lifecycle.step_at]

    @property
    def has_the_answer(self) -> bool:
        return self._reply is not None and not self._reply.calls and not self._tools

    def waits_for_nothing(self, *, complete: bool) -> bool:
        """Else a tool may be slow, or the model, which between steps may be summing up the history."""
        if not self._is_open:
            return complete or (self._has_started and not self._tools)
        results = sum(use.result is not None for use in self._tools)
        return self._reply is not None and results >= max(len(self._reply.calls), len(self._tools))


def judge_stalled_turns(rules: Rules, waited: int, *, complete: bool) -> None:
    """The client waited in vain for whatever was missing at the line `waited`."""
    for session, turn in _open_turns(rules):
        has_waited = session.lifecycle.moved_at <= waited
        if has_waited and _LastStep(session, turn).waits_for_nothing(complete=complete):
            _report(session, rules)


def judge_open_turns(rules: Rules, *, was_ended: bool) -> None:
    """For a complete file. A client that ends the server cuts short only a turn that has no answer yet."""
    for session, turn in _open_turns(rules):
        if not was_ended or _LastStep(session, turn).has_the_answer:
            _report(session, rules)


def _report(session: SessionRules, rules: Rules) -> None:
    at = session.lifecycle.moved_at
    expected = f"turn/end for turn {session.lifecycle.turn_number.announced}"
    rules.ledger.report(session.id, "turn.closed", expected, "the turn goes no further than this", at)


def left_open(rules: Rules) -> Iterator[str]:
    """What was missing when the file ended, each to follow its name."""
    pending = (c for c in rules.calls.pending.values() if c.method not in ("shutdown", "session/wait"))
    running = (session for session in rules.sessions.values() if session.lifecycle.expects_idle)
    for requirement, missing in (
        ("rpc.answered", [f"the answer to {show(call.method)}" for call in pending]),
        ("status.idle-at-end", [f"the idle of session {show(session.id)}" for session in running]),
        ("turn.closed", [f"the turn/end of session {show(session.id)}" for session, _ in _open_turns(rules)]),
    ):
        if missing:
            rules.ledger.exercised.discard(requirement)
            more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
            advice = "If the server had time to send it, --complete counts that as a failure"
            yield f"ends without {missing[0]}{more}. {advice}"
