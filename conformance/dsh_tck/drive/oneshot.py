"""A scenario's handle on a headless command, which is started once for each task."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.findings import Ledger
from dsh_tck.drive.case import Case, Debt, Stopped, Untested
from dsh_tck.drive.launch import Launch
from dsh_tck.drive.prompt import PLAIN_TEXT, Prompt
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.tools import Tools


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    model_requests: int


class Oneshot:
    def __init__(self, case: Case, sandbox: Sandbox) -> None:
        self.case, self.sandbox, self.tools = case, sandbox, Tools(case)
        self.directory = (case.bench.target.directory or Path()).resolve()

    async def start(self, arguments: Sequence[str], task: Prompt | None = None, stdin: str = "") -> None:
        bench = self.case.bench
        if task is not None and bench.facts.no_turns_because:
            raise Untested(bench.facts.no_turns_because)
        launch = Launch(bench.target, self.sandbox, Ledger(), bench.run_id)
        await self.case.tasks.start(launch.run, list(arguments), bench.starts)
        self.case.drive(launch)
        for prompt in task.family() if task else ():
            prompt.script.expects_tools = prompt is task and bench.facts.offers_tools
            launch.add_script(prompt.script)
        if stdin:
            launch.write(stdin.encode())
        launch.close_stdin()

    async def reached(self, gate: Gate) -> None:
        debt = Debt("headless.task", "a model request that holds the task")
        await self.case.wait(lambda: () if gate.is_reached or self.case.launch.is_gone else (debt,))
        if not gate.is_reached:
            raise Untested("the command ended before it asked the model")

    async def finished(self, requirement: str = "headless.exits") -> Finished:
        launch, debt = self.case.launch, Debt(requirement, "the process to exit", outlives_process=True)
        await self.case.wait(lambda: (debt,) if launch.exit_code is None else ())
        assert launch.exit_code is not None
        flood = next((f for f in launch.ledger.findings if f.requirement == "framing.bounded-output"), None)
        if not self.case.check(
            requirement, flood is None, *((flood.expected, flood.actual) if flood else ("", ""))
        ):
            raise Stopped
        ends = {"stdout": b"\n", "stdout-rest": b""}
        stdout = b"".join(
            entry.data + ends[entry.channel] for entry in launch.entries if entry.channel in ends
        )
        texts = (data.decode(errors="replace") for data in (stdout, launch.stderr_tail))
        return Finished(launch.exit_code, next(texts), next(texts), len(launch.llm.exchanges))

    async def interrupt(self) -> Finished:
        self.case.launch.send_signal(signal.SIGINT)
        return await self.finished("headless.on-sigint")

    async def run(self, *replies: Reply, options: Sequence[str] = ()) -> tuple[Prompt, Finished]:
        """Runs a task that the model answers with these replies. The scenario stops if it is never asked."""
        task = Prompt.of([PLAIN_TEXT], replies)
        await self.start([*options, task.texts[0]], task)
        finished = await self.finished()
        if not self.case.check(
            "headless.task", bool(task.exchanges), "a model request that holds the task", "none"
        ):
            raise Stopped
        return task, finished
