"""A scenario's handle on a headless command, which is started once for each task."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_fake_llm import Gate, Reply
from dsh_tck.core import transcript as seen
from dsh_tck.core.prompt import PLAIN_TEXT, Prompt
from dsh_tck.drive.driver import Driver, Stopped, Untested
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.tools import Tools
from dsh_tck.judge.state import PromptState


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    model_requests: int


class Oneshot:
    task: PromptState
    """Of the latest start that had one."""

    def __init__(self, driver: Driver, sandbox: Sandbox) -> None:
        self.driver, self.sandbox, self.tools = driver, sandbox, Tools(driver.context)
        self.directory = (driver.context.target.directory or Path()).resolve()

    async def start(self, arguments: Sequence[str], task: Prompt | None = None, stdin: str = "") -> None:
        await self.driver.start(self.sandbox, seen.ProcessStarted("headless"), arguments)
        if task is not None:
            self.task = self.driver.script(task, None, is_sent=False)
        if stdin:
            self.driver.program.write(self.driver.scenario, stdin.encode())
        self.driver.program.close_stdin()

    def stimulus(self, requirement: str) -> None:
        self.driver.record(seen.Stimulus(requirement))

    async def reached(self, gate: Gate) -> None:
        wait = seen.ForSign("headless.task", "a model request that holds the task", is_optional=False)
        await self.driver.wait(wait, lambda: gate.is_reached or self.driver.program.is_gone)
        if not gate.is_reached:
            raise Untested("the command ended before it asked the model")

    async def finished(self, requirement: str = "headless.exits") -> Finished:
        program = self.driver.program
        wait = seen.ForSign(requirement, "the process to exit", is_optional=False)
        await self.driver.wait(wait, lambda: program.exit_code is not None, outlives_process=True)
        if program.exit_code is None or program.state.rules.ledger.findings:  # it has flooded
            raise Stopped
        stdout, stderr = (
            data.decode(errors="replace") for data in (b"".join(program.state.stdout), program.state.stderr)
        )
        return Finished(program.exit_code, stdout, stderr, len(program.state.arrivals))

    async def interrupt(self) -> Finished:
        self.driver.program.send_signal(signal.SIGINT)
        return await self.finished("headless.on-sigint")

    async def run(self, *replies: Reply, options: Sequence[str] = ()) -> Finished:
        """Runs a task that the model answers with these replies."""
        return await self.run_task(Prompt.of([PLAIN_TEXT], replies), options)

    async def run_task(self, task: Prompt, options: Sequence[str] = ()) -> Finished:
        """The scenario stops if the model is never asked."""
        await self.start([*options, task.text], task)
        finished = await self.finished()
        self.driver.record(seen.Settled(None))
        if not self.task.exchanges or self.task.is_in_doubt:
            raise Stopped
        return finished
