"""Plays many scenarios at once on one process. It is only an optimisation."""

from collections import deque
from collections.abc import Callable

import anyio

from dsh_tck.core.transcript import Ended
from dsh_tck.drive.server import Server
from dsh_tck.judge.outcome import SHARED_PROCESS
from dsh_tck.running.play import Play
from dsh_tck.scenarios import Scenario

WORKERS = 16
LONG_WAIT_SECONDS = 1


async def _nothing(server: Server) -> None:
    """The host only starts and ends the process."""


HOST = Scenario(SHARED_PROCESS, "Runs many scenarios at once on one process.", (), _nothing)


async def play_together(host: Play, waiting: deque[Scenario], on_played: Callable[[Play], None]) -> None:
    """Takes scenarios from `waiting` until none is left, or the process hangs or ends."""
    context = host.driver.context
    await host.start(is_shared=True, needs_shell=any(s.needs_free_shell(context.spec) for s in waiting))
    is_broken = host.was_stopped

    async def work() -> None:
        nonlocal is_broken
        while waiting and not is_broken:
            play = Play(waiting.popleft(), context, host.driver.tasks, host.judge)
            play.driver.attach(host.driver.program)
            await play.body(play.server)
            play.driver.open_gates()
            del host.driver.program.listeners[play.scenario.id]
            is_broken |= play.was_stopped
            on_played(play)

    host.end(Ended("pass"))
    # A scenario that mostly waits needs a task of its own, or it would keep others from their turn.
    idlers = sum(scenario.seconds >= LONG_WAIT_SECONDS for scenario in waiting)
    async with anyio.create_task_group() as workers:
        for _ in range(WORKERS + idlers):
            workers.start_soon(work)
    if not is_broken:
        await host.clean_up()
