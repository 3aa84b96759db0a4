"""One run of one scenario: its expectations, and its waits.

Invariants: a wait ends, at the latest after a fixed number of timeouts; a wait that fails names what the
server owed and opens the case's gates; a hang that is already known is given a tenth of the time,
and so can only add a scenario to a requirement that has failed anyway.
"""

import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace

import anyio
from anyio.abc import TaskGroup

from dsh_fake_llm import Gate
from dsh_spec import catalogue
from dsh_tck.core.errors import KitError
from dsh_tck.core.findings import Finding
from dsh_tck.core.wire import Json, contrast
from dsh_tck.drive.bench import Bench
from dsh_tck.drive.launch import Launch

HARD_CAP = 5
SHARED_HARD_CAP = 15  # there a scenario also waits for the work of the others
SHORTEST_GRACE = 1.0
# If the kit itself was starved of CPU, output may be waiting unread when the time is up.
LAST_LOOKS, LAST_LOOK_SECONDS = 5, 0.01
STARTING = "starting"
"""The state of a process that has not spoken yet. It is never hurried because another one hung."""


class Stopped(Exception):
    """The server cannot be driven further. The cause has been recorded."""


class Skipped(Exception):
    """The server does not offer what the scenario needs."""


class Untested(Exception):
    """Another fault keeps the scenario from reaching what it tests."""


@dataclass(frozen=True)
class Debt:
    """Something that the server owes."""

    requirement: str
    expected: str
    state: str = ""
    """What tells this hang from others under the same requirement."""
    soft: bool = False
    """The scenario can go on without it."""
    session: str | None = None
    at: int | None = None
    within: float | None = None
    """A fixed number of seconds, in place of the timeout on silence."""
    outlives_process: bool = False


@dataclass(frozen=True)
class Blame:
    launch: Launch
    since: int
    requirement: str | None
    for_frames: str | None


Owed = Callable[[], Iterable[Debt]]


