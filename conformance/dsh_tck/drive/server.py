"""A scenario's handle on a server process."""

import signal
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import Literal

from dsh_fake_llm import Reply
from dsh_tck.core import transcript as seen
from dsh_tck.core.prompt import Delegation
from dsh_tck.core.wire import Frame, Json
from dsh_tck.drive.driver import Driver, Stopped, Untested
from dsh_tck.drive.held_command import HeldCommand
from dsh_tck.drive.requests import UNKNOWN_METHOD, Requests
from dsh_tck.drive.sandbox import Launch, Sandbox
from dsh_tck.drive.session import SessionOf
from dsh_tck.judge.judge import Judge
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.state import PromptState

SHUTDOWN_SECONDS = 10


class Server(Requests):
    @property
    def sandbox(self) -> Sandbox:
        return self.driver.program.sandbox

    @property
    def workspace(self) -> Path:
        return self.sandbox.workspace

    async def start(self, sandbox: Sandbox, *, is_shared: bool = False) -> None:
        """Starts a process, and sends it nothing."""
        await self.driver.start(sandbox, seen.ProcessStarted("server", is_shared))

    async def launch(self, launch: Launch) -> None:
        """For a scenario whose process is `unstarted`."""
        sandbox = self.driver.context.sandbox(needs_shell=False)
        sandbox.launch = launch
        await self.start(sandbox)

    @asynccontextmanager
    async def second_process(self) -> AsyncIterator["Server"]:
        """On the same stored state, while this one runs on. What it does is in no transcript."""
        first = self.driver
        began = seen.Began("Runs beside another process.", ())
        second = Server(Driver(first.context, first.tasks, Judge(self.spec), first.scenario, began))
        await second.start(self.sandbox)
        try:
            yield second
        finally:
            await second.driver.program.close()

    async def restart(self) -> None:
        """Kills the process if it still runs, and starts a new one on the same stored state."""
        await self.start(self.sandbox)

    def initialize_params(self, **changes: Json) -> Frame:
        target = self.driver.context.target
        usual = {"cwd": str(self.workspace), "provider": target.provider, "model": target.model}
        return usual | dict(target.initialize) | changes

    async def initialize(self, **changes: Json) -> Call:
        """A valid `initialize`. The scenario stops if it is refused."""
        call = await self.call("initialize", self.initialize_params(**changes))
        self.driver.record(seen.ExpectedHandshake(call.at))
        if not call.accepted:
            raise Stopped
        return call

    def session(
        self, session_id: str | None = None, origin: Literal["new", "stored", "resumed"] = "new"
    ) -> "Session":
        if session_id is None:
            restarts = len(self.driver.programs) - 1  # an earlier process may have stored the plain number
            session_id = f"s{self.driver.program.next_number()}" + (f"-{restarts}" if restarts else "")
        self.driver.record(seen.SessionNamed(session_id, origin))
        return SessionOf(self, session_id)

    def child_of(self, delegation: Delegation) -> PromptState:
        return self.driver.program.state.by_key[delegation.child.key]

    def one_write(self) -> AbstractContextManager[None]:
        """What is sent inside reaches the server in a single write."""
        return self.driver.program.one_write()

    def held_command(self, **parts: str) -> HeldCommand:
        return HeldCommand(self.driver, self.new_directory("held"), **parts)

    def new_directory(self, name: str) -> Path:
        directory = self.workspace / f"{self.driver.program.next_number()}-{name}"
        directory.mkdir()
        return directory

    async def prove_alive(self) -> None:
        """A crash is no refusal: after a negative check, the server has to show that it still works."""
        if not self.facts.no_turns_because:
            await self.session().run(Reply("Still here."))
        elif self.facts.answers_unknown_methods:
            await self.call(UNKNOWN_METHOD)
        else:
            raise Untested(self.facts.no_turns_because)

    @property
    def exit_code(self) -> int | None:
        return self.driver.program.exit_code

    async def _exit(self, after: str, state: str, timeouts: float) -> int | None:
        seconds = max(SHUTDOWN_SECONDS, self.driver.context.target.timeout * timeouts)
        await self.driver.wait(seen.ForExit(after, state), within=seconds, outlives_process=True)
        return self.exit_code

    async def exited_after_shutdown(self, state: str = "") -> None:
        if await self._exit("shutdown", state, 0.5) is None:
            self.driver.program.close_stdin()  # as a client would, so that the rest can still be judged
            await self.driver.program.exit_within(self.driver.grace)

    async def shutdown(self, state: str = "") -> None:
        """`state` names what the server is busy with, if anything."""
        self.request("shutdown")
        await self.exited_after_shutdown(state)

    async def close_stdin(self, state: str = "") -> int | None:
        """The exit code, or None if the process stays."""
        self.driver.program.close_stdin()
        return await self.exited_after_eof(state)

    async def exited_after_eof(self, state: str) -> int | None:
        return await self._exit("eof", state, 1)

    async def send_signal(self, number: signal.Signals, state: str = "") -> int | None:
        self.driver.program.send_signal(number)
        return await self._exit(number.name.lower(), state, 1)

    @property
    def is_ending(self) -> bool:
        return self.driver.program.is_gone or self.driver.program.state.rules.ledger.closing

    async def clean_up(self) -> None:
        """Ends a process that the scenario left running in the orderly way, to see its last frames."""
        if not self.driver.programs or self.is_ending:
            return
        self.driver.record(seen.CleaningUp())
        if self.driver.has_hung_before(self.driver.judge.missing(seen.ForExit("shutdown"))):
            await self.round_trip()
        else:
            await self.shutdown()


Session = SessionOf[Server]
