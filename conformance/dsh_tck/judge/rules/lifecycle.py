"""Status, turns and steps of one session.

Invariants: at most one turn and one step are open. When a start is missing, the next event that
needs it opens it, and a late start is not reported again. A number is accepted if it is either
the right one or the one that the server announced, so one miscount is one finding.
"""

from collections.abc import Callable
from typing import Protocol

from dsh_tck.core.findings import Symptom
from dsh_tck.core.wire import Frame, member, string, whole
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.records import Turn

TURN_RULES = ("turn.numbering", "turn.closed", "status.running-before-turn")
STEP_RULES = ("step.numbering", "step.closed", "step.scope")
IDLE_RULES = ("status.alternates", "status.idle-after-turn-end", "status.idle-at-end")


class Report(Protocol):
    def __call__(
        self, requirement: str, expected: str, actual: str, at: int | None = None, symptom: Symptom = "wrong"
    ) -> None: ...


class Counter:
    """The number of the current turn or step: as it should be, and as the server announced it."""

    __slots__ = ("announced", "counted")

    def __init__(self) -> None:
        self.counted = self.announced = 0

    def advance(self, number: int | None) -> bool:
        in_order = number is None or number in (self.counted + 1, self.announced + 1)
        self.counted += 1
        self.announced = self.announced + 1 if number is None else number
        return in_order

    def names(self, number: int | None) -> bool:
        return number is None or number in (self.announced, self.counted)


