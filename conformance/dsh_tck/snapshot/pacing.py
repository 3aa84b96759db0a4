"""Decides the race between a child in the background and its parent.

The last reply of each child is held until the rest of its family is at rest, and children end one at a
time. A parent that waits for its child would never rest, so a rehearsal first shows which kind it is.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import anyio

from dsh_fake_llm import Gate, Reply, Script
from dsh_tck.core.transcript import Began
from dsh_tck.drive.driver import Driver, Skipped, Stopped, Untested
from dsh_tck.drive.server import Server
from dsh_tck.judge.state import PromptState

POLL_SECONDS = 0.01  # a driver has one waiter, and that is its scenario
_ANSWER = "Forty-two."


class _Turnstile(Gate):
    """Stands in for the scenario's own gate, if it has one, and lets the reply pass only when told to."""

    def __init__(self, own: Gate | None) -> None:
        super().__init__()
        self._own = own

    @property
    def is_ready(self) -> bool:
        return self._own is None or self._own.is_open

    def reach(self) -> None:
        super().reach()
        if self._own:
            self._own.reach()

    def open(self) -> None:
        if self._own:
            self._own.open()

    def let_pass(self) -> None:
        super().open()


async def _runs_children_in_the_background(server: Server) -> bool:
    """As a scenario of its own, which keeps the rehearsal out of the trace."""
    own = server.driver
    name = f"tck-rehearsal-{own.program.next_number()}"
    rehearsal = Server(Driver(own.context, own.tasks, own.judge, name, Began("Delegates once.", ())))
    rehearsal.driver.attach(own.program)
    session, gate = rehearsal.session(name), Gate()
    with suppress(Skipped, Stopped, Untested):
        delegation = session.tools.delegate(Reply(_ANSWER, hold=gate))
        prompt = await session.send(Reply(calls=[delegation]), Reply("Done."))
        await session.reached(gate)
        await rehearsal.round_trip()
        await session.settled()
        result = prompt.turn.tools[0].result if prompt.turn and prompt.turn.tools else None
        child = rehearsal.child_of(delegation).turn
        if result and child and child.messages:
            return result.at < child.messages[-1].at or _ANSWER not in result.text
    return False


class _Pacer:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._turnstiles: dict[str, list[_Turnstile]] = {}
        """By root session, parents before their children."""
        self.scope = anyio.CancelScope()

    def hold_last_reply(self, script: Script, prompt: PromptState) -> None:
        if prompt.is_delegated and prompt.root is not None and script.replies:
            *earlier, last = script.replies
            turnstile = _Turnstile(last.hold)
            script.replies = [*earlier, replace(last, hold=turnstile)]
            if not self._turnstiles:
                self._server.driver.tasks.start_soon(self._pace)
            self._turnstiles.setdefault(prompt.root, []).append(turnstile)

    def _is_at_rest(self, root: str, held: int) -> bool:
        rules = self._server.driver.program.state.rules
        running = sum(
            child.finished_at is None and rules.family.root_of(name) == root
            for name, child in rules.family.children.items()
        )
        return rules.session(root).lifecycle.status == "idle" and running <= held

    async def _pace(self) -> None:
        with self.scope:
            is_in_background = await _runs_children_in_the_background(self._server)
            while True:
                for root, turnstiles in self._turnstiles.items():
                    held = [t for t in turnstiles if t.is_reached and not t.is_open]
                    ready = [t for t in held if t.is_ready]
                    if ready and (not is_in_background or self._is_at_rest(root, len(held))):
                        ready[-1].let_pass()
                await anyio.sleep(POLL_SECONDS)


@contextmanager
def paced(server: Server) -> Iterator[None]:
    pacer = _Pacer(server)
    server.driver.script_hooks.append(pacer.hold_last_reply)
    try:
        yield
    finally:
        pacer.scope.cancel()