class Case:
    launch: Launch
    """The process that is being driven now."""

    def __init__(self, bench: Bench, tasks: TaskGroup) -> None:
        self.bench, self.tasks = bench, tasks
        self.launches: list[Launch] = []
        self.findings: list[tuple[Launch, Finding]] = []
        self.hang: tuple[Launch, Finding] | None = None
        self.exercised: set[str] = set()
        self.left_out: str | None = None
        """Why a part of what the scenario tests does not apply to this server."""
        self.gates: list[Gate] = []
        self.forgiven: set[str] = set()
        self.stimulus: str | None = None
        self.blames: list[Blame] = []
        self.cleanup_from: dict[Launch, int] = {}
        self.in_shared_process = False
        self.is_responsive: Callable[[], Owed] | None = None
        self._changed = anyio.Event()

    def drive(self, launch: Launch) -> None:
        self.launch = launch
        self.launches.append(launch)
        launch.listeners.append(self.stir)
        if self.blames:
            self.blames.append(replace(self.blames[-1], launch=launch, since=0))

    def stir(self) -> None:
        self._changed.set()

    def blame(self, requirement: str | None, *, for_frames: str | None = None) -> None:
        """From here on a hang, a crash or a wrong answer is a failure of this requirement.

        What the rules find in the frames stays their own, unless `for_frames` names a requirement for
        that too: for a stimulus that shows in no other way, or that is an exception to the MUSTs.
        """
        self.exercise(self.stimulus)
        self.stimulus = requirement
        self.blames.append(Blame(self.launch, len(self.launch.entries), requirement, for_frames))

    def exercise(self, requirement: str | None) -> None:
        if requirement is not None:
            if requirement not in catalogue() and not requirement.startswith("scenario."):
                raise KitError(f"a check names the unknown requirement {requirement}")
            self.exercised.add(requirement)

    def check(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        *,
        at: int | None = None,
        session: str | None = None,
        stimulus: str | None = None,
    ) -> bool:
        self.exercise(requirement)
        if not holds:
            stimulus = stimulus or self.stimulus
            at = len(self.launch.entries) - 1 if at is None else at
            self.findings.append((self.launch, Finding(requirement, expected, actual, at, session, stimulus)))
        return holds

    def open_gates(self) -> None:
        for gate in self.gates:
            gate.open()

    async def wait(self, owed: Owed) -> bool:
        """Waits until nothing is owed. False if a soft debt was given up; `Stopped` for any other."""
        launch, started, all_paid = self.launch, time.monotonic(), True
        confirmed, last_looks = not self.in_shared_process, LAST_LOOKS
        while True:
            debt = next((d for d in owed() if not (d.soft and self._forgives(d))), None)
            if debt is None:
                return all_paid
            if launch.is_gone and not debt.outlives_process:
                self.bench.facts.has_flooded |= launch.ledger.has(None, "framing.bounded-output")
                raise Stopped
            deadline, how_long = self._deadline(debt, started)
            if time.monotonic() < deadline:
                last_looks = LAST_LOOKS
                await self._change(min(deadline - time.monotonic(), self.grace))
            elif last_looks:
                last_looks -= 1
                await self._change(LAST_LOOK_SECONDS)
            elif debt.soft and not confirmed:
                confirmed = True
                await self._confirm_responsive(debt, how_long)
            else:
                all_paid = self._give_up(debt, how_long)

    def _forgives(self, debt: Debt) -> bool:
        return debt.requirement in self.forgiven or debt.requirement in self.bench.facts.forgiven

    @property
    def grace(self) -> float:
        timeout = self.bench.target.timeout
        return min(timeout, max(timeout / 10, SHORTEST_GRACE))

    def has_hung_before(self, debt: Debt) -> bool:
        hangs = self.bench.facts.hangs
        return debt.state != STARTING and any(
            (debt.requirement, debt.state, stimulus) in hangs for stimulus in (None, self.stimulus)
        )

    def _deadline(self, debt: Debt, started: float) -> tuple[float, str]:
        is_known = self.has_hung_before(debt)
        seconds = self.grace if is_known else debt.within or self.bench.target.timeout
        as_before = ", as in an earlier scenario" if is_known else ""
        if debt.within is not None:
            return started + seconds, f"not within {seconds:g} s{as_before}"
        silence_ends = max(started, self.launch.last_activity) + seconds
        cap = seconds * (SHARED_HARD_CAP if self.in_shared_process else HARD_CAP)
        if silence_ends <= started + cap:
            return silence_ends, f"nothing, after {seconds:g} s of silence{as_before}"
        return started + cap, f"still not after {cap:g} s{as_before}"

    async def _change(self, seconds: float) -> bool:
        self._changed = anyio.Event()
        with anyio.move_on_after(seconds):
            await self._changed.wait()
        return self._changed.is_set()

    async def _confirm_responsive(self, debt: Debt, how_long: str) -> None:
        """In a wedged shared process, what is missing says nothing about this scenario."""
        owed = self.is_responsive() if self.is_responsive else tuple
        deadline = time.monotonic() + self.grace
        while any(owed()) and time.monotonic() < deadline:
            await self._change(deadline - time.monotonic())
        if any(owed()):
            self._stop(debt, how_long)

    def _finding(self, debt: Debt, how_long: str) -> tuple[Launch, Finding]:
        at = len(self.launch.entries) - 1 if debt.at is None else debt.at
        return self.launch, Finding(
            debt.requirement, debt.expected, how_long, at, debt.session, self.stimulus
        )

    def _learn(self, debt: Debt) -> None:
        self.bench.facts.hangs.add((debt.requirement, debt.state, self.stimulus))

    def _give_up(self, debt: Debt, how_long: str) -> bool:
        if not debt.soft:
            self._stop(debt, how_long)
        self._learn(debt)
        self.findings.append(self._finding(debt, how_long))
        self.forgiven.add(debt.requirement)
        return False

    def _stop(self, debt: Debt, how_long: str) -> None:
        if not self.in_shared_process:  # there, another scenario may be the cause
            self._learn(debt)
        self.hang = self._finding(debt, how_long)
        self.open_gates()
        raise Stopped


current_case: ContextVar[Case] = ContextVar("current_case")


def expect(requirement: str, actual: Json, expected: Json) -> bool:
    """Records a finding unless the two are equal. The scenario goes on either way."""
    return expect_that(requirement, actual == expected, *contrast(expected, actual))


def expect_that(requirement: str, holds: bool, expected: str, actual: str, at: int | None = None) -> bool:
    return current_case.get().check(requirement, holds, expected, actual, at=at, stimulus=requirement)
