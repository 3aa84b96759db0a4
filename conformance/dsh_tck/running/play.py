"""Plays one scenario."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from dsh_tck.core.transcript import Began, Ended
from dsh_tck.drive.context import RunContext
from dsh_tck.drive.driver import Driver, Skipped, Stopped, Untested, current_driver
from dsh_tck.drive.oneshot import Oneshot
from dsh_tck.drive.server import Server
from dsh_tck.judge.judge import Judge
from dsh_tck.judge.outcome import Outcome
from dsh_tck.scenarios import Scenario


class Play:
    def __init__(self, scenario: Scenario, context: RunContext, tasks: TaskGroup, judge: Judge) -> None:
        self.scenario, self.judge = scenario, judge
        self.driver = Driver(
            context, tasks, judge, scenario.id, Began(scenario.summary, scenario.requirements)
        )
        self.server = Server(self.driver)

    @property
    def ended(self) -> Ended | None:
        return self.judge.scenarios[self.scenario.id].ended

    @property
    def was_stopped(self) -> bool:
        return self.ended is not None and self.ended.status == "stopped"

    def end(self, ended: Ended) -> None:
        """The first end is the one that counts."""
        if self.ended is None:
            self.driver.record(ended)

    async def attempt(self, step: Callable[[], Awaitable[object]]) -> Ended:
        """Runs a part of the scenario, and ends the scenario if that does not come to its own end."""
        token = current_driver.set(self.driver)
        try:
            await step()
            return Ended("pass")
        except Stopped:
            ended = Ended("stopped")
        except Skipped as reason:
            ended = Ended("skip", str(reason))
        except Untested as reason:
            ended = Ended("untested", str(reason))
        finally:
            current_driver.reset(token)
        self.end(ended)
        return ended

    async def start(self, *, is_shared: bool = False, needs_shell: bool = False) -> None:
        """Starts the server and, unless the scenario does that itself, initializes it."""
        await self.server.start(self.driver.context.sandbox(needs_shell=needs_shell), is_shared=is_shared)
        if self.scenario.process != "uninitialized":
            await self.attempt(self.server.initialize)

    async def body(self, handle: Server | Oneshot) -> None:
        if self.ended is None:
            self.end(await self.attempt(lambda: self.scenario.body(handle)))

    async def steps(self) -> None:
        """In processes of its own, the last of which may still run afterwards."""
        context = self.driver.context
        needs_shell = self.scenario.needs_free_shell(context.spec)
        if self.scenario.party == "headless":
            await self.body(Oneshot(self.driver, context.sandbox(needs_shell=needs_shell)))
        else:
            if self.scenario.process != "unstarted":
                await self.start(needs_shell=needs_shell)
            await self.body(self.server)

    async def clean_up(self) -> None:
        if self.scenario.party == "server" and not self.was_stopped:
            await self.attempt(self.server.clean_up)

    def outcome(self) -> Outcome:
        return self.judge.outcome(self.scenario.id, self.driver.context.target.masker)


@asynccontextmanager
async def playing(context: RunContext, scenario: Scenario) -> AsyncIterator[Play]:
    """On leaving, the scenario's processes have ended and its transcript is complete, also after a cancel."""
    async with anyio.create_task_group() as tasks:
        play = Play(scenario, context, tasks, Judge(context.spec))
        try:
            yield play
            if play.driver.programs:
                await play.driver.program.close()
        finally:
            tasks.cancel_scope.cancel()