class Lifecycle:
    def __init__(
        self,
        ledger: Ledger,
        report: Report,
        open_turn: Callable[[int | None], Turn],
        close_turn: Callable[[Turn], None],
        close_step: Callable[[], None],
    ) -> None:
        self._ledger, self._report = ledger, report
        self._open_turn, self._close_turn, self._close_step = open_turn, close_turn, close_step
        self.status: str | None = None
        self.idle_at = -1
        self.status_in_doubt = False  # after a violation, either status may come next
        self.turn: Turn | None = None
        self.last_turn: Turn | None = None
        self.expects_idle = False
        self.may_continue_old_turns = True
        self.turn_number, self.step_number = Counter(), Counter()
        self.step_is_open = False
        self.step_at = self.moved_at = -1
        """Where the last step started, and where the last turn last got any further."""
        self._turn_start_missing = self._step_start_missing = False

    def running(self, *, had_more_to_do: bool) -> None:
        if self.status == "running" and not self.status_in_doubt:
            if self.expects_idle and not had_more_to_do:
                self.idle_is_overdue("the next status is running")
            else:
                self._report("status.alternates", "idle after running", "running twice in a row")
        self.status, self.status_in_doubt, self.expects_idle = "running", False, False

    def idle(self) -> None:
        self._ledger.exercised.update(IDLE_RULES)
        self.idle_at = self._ledger.at
        if self.turn is not None:
            # Whether turn/end is late or missing shows only later.
            if self.turn.idle_at is None and not self._ledger.closing:
                self.turn.idle_at = self._ledger.at
        elif self.status != "running" and not self.status_in_doubt:
            actual = "idle twice in a row" if self.status else "idle as the first status"
            self._report("status.alternates", "running before idle", actual)
        self.status, self.status_in_doubt, self.expects_idle = "idle", self.turn is not None, False

    def unreadable_status(self) -> None:
        """Takes it for the status that was due; the schema has reported it."""
        if self.status == "running":
            self.idle()
        else:
            self.running(had_more_to_do=False)

    def idle_is_overdue(self, actual: str) -> None:
        at = self.last_turn.ended_at if self.last_turn else None
        self._report("status.idle-at-end", "status idle after this turn/end", actual, at)

    def turn_start(self, data: Frame) -> None:
        if self._turn_start_missing and self.turn_number.names(whole(data.get("turn"))):
            self._turn_start_missing = False
            return
        if self.turn is not None:
            self._report(
                "turn.closed", f"turn/end for turn {self.turn_number.announced}", "another turn/start"
            )
            self._leave_turn(self.turn)
        self._enter_turn(whole(data.get("turn")))

    def _enter_turn(self, number: int | None) -> Turn:
        if self.status != "running":
            if not self.status_in_doubt:
                actual = f"turn/start while {self.status}" if self.status else "turn/start before any status"
                self._report("status.running-before-turn", "status running first", actual)
            self.status, self.status_in_doubt = "running", True
        counter = self.turn_number
        if self.last_turn is None and self.may_continue_old_turns and number is not None and number > 1:
            counter.counted = counter.announced = number - 1
        if not counter.advance(number):
            self._report("turn.numbering", f"turn {counter.counted}", f"turn {number}")
        self.step_number, self.expects_idle = Counter(), False
        self.turn, self.moved_at = self._open_turn(number), self._ledger.at
        return self.turn

    def turn_end(self, data: Frame) -> None:
        turn, number = self.turn, whole(data.get("turn"))
        if turn is None:
            self._report("turn.closed", "turn/end only for an open turn", "turn/end with no turn open")
            if self.last_turn is not None and self.turn_number.names(number):
                return
            turn = self._enter_turn(number)
        if not self.turn_number.names(number):
            self._report(
                "turn.numbering", f"turn/end for turn {self.turn_number.announced}", f"turn {number}"
            )
        if self.step_is_open and not self._ledger.closing:
            self._report("step.closed", f"step/end for step {self.step_number.announced}", "turn/end")
        if turn.idle_at is not None:
            self._report("status.idle-after-turn-end", "turn/end, then idle", "idle first", turn.idle_at)
        reason = data.get("reason")
        turn.ended_at, turn.error = self._ledger.at, member(reason, "error")
        turn.outcome = string(member(reason, "kind")) or string(reason)
        self.expects_idle = self.status == "running"
        self._ledger.exercised.update(TURN_RULES)
        self._leave_turn(turn)

    def _leave_turn(self, turn: Turn) -> None:
        if self.step_is_open:
            self._leave_step()
        self.turn, self.last_turn, self._turn_start_missing = None, turn, False
        turn.is_past, self.moved_at = True, self._ledger.at
        self._close_turn(turn)

    def step_start(self, data: Frame) -> None:
        number = whole(data.get("step"))
        if self._step_start_missing and self.step_number.names(number):
            self._step_start_missing = False
            return
        if self.step_is_open:
            self._report(
                "step.closed", f"step/end for step {self.step_number.announced}", "another step/start"
            )
            self._leave_step()
        if self.turn is None:
            self._report("step.scope", "turn/start first", "step/start outside any turn")
            self._enter_turn(whole(data.get("turn")))
            self._turn_start_missing = True
        if not self.step_number.advance(number):
            self._report("step.numbering", f"step {self.step_number.counted}", f"step {number}")
        self.step_is_open, self.step_at = True, self._ledger.at
        self.scope("step/start", data)

    def step_end(self, data: Frame) -> None:
        if not self.step_is_open:
            self._report("step.closed", "step/end only for an open step", "step/end with no step open")
            return
        self.scope("step/end", data)
        self._ledger.exercised.update(STEP_RULES)
        self._leave_step()

    def _leave_step(self) -> None:
        self.step_is_open = self._step_start_missing = False
        self._close_step()

    def scope(self, event_type: str, data: Frame) -> Turn:
        """Checks that a step-scoped event names the open turn and step, and returns its turn."""
        turn, turns, steps = self.turn, self.turn_number, self.step_number
        named_turn, named_step = data.get("turn"), data.get("step")
        self.moved_at = self._ledger.at
        if turn is not None and self.step_is_open:
            if named_turn == turns.announced and named_step == steps.announced:
                return turn
            if not (turns.names(whole(named_turn)) and steps.names(whole(named_step))):
                expected = f"{event_type} in turn {turns.announced}, step {steps.announced}"
                self._report("step.scope", expected, f"turn {whole(named_turn)}, step {whole(named_step)}")
            return turn
        self._report("step.scope", f"{event_type} inside a step", "no step is open")
        if turn is None and self.last_turn is not None and whole(named_turn) == turns.announced:
            return self.last_turn  # a late event, not the start of a turn
        if turn is None:
            turn, self._turn_start_missing = self._enter_turn(whole(named_turn)), True
        if whole(named_step) != self.step_number.announced or not self.step_number.counted:
            self.step_number.advance(whole(named_step))
            self.step_is_open = self._step_start_missing = True
        return turn

    def finish(self) -> None:
        if self.turn is not None and self.turn.idle_at is not None:
            expected = "turn/end before this idle"
            self._report("turn.closed", expected, "no turn/end", self.turn.idle_at, "missing")
