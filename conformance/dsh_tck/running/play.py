"""Plays one scenario, and turns the case into an outcome once its processes have ended."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import anyio

from dsh_tck.core.findings import Finding
from dsh_tck.core.secrets import Masker
from dsh_tck.drive.bench import Bench
from dsh_tck.drive.case import Case, Skipped, Stopped, Untested, current_case
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.launch import Launch
from dsh_tck.drive.oneshot import Oneshot
from dsh_tck.drive.server import Server
from dsh_tck.judge.outcome import Outcome, ShownFinding, Status
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict import timeline

# A stimulus answers for these although the rules find them.
CAUSED_BY_A_STIMULUS = ("rpc.stays-alive", "rpc.id-echo", "prompt.verbatim-receipt")
MAX_SHOWN_FINDINGS = 8


@dataclass
class Play:
    scenario: Scenario
    case: Case
    outcome: Outcome = field(init=False)
    was_stopped: bool = False
    is_over: bool = False

    def __post_init__(self) -> None:
        self.outcome = self.scenario.outcome()

    async def attempt(self, step: Callable[[], Awaitable[object]]) -> bool:
        """Runs a part of the scenario. Whether it came to its end."""
        token, started = current_case.set(self.case), time.monotonic()
        try:
            await step()
        except Stopped:
            self.was_stopped = True
            self._note("untested", "the server hung or ended")
        except Skipped as reason:
            self._note("skip", str(reason))
        except Untested as reason:
            self._note("untested", str(reason))
        else:
            return True
        finally:
            self.outcome.seconds += time.monotonic() - started
            current_case.reset(token)
        return False

    def _note(self, status: Status, reason: str) -> None:
        if self.outcome.status == "pass" and not self.is_over:
            self.outcome.status, self.outcome.reason = status, reason

    async def body(self, handle: object) -> None:
        if await self.attempt(lambda: self.scenario.body(handle)):
            self.case.exercise(self.case.stimulus)
            if self.case.left_out:
                self._note("skip", self.case.left_out)
        self.is_over = True

    @property
    def has_findings(self) -> bool:
        return bool(self.case.findings) or any(launch.ledger.findings for launch in self.case.launches)

    def conclude(self) -> Outcome:
        """Gathers the findings that are this case's. A shared process must have been finished first."""
        case, outcome = self.case, replace(self.outcome, findings=[], exercised=set(), undeclared=set())
        masker = case.bench.target.masker
        found = [*case.findings, *filter(None, [case.hang])]
        for launch in case.launches:
            found += [
                (launch, self._blamed(launch, f)) for f in launch.ledger.findings if self._owns(launch, f)
            ]
            outcome.exercised |= launch.ledger.exercised
            if isinstance(launch, Connection):
                outcome.undeclared |= launch.judge.shapes.undeclared
        outcome.exercised |= case.exercised
        first_of_each = {}
        for launch, finding in sorted(found, key=lambda pair: (case.launches.index(pair[0]), pair[1].at)):
            is_incidental = finding.at >= case.cleanup_from.get(launch, len(launch.entries))
            key = finding.requirement, finding.stimulus, is_incidental
            if key not in first_of_each:
                first_of_each[key] = launch, replace(finding, incidental=is_incidental)
        for rank, (launch, finding) in enumerate(first_of_each.values()):
            process = case.launches.index(launch) + 1
            rows = self._rows(launch, finding.at, process, masker, is_brief=rank >= MAX_SHOWN_FINDINGS)
            outcome.findings.append(ShownFinding(finding, process, rows))
            outcome.stderr = outcome.stderr or launch.stderr_tail.decode(errors="replace")
        return outcome

    def _owns(self, launch: Launch, finding: Finding) -> bool:
        if not (isinstance(launch, Connection) and launch.is_shared):
            return True
        subject = launch.subjects[finding.at] if finding.session is None else finding.session
        return (launch.owner_of(subject) or launch.host) is self.case

    def _blamed(self, launch: Launch, finding: Finding) -> Finding:
        earlier = [
            blame for blame in self.case.blames if blame.launch is launch and blame.since <= finding.at
        ]
        if not earlier:
            return finding
        blame = earlier[-1]
        return replace(
            finding,
            stimulus=blame.requirement if finding.requirement in CAUSED_BY_A_STIMULUS else blame.for_frames,
        )

    def _rows(
        self, launch: Launch, at: int, process: int, masker: Masker, *, is_brief: bool
    ) -> list[timeline.Row]:
        entries = launch.entries

        def is_relevant(index: int) -> bool:
            if index == at or not (isinstance(launch, Connection) and launch.is_shared):
                return True
            return self.case in (launch.host, launch.owner_of(launch.subjects[index]))

        if not entries:
            return []
        counts = (1, 0) if is_brief else (timeline.ROWS_BEFORE, timeline.ROWS_AFTER)
        sides = zip((range(at, -1, -1), range(at + 1, len(entries))), counts, strict=True)
        picked = [
            pair
            for side, count in sides
            if count
            for pair in timeline.nearest(((i, entries[i]) for i in side if is_relevant(i)), count)
        ]
        return [
            timeline.row(entry, index, entries[0].time, process, masker) for index, entry in sorted(picked)
        ]


@asynccontextmanager
async def playing(bench: Bench, scenario: Scenario) -> AsyncIterator[Play]:
    """On leaving, the case's processes have ended and their transcripts are judged, also after a cancel."""
    async with anyio.create_task_group() as tasks:
        play = Play(scenario, Case(bench, tasks))
        try:
            yield play
            for launch in play.case.launches:
                await launch.close()
        finally:
            tasks.cancel_scope.cancel()
            for launch in play.case.launches:
                if isinstance(launch, Connection):
                    launch.judge.finish()


async def play_alone(bench: Bench, scenario: Scenario) -> Play:
    async with playing(bench, scenario) as play:
        sandbox = bench.sandbox(needs_shell=scenario.needs_free_shell(bench.spec))
        if scenario.process == "headless":
            await play.body(Oneshot(play.case, sandbox))
            return play
        server = await Server.start(play.case, sandbox)
        if scenario.process == "uninitialized" or await play.attempt(server.initialize):
            await play.body(server)
        if not play.was_stopped:
            await play.attempt(server.clean_up)
    return play
