"""Runs a selection of scenarios against a target: preflight, then the longest first."""

import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup, TaskStatus

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.target import Target
from dsh_tck.core.errors import UsageError
from dsh_tck.drive.bench import Bench, cores, open_bench
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.launch import Launch
from dsh_tck.judge.detection import Detection, Evidence, detect
from dsh_tck.judge.outcome import DESELECTED, NEVER_STARTED, Outcome, ShownFinding
from dsh_tck.running import preflight
from dsh_tck.running.play import Play, play_alone, playing
from dsh_tck.running.pool import Pool
from dsh_tck.scenarios import Scenario

MAX_POOLS = 3


def default_jobs() -> int:
    """More than the cores, since most scenarios wait."""
    return max(8, cores())


class Listener:
    """Hears how a run goes. Each method may be overridden."""

    def planned(self, spec: Spec, detection: Detection, count: int) -> None: ...

    def played(self) -> None:
        """A scenario has been driven. Its outcome follows when its process has ended."""

    def concluded(self, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class Plan:
    target: Target
    scenarios: Sequence[Scenario]
    spec: Spec | None = None
    """None: the revision is detected."""
    selects: Callable[[Scenario], bool] = lambda scenario: True
    isolate: bool = False
    stops: Callable[[Outcome], bool] = lambda outcome: False
    """Whether the run ends at this outcome."""
    listener: Listener = field(default_factory=Listener)

    @property
    def is_headless(self) -> bool:
        return any(scenario.process == "headless" for scenario in self.scenarios)


@dataclass
class Results:
    spec: Spec
    detection: Detection
    outcomes: list[Outcome] = field(default_factory=list)
    capabilities: set[str] | None = None
    """None if no model request showed them."""
    notes: list[str] = field(default_factory=list)
    interrupted_by: signal.Signals | None = None
    seconds: float = 0


class Suite:
    def __init__(self, plan: Plan, bench: Bench) -> None:
        self.plan, self.bench = plan, bench
        self.results = Results(bench.spec, detect((), plan.spec.revision if plan.spec else None))
        self._slots = anyio.Semaphore(plan.target.jobs or default_jobs())
        self._scope = anyio.CancelScope()
        self._is_stopping = False

    async def run(self) -> None:
        with self._scope:
            async with anyio.create_task_group() as tasks:
                await self.prepare(tasks)
                runnable = self._sort_out()
                shared = [] if self.plan.isolate else [s for s in runnable if s.process == "shared"]
                if len(shared) > 1:
                    tasks.start_soon(self._run_shared, shared)
                for scenario in runnable:
                    if len(shared) <= 1 or scenario.process != "shared":
                        tasks.start_soon(self._run_alone, scenario)

    def stop(self) -> None:
        self._is_stopping = True
        self._scope.cancel()

    async def prepare(self, tasks: TaskGroup) -> None:
        """Sets the facts and the revision. The preflight's process is shut down in the background."""
        evidence: set[Evidence] = set()
        async with anyio.create_task_group() as probing:
            # With one job, the probe has to wait for the preflight's slot.
            await self._slots.acquire()
            probing.start_soon(self._probe, evidence)
            decided = anyio.Event()
            first: Launch = await tasks.start(self._preflight, evidence, decided)
            if self.bench.facts.unusable_because:
                probing.cancel_scope.cancel()
        given = self.plan.spec
        self.results.detection = detect(evidence, given.revision if given else None)
        self.results.spec = self.bench.spec = given or dsh_spec.load(self.results.detection.nearest)
        decided.set()
        facts = self.bench.facts
        self.results.capabilities = set(facts.tools) if facts.reached_model else None
        self.results.notes += preflight.advice(self.bench, first.stderr_tail.decode(errors="replace"))

    async def _probe(self, evidence: set[Evidence]) -> None:
        async with self._slots:
            await preflight.probe(self.bench, evidence, headless=self.plan.is_headless)

    async def _preflight(
        self, evidence: set[Evidence], decided: anyio.Event, *, task_status: TaskStatus[Launch]
    ) -> None:
        scenario = preflight.FIRST_TASK if self.plan.is_headless else preflight.FIRST_TURN
        play = None
        try:
            async with playing(self.bench, scenario) as play:
                server = await preflight.first_steps(play)
                evidence |= preflight.evidence_of(play.case.launch)
                task_status.started(play.case.launch)
                if server is not None:
                    await play.attempt(server.shutdown)
            self._slots.release()
            await decided.wait()
        finally:
            if play is not None and (play.is_over or play.was_stopped):
                for launch in play.case.launches:
                    if isinstance(launch, Connection):
                        launch.rejudge(self.bench.spec)
                self._conclude(play.conclude())

    def _sort_out(self) -> list[Scenario]:
        """Concludes the scenarios that cannot run, and returns the rest."""
        spec, runnable = self.bench.spec, []
        applicable = [scenario for scenario in self.plan.scenarios if scenario.applies_to(spec)]
        selected = list(filter(self.plan.selects, applicable))
        if not selected and not self.plan.selects(preflight.FIRST_TURN):
            raise UsageError(f"no selected scenario applies to revision {spec.revision}")
        self.plan.listener.planned(spec, self.results.detection, len(selected) + 1)
        for scenario in selected:
            if outcome := self.set_aside(scenario):
                self.plan.listener.played()
                self._conclude(outcome)
            else:
                runnable.append(scenario)
        return sorted(runnable, key=lambda scenario: -scenario.seconds)

    def set_aside(self, scenario: Scenario) -> Outcome | None:
        """The outcome of a scenario that the preflight has shown to be of no use on this server."""
        facts = self.bench.facts
        missing = sorted(scenario.capabilities(self.bench.spec) - facts.tools.keys())
        needs_turns = bool(missing) or scenario.runs_turns
        if reason := facts.unusable_because or (needs_turns and facts.no_turns_because):
            return scenario.outcome("untested", reason)
        return scenario.outcome("skip", f"the server offers no {missing[0]} tool") if missing else None

    def _conclude(self, outcome: Outcome) -> None:
        self.results.outcomes.append(outcome)
        self.plan.listener.concluded(outcome)
        if not self._is_stopping and self.plan.stops(outcome):
            self.stop()

    async def _run_alone(self, scenario: Scenario, earlier: Sequence[ShownFinding] = ()) -> Play:
        async with self._slots:
            play = await play_alone(self.bench, scenario)
        outcome = play.conclude()
        seen = {shown.finding.requirement for shown in outcome.findings}
        outcome.findings += [
            shown.in_process(0) for shown in earlier if shown.finding.requirement not in seen
        ]
        self.plan.listener.played()
        self._conclude(outcome)
        play.case.launches.clear()  # transcripts are large
        return play

    def _on_played(self, play: Play) -> bool:
        self.plan.listener.played()
        return not self.plan.stops(play.conclude()) if play.has_findings else True

    async def _run_shared(self, scenarios: list[Scenario]) -> None:
        waiting = deque(scenarios)
        async with anyio.create_task_group() as tasks:
            for _ in range(MAX_POOLS):
                pool = Pool(self.bench, waiting, self._on_played)
                try:
                    async with self._slots:
                        await pool.run()
                finally:
                    for play in pool.plays:
                        if not play.was_stopped:
                            self._conclude(play.conclude())
                tasks.start_soon(self._rerun_bystanders, pool)
                if not waiting or pool.has_hung:  # each further pool would hang for as long
                    break
            for scenario in waiting:
                tasks.start_soon(self._run_alone, scenario)

    async def _rerun_bystanders(self, pool: Pool) -> None:
        hangs: list[ShownFinding] = []
        recurred: list[bool] = []

        async def rerun(play: Play) -> None:
            hang, findings = play.case.hang and play.case.hang[1], play.conclude().findings
            hangs.extend(shown for shown in findings if shown.finding == hang)
            again = await self._run_alone(
                play.scenario, [shown for shown in findings if shown.finding != hang]
            )
            recurred.append(again.was_stopped)

        async with anyio.create_task_group() as tasks:
            for play in pool.plays:
                if play.was_stopped:
                    tasks.start_soon(rerun, play)
        if outcome := pool.own_outcome(hangs, is_explained=any(recurred)):
            self._conclude(outcome)

    def finish(self) -> None:
        """Accounts for every scenario that has no outcome, and puts them all in the order of the plan."""
        by_id: dict[str, Outcome] = {}
        for outcome in self.results.outcomes:
            if by_id.setdefault(outcome.id, outcome) is not outcome:  # a later pool
                by_id[outcome.id].findings += outcome.findings
        first = [by_id.pop(name) for name in (preflight.FIRST_TURN.id,) if name in by_id]
        planned = []
        for scenario in self.plan.scenarios:
            if scenario.applies_to(self.results.spec):
                is_selected = self.plan.selects(scenario)
                unrun = (
                    scenario.outcome("untested", NEVER_STARTED)
                    if is_selected
                    else scenario.outcome("skip", DESELECTED)
                )
                planned.append(by_id.pop(scenario.id, unrun))
        self.results.outcomes = [*first, *planned, *by_id.values()]


async def run_suite(plan: Plan, *, handles_signals: bool = False) -> Results:
    """With `handles_signals`, Ctrl-C and SIGTERM end the run in order and return the results so far."""
    started = time.monotonic()
    with open_bench(plan.target, plan.spec or dsh_spec.load(dsh_spec.revisions()[0])) as bench:
        suite = Suite(plan, bench)
        async with anyio.create_task_group() as tasks:
            if handles_signals:
                await tasks.start(_stop_on_signal, suite)
            await suite.run()
            tasks.cancel_scope.cancel()
    suite.finish()
    suite.results.seconds = time.monotonic() - started
    return suite.results


async def _stop_on_signal(suite: Suite, *, task_status: TaskStatus[None]) -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        task_status.started()
        async for number in signals:
            suite.results.interrupted_by = number
            suite.stop()
