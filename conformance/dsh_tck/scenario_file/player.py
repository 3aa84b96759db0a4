"""Plays the steps of a scenario file against a server."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from dsh_tck.core.wire import Frame
from dsh_tck.drive.driver import exercised
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenario_file.expectations import Expectations
from dsh_tck.scenario_file.outline import Outline, Task, junk_bytes
from dsh_tck.scenario_file.prompts import Prompts
from dsh_tck.scenario_file.requirements import ORDER, REQUIREMENTS
from dsh_tck.scenarios import shutdown

ENDINGS = {
    "shutdown": shutdown.shut_down,
    "eof": shutdown.close_stdin,
    "sigterm": shutdown.terminate,
    "sigint": shutdown.interrupt,
}


def _pieces(step: Frame, line: bytes) -> list[bytes]:
    line += b"\r\n" if step.get("crlf") else b"\n"
    cuts = sorted({len(line[: int(offset)]) for offset in step.get("split_at", ())} - {0, len(line)})
    return [line[start:end] for start, end in zip([0, *cuts], [*cuts, len(line)], strict=True)]


class Player:
    def __init__(self, outline: Outline, server: Server) -> None:
        self._outline, self._server = outline, server
        self._prompts = Prompts(outline, server)
        self._expectations = Expectations(outline, server, self._prompts)
        self._sessions: dict[str, Session] = {}
        self._running: list[Task] = []
        self._holders = {hold.gate: hold.task for task in outline.tasks.values() for hold in task.holds()}

    async def play(self) -> None:
        try:
            for index, (step, following) in enumerate(pairwise([*self._outline.steps, {}])):
                await self._step(index, step)
                if "junk" in step and not following.keys() & {"junk", "prompt"}:
                    await self._server.round_trip()  # or what follows could overtake the line
            if "exit" not in self._outline.steps[-1]:
                for gate in self._prompts.gates.values():
                    gate.open()
                for session in self._sessions:
                    await self._settle(session)
        finally:
            self._refuse_ambiguity()
        self._expectations.check_order()
        for requirement in REQUIREMENTS:  # a file that expects nothing of a kind has met it
            exercised(requirement)

    async def _step(self, index: int, step: Frame) -> None:
        match step:
            case {"prompt": _}:
                await self._send(self._outline.tasks[index], self._outline.waits[index])
            case {"reached": gate} if index in self._outline.overlaps:
                self._server.stimulus(ORDER)
                await self._reach(gate)
                self._server.stimulus(None)
            case {"reached": gate}:
                await self._reach(gate)
            case {"open": gate}:
                self._prompts.gates[gate].open()
            case {"idle": session}:
                await self._settle(session)
            case {"junk": _}:
                self._server.write(junk_bytes(step) + b"\n")
            case {"exit": how}:
                await ENDINGS[how](self._server, "model" if self._running else "")

    async def _send(self, task: Task, until: str) -> None:
        if task.session not in self._sessions:
            self._sessions[task.session] = self._server.session(task.session)
        session = self._sessions[task.session]
        prompt = session.submit(self._prompts[task], via=partial(_pieces, task.data))
        self._running.append(task)
        if until == "accepted":
            await session.acknowledged(prompt)
        elif until == "idle":
            await self._settle(task.session)

    async def _reach(self, name: str) -> None:
        """A gate that the server passes by is an unused reply, which is judged when the session settles."""
        gate, task = self._prompts.gates[name], self._holders[name]
        session = self._sessions[task.session]
        is_stranded = self._stranded(session)
        if session.unsettled:
            await session.until(lambda: gate.is_reached or self._is_past(task) or is_stranded(), name)
        if not gate.is_reached and is_stranded():
            await self._settle(task.session)

    def _stranded(self, session: Session) -> Callable[[], bool]:
        """After a failed turn a queue need not go on by itself. Settling the session frees it."""
        ledger, observed = self._server.driver.program.state.rules.ledger, session.observed
        return lambda: (
            observed.lifecycle.status == "idle" and ledger.has(session.id, "prompt.queue-after-error")
        )

    def _is_past(self, task: Task) -> bool:
        """Whether the model will hear no more of this task."""
        prompt = self._prompts.state_of(task)
        if prompt.turn is not None:
            return prompt.turn.over
        if task.parent is None:
            return prompt.refused
        for _, scripted, _, use in self._prompts.state_of(task.parent).issued_calls():
            if getattr(scripted, "child", None) is prompt.prompt and use is not None:
                return use.result is not None and use.result.is_error
        return self._is_past(task.parent)

    async def _settle(self, session: str) -> None:
        self._expectations.check_arrival_order((await self._sessions[session].settled()).prompts)
        for task in [task for task in self._running if task.session == session]:
            self._running.remove(task)
            for relative in task.family():
                self._expectations.check_tools(relative)
                self._expectations.check_result(relative)

    def _refuse_ambiguity(self) -> None:
        for exchange in self._server.driver.program.state.arrivals:
            if exchange.kind == "ambiguous":
                asked = "\n".join(m.text for m in exchange.request.messages if m.role == "user")
                tasks = [task for task in self._prompts if task.texts[0] in asked]
                where = max((task.where for task in tasks), key=self._outline.document.line, default=())
                cause = f"the fake LLM cannot tell which prompt is meant: {exchange.problem}"
                raise self._outline.document.error(where, cause)
