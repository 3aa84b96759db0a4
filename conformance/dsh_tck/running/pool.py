"""Runs many scenarios at once on one process. It is only an optimisation.

Invariants: a scenario that a hang or a crash cut short runs again alone; what the rules found in
its own frames counts even so; a hang or crash that no such rerun explains is one finding of the pool.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import anyio

from dsh_tck.drive.bench import Bench
from dsh_tck.drive.case import Case
from dsh_tck.drive.server import Server
from dsh_tck.judge.outcome import Outcome, ShownFinding
from dsh_tck.running.play import Play, playing
from dsh_tck.scenarios import Scenario

WORKERS = 16
LONG_WAIT_SECONDS = 1
ENDS_THE_PROCESS = ("rpc.stays-alive", "framing.bounded-output")
POOL_ID = "shared-process"


async def _nothing(server: Server) -> None:
    """The pool's own case only starts and ends the process."""


HOST = Scenario(POOL_ID, "Runs many scenarios at once on one process.", (), _nothing)


@dataclass
class Pool:
    bench: Bench
    waiting: deque[Scenario]
    on_played: Callable[[Play], bool]
    """Hears of each scenario as it ends, and says whether to go on."""
    plays: list[Play] = field(default_factory=list)
    host: Play | None = None
    is_broken: bool = False

    async def run(self) -> None:
        needs_shell = any(scenario.needs_free_shell(self.bench.spec) for scenario in self.waiting)
        async with playing(self.bench, HOST) as self.host:
            server = await Server.start(self.host.case, self.bench.sandbox(needs_shell=needs_shell))
            server.connection.host = self.host.case
            self.is_broken = not await self.host.attempt(server.initialize)
            # A scenario that mostly waits needs a task of its own, or it would keep others from their turn.
            idlers = sum(scenario.seconds >= LONG_WAIT_SECONDS for scenario in self.waiting)
            async with anyio.create_task_group() as workers:
                for _ in range(WORKERS + idlers):
                    workers.start_soon(self._work, self.host, server)
            if not self.is_broken:
                await self.host.attempt(server.clean_up)

    async def _work(self, host: Play, server: Server) -> None:
        while self.waiting and not self.is_broken:
            play = Play(self.waiting.popleft(), Case(self.bench, host.case.tasks))
            await play.body(Server(play.case, server.connection))
            play.case.open_gates()
            self.plays.append(play)
            self.is_broken |= play.was_stopped
            if not play.was_stopped and not self.on_played(play):
                self.waiting.clear()

    @property
    def has_hung(self) -> bool:
        return any(play.case.hang for play in self.plays)

    def own_outcome(self, hangs: list[ShownFinding], *, is_explained: bool) -> Outcome | None:
        """The findings that belong to no one scenario, if there are any."""
        if self.host is None:
            return None
        outcome = self.host.conclude()
        if is_explained:
            outcome.findings = [f for f in outcome.findings if f.finding.requirement not in ENDS_THE_PROCESS]
        for shown in [] if is_explained else hangs[:1]:
            actual = (
                f"{shown.finding.actual}, in a process that other sessions shared; alone, the scenario passes"
            )
            outcome.findings.append(
                replace(shown, finding=replace(shown.finding, actual=actual, stimulus=None))
            )
        return outcome if outcome.findings else None
