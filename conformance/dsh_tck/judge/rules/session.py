"""Numbers the events of one session and hands each to the rule that it concerns."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from dsh_tck.core.wire import Frame, Json, show, whole
from dsh_tck.judge.rules.content import StepContent
from dsh_tck.judge.rules.inbox import Inbox, from_user
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.lifecycle import Lifecycle
from dsh_tck.judge.rules.records import Turn

Origin = Literal["new", "root", "other"]
"""new: known never to have run. root: may have been stored earlier. other: a child, or resumed."""


class SessionRules:
    def __init__(
        self, session_id: str, ledger: Ledger, origin: Origin, *, streams_chunks: bool, keep_turns: bool
    ) -> None:
        self.id, self.origin = session_id, origin
        self._ledger, self._keep_turns = ledger, keep_turns
        self._report = partial(ledger.report, session_id)
        self.lifecycle = Lifecycle(ledger, self._report, self._open_turn, self._close_turn, self._close_step)
        self.inbox = Inbox(ledger, self._report)
        self.content = StepContent(ledger, self._report, streams_chunks=streams_chunks)
        self.turns: list[Turn] = []
        self.turns_started = 0
        self.children: list[str] = []
        self.first_frame_at: int | None = None
        self.next_seq: int | None = None
        self.first_seq: tuple[int, int] | None = None
        """The number, and where it stands."""
        self._reopened: tuple[int, int | None] | None = None
        """Where the latest further run of this child was announced, and `next_seq` at that point."""
        self.directory_change: Frame | None = None
        """The data of the latest."""
        self._runs_started = 0

    def event(self, event_type: str | None, event: Frame) -> None:
        seq = event.get("seq")
        if type(seq) is int and seq == self.next_seq:
            self.next_seq = seq + 1
        else:
            self._unexpected_seq(whole(seq))
        data = event.get("data")
        if type(data) is not dict:
            data = {}
        if event_type == "assistant/chunk":  # nine frames in ten
            self.lifecycle.scope("assistant/chunk", data)
            self.content.chunk(data.get("chunk"))
        elif (handle := _HANDLERS.get(event_type)) is not None:
            if "sourceEventSeqs" in event:
                self._judge_sources(event["sourceEventSeqs"], whole(seq))
            if type(event.get("surfaceOp")) is not dict:  # compaction re-emits old events as replacements
                handle(self, data)

    def _unexpected_seq(self, seq: int | None) -> None:
        if seq is None:  # the schema reports it
            self.next_seq = None if self.next_seq is None else self.next_seq + 1
            return
        self.inbox.mirror.is_whole = self.next_seq is None and (seq == 0 or self.origin == "new")
        if self.next_seq is None:
            self.first_seq = seq, self._ledger.at
            self.lifecycle.may_continue_old_turns = seq != 0 and self.origin != "new"
            if self.origin == "new" or (self.origin == "root" and seq <= 0):
                self._judge_first_seq()
        elif seq > self.next_seq:
            if self._reopened_at() is None:  # reopening a log adds events that are not sent
                actual = f"seq {seq}: the frames in between were lost, or the count skips"
                self._report("event.seq-step", f"seq {self.next_seq}", actual, symptom="gap")
        elif seq != self.next_seq:
            self._report("event.seq-step", f"seq {self.next_seq}", f"seq {seq}")
        self.next_seq = seq + 1

    def reopen(self) -> None:
        """Another run of this child starts."""
        self._reopened = self._ledger.at, self.next_seq
        self.content.last_blocks = None

    def _reopened_at(self) -> int | None:
        """Where it was reopened, if no event has come since."""
        if self._reopened is not None and self._reopened[1] == self.next_seq:
            return self._reopened[0]
        return None

    def _judge_first_seq(self) -> None:
        if self.first_seq is not None:
            self._ledger.exercised.add("event.seq-start")
            seq, at = self.first_seq
            if seq != 0:
                self._report("event.seq-start", "seq 0", f"seq {seq}", at)

    def _judge_sources(self, sources: Json, seq: int | None) -> None:
        if type(sources) is list and seq is not None and not self._ledger.has(self.id, "event.seq-step"):
            later = [source for source in sources if type(source) is int and source >= seq]
            if later:
                self._report("event.source-seqs", f"sources before seq {seq}", show(later))

    def status(self, status: Json) -> None:
        lifecycle = self.lifecycle
        if status == "running":
            self._runs_started += lifecycle.status == "idle"
            lifecycle.running(had_more_to_do=self.inbox.had_more_to_do)
        elif status == "idle":
            if lifecycle.status == "running" and lifecycle.turn is None:
                self.inbox.idle(lifecycle.last_turn)
            lifecycle.idle()
        else:
            lifecycle.unreadable_status()

    def _open_turn(self, number: int | None) -> Turn:
        may_wake = self.inbox.has_notices or (bool(self.children) and not self.inbox.waiting)
        turn = Turn(self._ledger.at, number, may_wake)
        turn.runs_started = self._runs_started
        if self.origin == "root" and not self.turns_started and number == 1:
            self._judge_first_seq()  # its first turn shows that the session is new
        self.turns_started += 1
        if self._keep_turns:
            self.turns.append(turn)
        self.inbox.turn_opened(turn)
        return turn

    def _close_turn(self, turn: Turn) -> None:
        if self.first_seq is not None:
            self._ledger.exercised.update(("event.seq-step", "event.source-seqs"))
        self.inbox.turn_closed(turn)

    def _close_step(self) -> None:
        self.content.step_closed()

    def _user_message(self, data: Frame) -> None:
        turn = self.lifecycle.turn
        if turn is not None and self.children and not from_user(data):
            turn.may_be_unprompted = True
        self.inbox.user_message(data, turn)

    def _failed_attempt(self, data: Frame) -> None:
        self.lifecycle.scope("assistant/attempt", data).failed_attempts += 1

    def _directory_changed(self, data: Frame) -> None:
        self.directory_change = data

    def _tool_result(self, data: Frame) -> None:
        if not self.content.takes_late_result(data):
            self.lifecycle.scope("tool/result", data)
            self.content.tool_result(data)

    def finish(self, waited: int = -1) -> None:
        lifecycle, queue = self.lifecycle, self.inbox.waiting
        lifecycle.finish()
        self.inbox.finish(waited)
        if self.next_seq is not None and (at := self._reopened_at()) is not None and at <= waited:
            self._report("subagent.started-once", "a run after this subagent.started", "none", at)
        if lifecycle.expects_idle and not queue and lifecycle.moved_at <= waited:
            lifecycle.idle_is_overdue("no idle")
        is_stranded = lifecycle.turn is None and queue and max(queue[0].at, lifecycle.moved_at) <= waited
        if is_stranded and not self._ledger.has(self.id, "prompt.queue-after-error"):
            self._report("prompt.runs", "a turn for this prompt", "none", queue[0].at)


_HANDLERS: dict[str | None, Callable[[SessionRules, Frame], object]] = {
    "agent/inbox/spliced": lambda s, data: s.inbox.spliced(data),
    "turn/start": lambda s, data: s.lifecycle.turn_start(data),
    "turn/end": lambda s, data: s.lifecycle.turn_end(data),
    "step/start": lambda s, data: s.lifecycle.step_start(data),
    "step/end": lambda s, data: s.lifecycle.step_end(data),
    "user/message": SessionRules._user_message,
    "assistant/message": lambda s, data: s.content.assistant_message(
        data, s.lifecycle.scope("assistant/message", data)
    ),
    "assistant/attempt": SessionRules._failed_attempt,
    "tool/call": lambda s, data: s.content.tool_call(data, s.lifecycle.scope("tool/call", data)),
    "tool/result": SessionRules._tool_result,
    "working-directory/change": SessionRules._directory_changed,
}
