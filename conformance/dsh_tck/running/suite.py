"""Runs a selection of scenarios: the preflight, then the longest first, as many as can on one process."""

import signal
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace

import anyio
from anyio.abc import TaskStatus

from dsh_spec import Spec
from dsh_tck.config.setup import Setup
from dsh_tck.core import transcript_file
from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import Masker
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import DESELECTED, NEVER_STARTED, PREFLIGHT, SHARED_PROCESS, Outcome
from dsh_tck.running.play import Play
from dsh_tck.running.runner import Runner, open_runner
from dsh_tck.running.selection import Selection
from dsh_tck.running.verdict import Results
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict.baseline import unknown_findings

MAX_POOLS = 3
CONFIRMATIONS = 3
"""A fault that this many scenarios show again alone, with none failing to, needs no company."""


class Listener:
    """Hears how a run goes. Each method may be overridden."""

    def planned(self, spec: Spec, detection: Detection, count: int) -> None: ...

    def played(self) -> None:
        """A scenario has been driven. Its outcome follows when its process has ended."""

    def concluded(self, outcome: Outcome) -> None:
        """Its findings are as they seem so far; the report may find a better cause."""


def _broken(outcome: Outcome) -> set[str]:
    return {finding.requirement for finding in outcome.findings}


class Suite:
    def __init__(self, runner: Runner, selection: Selection, listener: Listener) -> None:
        self._runner, self._selection, self._listener = runner, selection, listener
        self._options = runner.setup.options
        self._outcomes: list[Outcome] = []
        """A scenario that ran in company and then alone has two."""
        self._scope = anyio.CancelScope()
        self.interrupted_by: str | None = None

    async def run(self) -> None:
        with self._scope:
            async with anyio.create_task_group() as tasks:
                await self._runner.prepare(tasks)
                runnable = self._sort_out()
                tasks.start_soon(self._hear_of_the_preflight)
                shared = [s for s in runnable if s.process == "shared" and not self._options.isolate]
                if len(shared) > 1:
                    tasks.start_soon(self._run_shared, shared)
                for scenario in runnable:
                    if len(shared) <= 1 or scenario not in shared:
                        tasks.start_soon(self._run_alone, scenario)
            await self._runner.look_for_nesting(self._outcomes)
            await self._runner.play_controls(self._outcomes)

    async def stop_on_signal(self, *, task_status: TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            task_status.started()
            async for number in signals:
                self.interrupted_by = number.name
                self._scope.cancel()

    def _sort_out(self) -> list[Scenario]:
        """Concludes the scenarios that cannot run, and returns the rest."""
        spec, runnable = self._runner.spec, []
        selected = [
            s for s in self._selection.scenarios if s.applies_to(spec) and self._selection.selects(s.id)
        ]
        if not selected and not self._selection.selects(PREFLIGHT):
            raise UsageError(f"no selected scenario applies to revision {spec.revision}")
        self._listener.planned(spec, self._runner.detection, len(selected) + 1)
        for scenario in selected:
            if outcome := self._runner.set_aside(scenario):
                self._listener.played()
                self._outcomes.append(outcome)
            else:
                runnable.append(scenario)
        return sorted(runnable, key=lambda scenario: -scenario.seconds)

    async def _hear_of_the_preflight(self) -> None:
        await self._runner.preflight_ended.wait()
        self._conclude(*filter(None, [self._runner.preflight]))

    def _so_far(self, *outcomes: Outcome) -> list[Outcome]:
        if not any(outcome.findings for outcome in outcomes):
            return [outcome for outcome in outcomes[-1:] if outcome.id != SHARED_PROCESS]
        return self._runner.weighed(outcomes, [outcome for outcome in self._outcomes if outcome.findings])

    def _ends_the_run(self, weighed: Sequence[Outcome]) -> bool:
        setup = self._runner.setup
        findings = (finding for outcome in weighed for finding in unknown_findings(setup.baseline, outcome))
        return self._options.exit_first and any(setup.counts(finding.level) for finding in findings)

    def _conclude(self, *outcomes: Outcome) -> None:
        """Takes the outcomes of one scenario."""
        weighed = self._so_far(*outcomes)
        for outcome in weighed:
            self._listener.concluded(outcome)
        if self._ends_the_run(weighed):
            self._scope.cancel()

    async def _run_alone(self, scenario: Scenario, *in_company: Outcome) -> None:
        outcome = await self._runner.play_alone(scenario)
        self._outcomes.append(outcome)
        if not in_company:
            self._listener.played()
        self._conclude(*in_company, outcome)

    async def _run_shared(self, scenarios: list[Scenario]) -> None:
        waiting = deque(scenarios)

        def on_played(play: Play) -> None:
            self._listener.played()
            if (
                self._options.exit_first
                and not play.was_stopped
                and self._ends_the_run(self._so_far(play.outcome()))
            ):
                waiting.clear()

        async with anyio.create_task_group() as tasks:
            for _ in range(MAX_POOLS):
                outcomes: list[Outcome] = []
                try:
                    await self._runner.play_together(waiting, outcomes, on_played)
                finally:
                    self._outcomes += outcomes
                tasks.start_soon(self._confirm, outcomes)
                has_hung = any(f.symptom == "fatal" for o in outcomes[1:] for f in o.findings)
                if not waiting or has_hung:  # each further pool would hang for as long
                    break
            for scenario in waiting:
                tasks.start_soon(self._run_alone, scenario)

    async def _confirm(self, outcomes: Sequence[Outcome]) -> None:
        """Runs alone what company stopped, and enough of what failed to tell if it needs any."""
        host, *pending = outcomes
        await self._runner.preflight_ended.wait()
        in_every_turn = _broken(self._runner.preflight) if self._runner.preflight else set()
        suspected = {name for outcome in pending for name in _broken(outcome)} - in_every_turn
        first = {outcome.id: outcome for outcome in pending if outcome.was_stopped}
        for name in suspected:
            showing = sorted(
                (o for o in pending if name in _broken(o)), key=lambda o: name not in o.requirements
            )
            first |= {outcome.id: outcome for outcome in showing[:CONFIRMATIONS]}
        await self._run_again(first.values())
        alone = {outcome.id: outcome for outcome in self._outcomes if not outcome.is_shared}
        unconfirmed = {name for o in first.values() for name in _broken(o) - _broken(alone[o.id])} & suspected
        rest = [outcome for outcome in pending if outcome.id not in first]
        await self._run_again([outcome for outcome in rest if _broken(outcome) & unconfirmed])
        for outcome in (*rest, *([] if first else [host])):
            if not _broken(outcome) & unconfirmed:
                self._conclude(outcome)

    async def _run_again(self, outcomes: Collection[Outcome]) -> None:
        by_id = {scenario.id: scenario for scenario in self._selection.scenarios}
        async with anyio.create_task_group() as tasks:
            for outcome in outcomes:
                tasks.start_soon(self._run_alone, by_id[outcome.id], outcome)

    def results(self, seconds: float) -> Results:
        """Accounts for every scenario that has no outcome, and puts all in the order of the selection."""
        runner, selection = self._runner, self._selection
        planned = [scenario for scenario in selection.scenarios if scenario.applies_to(runner.spec)]
        outcomes = [*filter(None, [runner.preflight]), *self._outcomes]
        concluded = {outcome.id for outcome in outcomes}
        outcomes += [
            s.unplayed("untested", NEVER_STARTED)
            if selection.selects(s.id)
            else s.unplayed("skip", DESELECTED)
            for s in planned
            if s.id not in concluded
        ]
        rank = {name: n for n, name in enumerate([PREFLIGHT, *(s.id for s in planned), SHARED_PROCESS])}
        weighed = [
            replace(o, repeat=runner.setup.repeat(runner.spec, selection.options_for(o))) if o.findings else o
            for o in runner.weighed(sorted(outcomes, key=lambda outcome: rank[outcome.id]))
        ]
        results = runner.results(weighed, "custom" if selection.is_custom else runner.setup.party, seconds)
        if self.interrupted_by:
            objection = f"The run was interrupted by {self.interrupted_by}."
            return replace(
                results, interrupted_by=self.interrupted_by, objections=[*results.objections, objection]
            )
        return results


async def run_suite(
    setup: Setup, selection: Selection, listener: Listener | None = None, *, handles_signals: bool = False
) -> Results:
    """With `handles_signals`, Ctrl-C and SIGTERM end the run in order and return the results so far."""
    started = time.monotonic()
    with open_runner(setup) as runner:
        suite = Suite(runner, selection, listener or Listener())
        async with anyio.create_task_group() as tasks:
            if handles_signals:
                await tasks.start(suite.stop_on_signal)
            await suite.run()
            tasks.cancel_scope.cancel()
        results = suite.results(time.monotonic() - started)
        if setup.options.transcript:
            runner.save([transcript_file.dump_end(_end_of(results, setup.target.masker))])
    return results


def _end_of(results: Results, masker: Masker) -> transcript_file.End:
    scenarios = [
        (o.id, o.summary, o.requirements, o.status, masker.text(o.reason), o.repeat) for o in results.outcomes
    ]
    notes, objections = (list(map(masker.text, texts)) for texts in (results.notes, results.objections))
    return transcript_file.End(results.suite, scenarios, notes, objections, results.interrupted_by)
