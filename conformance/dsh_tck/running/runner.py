"""A target after its preflight. Every way of using the kit plays its scenarios and gets its report here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import IO

import anyio
from anyio.abc import TaskGroup, TaskStatus

import dsh_spec
from dsh_spec import Requirement, Spec
from dsh_tck.config.outputs import TRANSCRIPT, open_output
from dsh_tck.config.settings import NESTED_SUBAGENT
from dsh_tck.config.setup import Setup
from dsh_tck.core import transcript_file
from dsh_tck.core.secrets import Masker
from dsh_tck.drive import system
from dsh_tck.drive.context import RunContext, open_context
from dsh_tck.drive.tools import why_missing
from dsh_tck.judge.causes import blames_a_stimulus, weigh
from dsh_tck.judge.detection import detect
from dsh_tck.judge.judge import Judge, judge_transcript
from dsh_tck.judge.outcome import Outcome
from dsh_tck.running import preflight
from dsh_tck.running.capabilities import lacks
from dsh_tck.running.discoveries import Discoveries
from dsh_tck.running.play import Play, playing
from dsh_tck.running.pool import HOST, play_together
from dsh_tck.running.verdict import Results, requirements_of
from dsh_tck.scenarios import Scenario, built_in

NESTING = "subagent.grandchild-completes"
LONGEST_CONTROL_SECONDS = 3
# With those that name a requirement, these show whether a server breaks it with no stimulus.
GENERAL_CONTROLS = (
    "session.history",
    "session.alternating",
    "queue.in-order",
    "tool.with-text-and-reasoning",
)


def default_jobs() -> int:
    """More than the cores, since most scenarios wait."""
    return max(8, system.cores())


class Runner:
    def __init__(self, setup: Setup, context: RunContext, transcripts: IO[bytes] | None) -> None:
        self.setup, self.context, self._transcripts = setup, context, transcripts
        self.detection = detect((), setup.spec.revision if setup.spec else None)
        self.preflight: Outcome | None = None
        """Set once its process has ended."""
        self.preflight_ended = anyio.Event()
        self._controls: list[Outcome] = []
        self._notes: list[str] = []
        self._has_saved = False
        self._discoveries = Discoveries(context.spec) if setup.options.update_spec else None
        self._slots = anyio.Semaphore(setup.target.jobs or default_jobs())

    @property
    def spec(self) -> Spec:
        return self.context.spec

    async def prepare(self, tasks: TaskGroup) -> None:
        """Learns the facts and the revision. The preflight's process is shut down in the background."""
        context, probe, is_decided = self.context, preflight.Probe(), anyio.Event()
        system.check_room(context.root)
        async with anyio.create_task_group() as probing:
            await self._slots.acquire()  # with one job, the probe has to wait for the preflight's slot
            probing.start_soon(self._probe, probe)
            first: Play = await tasks.start(self._play_preflight, is_decided)
            if context.facts.unusable_because:
                probing.cancel_scope.cancel()
        given = self.setup.spec
        self.detection = detect(
            probe.evidence | preflight.evidence_of(first), given.revision if given else None
        )
        context.spec = given or dsh_spec.load(self.detection.nearest)
        context.facts = replace(context.facts, answers_unknown_methods=probe.answers_unknown_methods)
        self._notes += preflight.advice(context, probe, first)
        is_decided.set()

    async def _probe(self, probe: preflight.Probe) -> None:
        async with self._slots:
            await probe.run(self.context, self.setup.party)

    async def _play_preflight(self, is_decided: anyio.Event, *, task_status: TaskStatus[Play]) -> None:
        play = None
        try:
            async with playing(self.context, preflight.FIRST_OF_PARTY[self.setup.party]) as play:
                await play.steps()
                self.context.facts = preflight.facts_of(play)
                task_status.started(play)
                if self.setup.party == "server" and not play.was_stopped:
                    await play.attempt(play.server.shutdown)
            self._slots.release()
            await is_decided.wait()
        finally:
            if play is not None and play.ended:  # it was driven before the revision was known
                [self.preflight] = judge_transcript(play.judge.entries, self.spec, self.setup.target.masker)
                self._keep(play.judge, [self.preflight])
            self.preflight_ended.set()

    def set_aside(self, scenario: Scenario) -> Outcome | None:
        """The outcome of a scenario that the preflight has shown to be of no use on this server."""
        facts = self.context.facts
        missing = sorted(scenario.capabilities(self.spec) - facts.tools.keys())
        needs_turns = bool(missing) or scenario.runs_turns
        if reason := facts.unusable_because or (needs_turns and facts.no_turns_because):
            return scenario.unplayed("untested", reason)
        return scenario.unplayed("skip", why_missing(missing[0], self.context)) if missing else None

    async def play_alone(self, scenario: Scenario) -> Outcome:
        async with self._slots, playing(self.context, scenario) as play:
            await play.steps()
            await play.clean_up()
        outcome = play.outcome()
        self._keep(play.judge, [outcome])
        return outcome

    async def play_together(
        self,
        waiting: deque[Scenario],
        outcomes: list[Outcome],
        on_played: Callable[[Play], None] = lambda play: None,
        *,
        is_control: bool = False,
    ) -> None:
        """On one process, until that hangs or ends. `outcomes` gains those that ended, even on a cancel."""
        host = None
        try:
            async with self._slots, playing(self.context, HOST) as host:
                await play_together(host, waiting, on_played)
        finally:
            if host is not None:
                outcomes += host.judge.outcomes(self.setup.target.masker)
                self._keep(host.judge, outcomes, is_control=is_control)

    def check_machine(self, outcomes: Sequence[Outcome]) -> None:
        """Refuses findings that a full disk would explain."""
        if any(outcome.findings for outcome in outcomes):
            system.check_room(self.context.root)

    def _keep(self, judge: Judge, outcomes: Sequence[Outcome], *, is_control: bool = False) -> None:
        """Saves a finished transcript, if that was asked for."""
        self.check_machine(outcomes)
        if self._discoveries is not None:
            self._discoveries.add_transcript(judge.entries)
        if self._transcripts is not None:
            transcript = transcript_file.Transcript(judge.entries, is_control)
            self.save(transcript_file.dump(transcript, self._transcript_masker))

    @cached_property
    def _transcript_masker(self) -> Masker:
        """No transcript is kept before the revision is decided."""
        protocol = repr([(name, self.spec.schema(name)) for name in self.spec.schema_names])
        return self.setup.target.masker.except_for(protocol)

    def save(self, lines: Iterable[bytes]) -> None:
        if self._transcripts is not None:
            if not self._has_saved:
                self._has_saved = True
                self._transcripts.write(transcript_file.header(self.spec.revision))
            self._transcripts.writelines(lines)

    def requirements(self, outcomes: Sequence[Outcome]) -> Mapping[str, Requirement]:
        return requirements_of(self.spec, self.setup.party, outcomes)

    def weighed(self, outcomes: Sequence[Outcome], others: Sequence[Outcome] = ()) -> list[Outcome]:
        known = [*filter(None, [self.preflight]), *self._controls, *others]
        return weigh(outcomes, self.requirements(outcomes), known)

    async def play_controls(self, outcomes: Sequence[Outcome]) -> None:
        """Before a stimulus takes the blame, looks for the same fault in plain scenarios that have not run.

        So a part of the suite names the requirement that the whole would.
        """
        in_question = {name for outcome in self.weighed(outcomes) for name in blames_a_stimulus(outcome)}
        played = {outcome.id for outcome in (*outcomes, *self._controls)}
        controls = deque(
            scenario
            for scenario in (built_in(self.setup.party) if in_question else ())
            if scenario.id in GENERAL_CONTROLS or in_question.intersection(scenario.requirements)
            if scenario.id not in played and self._can_be_a_control(scenario)
        )
        if controls:
            await self.play_together(controls, self._controls, is_control=True)

    async def look_for_nesting(self, outcomes: Sequence[Outcome] = ()) -> None:
        """Only a scenario shows this capability, so it is played if the settings require it and none has."""
        if NESTED_SUBAGENT in self.setup.settings.capabilities and not any(o.id == NESTING for o in outcomes):
            waiting = deque(
                s for s in built_in(self.setup.party) if s.id == NESTING and not self.set_aside(s)
            )
            if waiting:
                await self.play_together(waiting, self._controls, is_control=True)

    def _can_be_a_control(self, scenario: Scenario) -> bool:
        is_quick = scenario.process == "shared" and scenario.seconds <= LONGEST_CONTROL_SECONDS
        return is_quick and scenario.applies_to(self.spec) and not self.set_aside(scenario)

    def results(self, weighed: Sequence[Outcome], suite: str, seconds: float) -> Results:
        subject = self.setup.command_line(self.setup.target.command)
        requirements = self.requirements(weighed)
        objections = list(lacks(self.setup, self.context, [*weighed, *self._controls]))
        results = Results(subject, self.spec, self.detection, requirements, weighed, suite, seconds)
        return replace(results, notes=self._notes, objections=objections, discoveries=self._discoveries)


@contextmanager
def open_runner(setup: Setup) -> Iterator[Runner]:
    """Call `prepare` first. On leaving, no process and no folder of the run is left."""
    with ExitStack() as stack:
        path, first_guess = setup.options.transcript, setup.spec or dsh_spec.load(dsh_spec.revisions()[0])
        file = stack.enter_context(open_output(path, TRANSCRIPT)) if path else None
        yield Runner(setup, stack.enter_context(open_context(setup.target, first_guess)), file)
