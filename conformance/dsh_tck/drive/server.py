"""A scenario's handle on a server process."""

import signal
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from dsh_fake_llm import Reply
from dsh_tck.core import wire
from dsh_tck.core.errors import KitError, UsageError
from dsh_tck.core.wire import Frame, Json, show
from dsh_tck.drive.case import STARTING, Case, Debt, Owed, Stopped, Untested
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.prompt import Prompt
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.session import Session
from dsh_tck.drive.tools import HeldCommand, Tools
from dsh_tck.judge.rules.rpc import Call, Id

UNKNOWN_METHOD = "tck/no-such-method"
SHUTDOWN_SECONDS = 10
ABSENT: Json = object()

Delivery = Callable[[bytes], Sequence[bytes]]
"""Turns a frame, without its line feed, into the writes that carry it."""


class Server:
    def __init__(self, case: Case, connection: Connection) -> None:
        self.case, self.spec, self.tools = case, case.bench.spec, Tools(case)
        self.blame = case.blame
        self.prompt_hooks: list[Callable[[Prompt], None]] = []
        """Each sees a prompt, a child's too, before its script goes to the fake."""
        self._attach(connection)
        case.in_shared_process = connection.is_shared
        case.is_responsive = self._fence

    @classmethod
    async def start(cls, case: Case, sandbox: Sandbox) -> "Server":
        """Starts a process, and sends it nothing."""
        return cls(case, await cls._launch(case, sandbox))

    @staticmethod
    async def _launch(case: Case, sandbox: Sandbox) -> Connection:
        connection = Connection(case.bench.target, sandbox, case.bench.spec, case.bench.run_id)
        if case.bench.facts.has_flooded:
            connection.distrust()
        await case.tasks.start(connection.run, [], case.bench.starts)
        return connection

    def _attach(self, connection: Connection) -> None:
        self.connection, self.workspace = connection, connection.sandbox.workspace
        self.case.drive(connection)

    async def restart(self) -> None:
        """Kills the process if it still runs, and starts a new one on the same stored state."""
        await self.connection.close()
        self.case.forgiven.discard("shutdown.exits")
        self._attach(await self._launch(self.case, self.connection.sandbox))

    def write(self, *pieces: bytes) -> list[Call]:
        """Writes raw lines, and returns the requests that are in them."""
        first = len(self.connection.entries)
        self.connection.write(*pieces)
        calls = self.connection.calls_since(first)
        self.connection.owners.update(dict.fromkeys(calls, self.case))
        return calls

    def request(
        self,
        method: str,
        params: Json = ABSENT,
        *,
        request_id: Id | None = None,
        malformed: bool = False,
        via: Delivery | None = None,
    ) -> Call:
        """Sends a request. Its params are held against the schema, unless they are meant to be malformed."""
        frame = {
            "jsonrpc": "2.0",
            "id": f"r{self.connection.next_number()}" if request_id is None else request_id,
        }
        frame |= {"method": method} | ({} if params is ABSENT else {"params": params})
        if not malformed and (faults := self.spec.violations(f"params/{method}", frame.get("params", {}))):
            where = f"params.{'.'.join(map(str, faults[0].path))} of {method}"
            problem = f"the kit sends {where} as {faults[0].actual}, but the spec wants {faults[0].expected}"
            raise UsageError(problem) if self.spec.folder else KitError(problem)
        line = wire.encode(frame)
        return self.write(*(via(line) if via else [line + b"\n"]))[-1]

    async def answered(self, call: Call) -> Call:
        await self.started(call)
        debt = Debt(
            "rpc.answered", f"a response to {call.method}", call.method, session=call.session, at=call.at
        )
        await self.case.wait(lambda: (debt,) if call.response is None else ())
        return call

    async def started(self, call: Call) -> None:
        """Waits for the first sign of life, so that no fixed time limit includes the start."""
        debt = Debt("rpc.answered", f"a response to {call.method}", STARTING, at=call.at)
        await self.case.wait(lambda: () if self.connection.has_spoken else (debt,))

    async def call(self, method: str, params: Json = ABSENT, *, malformed: bool = False) -> Call:
        return await self.answered(self.request(method, params, malformed=malformed))

    def initialize_params(self, **changes: Json) -> Frame:
        target = self.case.bench.target
        usual = {"cwd": str(self.workspace), "provider": target.provider, "model": target.model}
        return usual | dict(target.initialize) | changes

    async def initialize(self, **changes: Json) -> Call:
        """A valid `initialize`. The scenario stops if it is refused."""
        call = await self.call("initialize", self.initialize_params(**changes))
        expected, actual = "a result", f"the error {show(call.error)}"
        if not self.case.check("initialize.accepted", call.accepted, expected, actual, at=call.answered_at):
            raise Stopped
        self.connection.handshake = call
        return call

    def session(
        self, session_id: str | None = None, *, stored: bool = False, history: Sequence[Prompt] = ()
    ) -> Session:
        """A session that has never run, unless an earlier process has `stored` it."""
        if session_id is None:
            session_id = f"s{self.connection.next_number()}"
        self.connection.judge.origins.setdefault(session_id, "other" if stored else "new")
        self.connection.owners[session_id] = self.case
        return Session(self, session_id, history)

    def add_prompt(self, prompt: Prompt) -> None:
        for hook in self.prompt_hooks:
            hook(prompt)
        self.connection.add_script(prompt.script)
        self.connection.owners[prompt.script] = self.case
        self.connection.prompts[prompt.key] = prompt
        for text in filter(None, (reply.full_text for reply in prompt.script.replies)):
            self.connection.answered.setdefault(text, set()).add(prompt.root)
        self.case.gates += filter(None, (reply.hold for reply in prompt.script.replies))

    def one_write(self) -> AbstractContextManager[None]:
        """What is sent inside reaches the server in a single write."""
        return self.connection.corked()

    def held_command(self) -> HeldCommand:
        return HeldCommand(self.case, self.workspace / f"held-{self.connection.next_number()}")

    def new_directory(self, name: str) -> Path:
        directory = self.workspace / f"{self.connection.next_number()}-{name}"
        directory.mkdir()
        return directory

    def _fence(self) -> Owed:
        if not self.case.bench.facts.answers_unknown_methods or "prompt.returns-at-once" in self._forgiven:
            return tuple
        call = self.request(UNKNOWN_METHOD)
        debt = Debt("rpc.answered", f"a response to {UNKNOWN_METHOD}", UNKNOWN_METHOD, at=call.at)
        return lambda: (debt,) if call.response is None else ()

    @property
    def _forgiven(self) -> set[str]:
        return self.case.forgiven | self.case.bench.facts.forgiven

    async def fence(self) -> None:
        """One round trip, which gives the server its chance to do what it should not."""
        await self.case.wait(self._fence())

    async def prove_alive(self) -> None:
        """A crash is no refusal: after a negative check, the server has to show that it still works."""
        facts = self.case.bench.facts
        if not facts.no_turns_because:
            await self.session().run(Reply("Still here."))
        elif facts.answers_unknown_methods:
            await self.call(UNKNOWN_METHOD)
        else:
            raise Untested(facts.no_turns_because)

    async def _exit(self, requirement: str, expected: str, state: str, seconds: float) -> int | None:
        debt = Debt(requirement, expected, state, soft=True, within=seconds, outlives_process=True)
        await self.case.wait(lambda: (debt,) if self.connection.exit_code is None else ())
        self.case.exercise(requirement)
        return self.connection.exit_code

    async def exited_after_shutdown(self, state: str = "") -> None:
        seconds = max(SHUTDOWN_SECONDS, self.case.bench.target.timeout / 2)
        if await self._exit("shutdown.exits", "the process to exit", state, seconds) is None:
            self.connection.close_stdin()  # as a client would, so that the rest can still be judged
            await self.connection.exit_within(self.case.grace)

    async def shutdown(self, state: str = "") -> None:
        """`state` names what the server is busy with, if anything."""
        self.request("shutdown")
        await self.exited_after_shutdown(state)

    async def close_stdin(self, state: str = "") -> int | None:
        """The exit code, or None if the process stays."""
        self.connection.close_stdin()
        seconds = max(SHUTDOWN_SECONDS, self.case.bench.target.timeout)
        return await self._exit("exit.on-eof", "the process to exit", state, seconds)

    async def send_signal(self, number: signal.Signals, state: str = "") -> int | None:
        self.connection.send_signal(number)
        seconds = max(SHUTDOWN_SECONDS, self.case.bench.target.timeout)
        return await self._exit(f"exit.on-{number.name.lower()}", "the process to exit", state, seconds)

    async def clean_up(self) -> None:
        """Ends a process that the scenario left running in the orderly way, to see its last frames."""
        if self.connection.is_gone or self.connection.ledger.closing:
            return
        self.case.cleanup_from[self.connection] = len(self.connection.entries)
        if self.case.has_hung_before(Debt("shutdown.exits", "")):
            await self.fence()
        else:
            await self.shutdown()
