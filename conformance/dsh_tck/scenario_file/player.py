"""Plays the steps of a scenario file against a server."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from dsh_tck.core.wire import Frame
from dsh_tck.drive.driver import exercised
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenario_file.calls import Calls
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
        self._calls = Calls(outline, server, self._expectations)
        self._stored: set[str] = set()
        """The sessions of earlier processes."""

    async def play(self) -> None:
        self._server.driver.program.answer_to = self._calls.answer_to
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
                await self._calls.judge_pending()
        finally:
            self._refuse_ambiguity()
        self._expectations.check_order()
        self._calls.check_answers_were_used()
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
            case {"call": _}:
                await self._calls.send(index)
            case {"when_asked": _}:
                self._calls.prepare_answer(index)
            case {"restart": how}:
                await self._restart(is_clean=how == "clean")
            case {"exit": how}:
                await self._calls.judge_pending()
                await ENDINGS[how](self._server, "model" if self._running else "")

    async def _restart(self, *, is_clean: bool) -> None:
        server = self._server
        await self._calls.judge_pending()
        self._refuse_ambiguity()
        if is_clean:
            await server.shutdown("model" if self._running else "")
        await server.restart()
        server.driver.program.answer_to = self._calls.answer_to
        self._stored.update(self._sessions)
        self._sessions, self._running = {}, []
        self._calls.resumed.clear()
        await server.initialize()

    def _session(self, name: str) -> Session:
        if name not in self._sessions:
            is_stored, is_resumed = name in self._stored, name in self._calls.resumed
            self._sessions[name] = self._server.session(
                name, "new" if not is_stored else "resumed" if is_resumed else "stored"
            )
        return self._sessions[name]

    async def _send(self, task: Task, until: str) -> None:
        session = self._session(task.session)
        prompt = session.submit(self._prompts[task], via=partial(_pieces, task.data))
        self._running.append(task)
        if until == "accepted":
            await session.acknowledged(prompt)
        elif until == "idle":
            await self._settle(task.session)

    async def _reach(self, name: str) -> None:
        """A gate that the server passes by is an unused reply, which is judged when the session settles."""
        gate, task = self._prompts.gates[name], self._outline.holds[name].task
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
        if session in self._sessions:  # or a restart has ended its work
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
