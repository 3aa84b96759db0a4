"""Drives one scenario: starts its processes, records what it does, and waits.

Invariants: a wait ends, at the latest after a fixed number of timeouts; the judge says what it lacks; a
hang that is already known is given a tenth of the time, and so can only add a scenario to a requirement
that has failed anyway.
"""

import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar

import anyio
from anyio.abc import TaskGroup

from dsh_fake_llm import Gate, Script
from dsh_spec import catalogue
from dsh_tck.core import transcript as seen
from dsh_tck.core.errors import KitError
from dsh_tck.core.prompt import Prompt
from dsh_tck.core.transcript import Wait
from dsh_tck.core.wire import Json, contrast
from dsh_tck.drive.context import RunContext
from dsh_tck.drive.program import Program
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.judge.judge import Judge
from dsh_tck.judge.missing import STARTING, Missing, requirement_tested_by
from dsh_tck.judge.state import PromptState

HARD_CAP = 5
SHARED_HARD_CAP = 15  # there a scenario also waits for the work of the others
SHORTEST_GRACE = 1.0
# If the kit itself was starved of CPU, output may be waiting unread when the time is up.
LAST_LOOKS, LAST_LOOK_SECONDS = 5, 0.01


class Stopped(Exception):
    """The server cannot be driven further. The transcript shows why."""


class Skipped(Exception):
    """The server does not offer what the scenario needs."""


class Untested(Exception):
    """Another fault, or a doubt, keeps the scenario from reaching what it tests."""


class Driver:
    program: Program
    """The one that is being driven now."""

    def __init__(
        self, context: RunContext, tasks: TaskGroup, judge: Judge, scenario: str, began: seen.Began
    ) -> None:
        self.context, self.tasks, self.judge, self.scenario = context, tasks, judge, scenario
        self.programs: list[Program] = []
        self.given_up: set[str] = set()
        """The requirements of the optional frames that it has waited for in vain."""
        self.script_hooks: list[Callable[[Script, PromptState], None]] = []
        """Each sees a script, a child's too, before it goes to the fake."""
        self.round_trip: Callable[[], Wait | None] = lambda: None
        """Sends a request that shows whether a shared process still answers."""
        self.patience = 1
        """How many timeouts of silence count as a hang, in a scenario whose work is slow on some servers."""
        self._gates: list[Gate] = []
        self._changed = anyio.Event()
        self.record(began)

    async def start(self, sandbox: Sandbox, how: seen.ProcessStarted, arguments: Sequence[str] = ()) -> None:
        """Ends the process before, if there is one."""
        if self.programs:
            await self.program.close()
        program = Program(self.context, sandbox, self.judge)
        await self.tasks.start(program.run, list(arguments), seen.Entry(0, how, self.scenario))
        self.given_up.discard("shutdown.exits")
        self.attach(program)

    def attach(self, program: Program) -> None:
        self.program = program
        self.programs.append(program)
        program.listeners[self.scenario] = self.wake

    def wake(self) -> None:
        self._changed.set()

    def record(self, what: seen.Happening) -> None:
        name = getattr(what, "requirement", None)
        is_known = name is None or name in catalogue() or name in self.judge.spec.requirements
        if not is_known and not str(name).startswith(("scenario.", "method.")):
            raise KitError(f"a check names the unknown requirement {name}")
        self.judge.feed(seen.Entry(time.monotonic(), what, self.scenario))

    def script(self, prompt: Prompt, session: str | None, *, is_sent: bool = True) -> PromptState:
        """Gives the fake the replies to a prompt, and to those that it delegates."""
        number = len(self.program.state.prompts)
        self.record(seen.Scripted(prompt, session, is_sent))
        for state in self.program.state.prompts[number:]:
            own = state.prompt
            script = Script(own.text, own.replies, own.marker, state.is_delegated, own.is_numbered)
            script.further_blocks = own.texts[1:]
            for hook in self.script_hooks:
                hook(script, state)
            self.program.add_script(script, state.number)
            self._gates += filter(None, (reply.hold for reply in script.replies))
        return self.program.state.prompts[number]

    def open_gates(self) -> None:
        for gate in self._gates:
            gate.open()

    @property
    def not_waited_for(self) -> frozenset[str]:
        return self.context.facts.not_waited_for | self.given_up

    @property
    def grace(self) -> float:
        timeout = self.context.target.timeout
        return min(timeout, max(timeout / 10, SHORTEST_GRACE))

    async def wait(
        self,
        wait: Wait,
        is_over: Callable[[], bool] = lambda: False,
        *,
        within: float | None = None,
        outlives_process: bool = False,
    ) -> None:
        """Returns when nothing is missing, or only what is optional and was waited for in vain.

        `within` is a fixed number of seconds, in place of the timeout on silence.
        """
        started, last_looks = time.monotonic(), LAST_LOOKS
        while lack := None if is_over() else self.judge.missing(wait, self.not_waited_for):
            if self.program.is_gone and not outlives_process:
                raise Stopped
            deadline, how_long = self._deadline(lack, started, within)
            if time.monotonic() < deadline:
                last_looks = LAST_LOOKS
                await self._change(min(deadline - time.monotonic(), self.grace))
            elif last_looks:
                last_looks -= 1
                await self._change(LAST_LOOK_SECONDS)
            else:
                is_final = not lack.is_optional or not await self._is_responsive()
                if not is_over() and self.judge.missing(wait, self.not_waited_for) == lack:
                    self._give_up(wait, lack, how_long, is_final=is_final)
        if requirement_tested_by(wait) and (is_over() or self.judge.missing(wait) is None):
            self.record(seen.Waited(wait))

    def has_hung_before(self, lack: Missing | None) -> bool:
        """A process that is starting is never hurried because another one hung."""
        if lack is None or lack.state == STARTING:
            return False
        keys = {(lack.requirement, lack.state, stimulus) for stimulus in (None, self._stimulus)}
        return not keys.isdisjoint(self.context.hangs)

    @property
    def _stimulus(self) -> str | None:
        return self.judge.scenarios[self.scenario].stimulus.requirement

    def _deadline(self, lack: Missing, started: float, within: float | None) -> tuple[float, str]:
        is_known = self.has_hung_before(lack)
        seconds = self.grace if is_known else within or self.context.target.timeout * self.patience
        as_before = ", as in an earlier scenario" if is_known else ""
        if within is not None:
            return started + seconds, f"not within {seconds:g} s{as_before}"
        silence_ends = max(started, self.program.last_activity) + seconds
        cap = seconds * (SHARED_HARD_CAP if self.program.state.is_shared else HARD_CAP)
        if silence_ends <= started + cap:
            return silence_ends, f"nothing, after {seconds:g} s of silence{as_before}"
        return started + cap, f"still not after {cap:g} s{as_before}"

    async def _change(self, seconds: float) -> None:
        self._changed = anyio.Event()
        with anyio.move_on_after(seconds):
            await self._changed.wait()

    async def _is_responsive(self) -> bool:
        """In a shared process that is wedged, what is missing says nothing about this scenario."""
        wait = self.round_trip() if self.program.state.is_shared else None
        deadline = time.monotonic() + self.grace
        while wait and self.judge.missing(wait) and time.monotonic() < deadline:
            await self._change(deadline - time.monotonic())
        return not (wait and self.judge.missing(wait))

    def _give_up(self, wait: Wait, lack: Missing, how_long: str, *, is_final: bool) -> None:
        self.program.record_stderr()
        self.record(seen.GaveUp(wait, how_long, sorted(self.not_waited_for), is_final))
        if not (is_final and self.program.state.is_shared):  # there, another scenario may be the cause
            self.context.hangs.add((lack.requirement, lack.state, self._stimulus))
        if is_final:
            self.open_gates()
            raise Stopped
        self.given_up.add(lack.requirement)


current_driver: ContextVar[Driver] = ContextVar("current_driver")


def expect(requirement: str, actual: Json, expected: Json) -> bool:
    """Records whether the two are equal. The scenario goes on either way."""
    return expect_that(requirement, actual == expected, *contrast(expected, actual))


def expect_that(requirement: str, holds: bool, expected: str, actual: str, at: int | None = None) -> bool:
    current_driver.get().record(seen.Observation(requirement, holds, expected, actual, at))
    return holds


def exercised(requirement: str) -> None:
    """For a requirement that is met when the scenario gets this far."""
    current_driver.get().record(seen.Observation(requirement, True))
