"""One run of the program under test, with a fake LLM of its own. All that they do goes into the transcript.

Invariants: every entry is recorded before anyone is woken for it; the kit's own kill is recorded as
an action first, so it is never taken for a crash; output past the budget ends the process.
"""

import itertools
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import anyio
from anyio.abc import TaskStatus

from dsh_fake_llm import Exchange, FakeLLM, Script, serve
from dsh_tck.core import transcript as seen
from dsh_tck.core import wire
from dsh_tck.core.lines import KILLED, PIPES_CLOSED, STDIN_CLOSED, Channel, Line
from dsh_tck.core.wire import MAX_LINE_BYTES, show
from dsh_tck.drive.budget import Budget
from dsh_tck.drive.context import RunContext
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.stderr import Stderr
from dsh_tck.drive.system import RUN_VARIABLE, Process, read_some
from dsh_tck.judge.judge import Judge
from dsh_tck.judge.state import ProcessState

# After an exit, a wrapper's pipeline may still be passing output on, or a stray may hold the pipe for ever.
LINGER_SECONDS = 0.5

_NO_SUCH_METHOD = {"error": {"code": -32601, "message": "the conformance kit has no methods"}}


class Program:
    llm: FakeLLM
    state: ProcessState
    """What the judge has made of it so far."""
    _process: Process

    def __init__(self, context: RunContext, sandbox: Sandbox, judge: Judge) -> None:
        self.sandbox, self.judge, self._context = sandbox, judge, context
        self.last_activity = time.monotonic()
        self.exit_code: int | None = None
        self.is_gone = False
        """Nothing more will come: it has exited, or the kit has stopped reading."""
        self.listeners: dict[str, Callable[[], None]] = {}
        """By scenario."""
        self.scripts: dict[Script, int] = {}
        """Each with the number of its prompt."""
        self.answer_to: Callable[[wire.Frame], wire.Frame | None] = lambda request: None
        """Gives the `result` or `error` for a request from the server."""
        self._answered = 0
        self.next_number = itertools.count(1).__next__
        self._budget = Budget(has_flooded=context.has_flooded)
        self._subjects: set[object] = set()
        self._unfinished_replies: dict[Exchange, int] = {}
        self._pending_write: list[tuple[bytes, int]] | None = None
        self._unended_line = bytearray()
        self._stderr = Stderr()
        self._is_starting = self._was_told_to_end = self._is_finished = False
        self._stdout_ended, self._stderr_ended = anyio.Event(), anyio.Event()
        self._reading_stdout, self._reading_stderr = anyio.CancelScope(), anyio.CancelScope()
        self._may_read = anyio.Event()
        self._may_read.set()
        self._exited, self._released, self._closed = anyio.Event(), anyio.Event(), anyio.Event()

    async def run(self, arguments: list[str], started: seen.Entry, *, task_status: TaskStatus[None]) -> None:
        """Holds the process and the fake until `close`, and a place among the starts until a sign of life."""
        await self._context.starts.acquire()
        self._is_starting = True
        self.judge.feed(started._replace(time=time.monotonic()))
        self.state = self.judge.process
        async with serve(self._on_exchange) as self.llm:
            self.llm.expect(self._context.facts.shapes)
            command, env = self.sandbox.prepare(self.llm.url)
            env[RUN_VARIABLE] = self._context.root.name
            self._process = Process(command + arguments, env, self._context.target.directory)
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._process.feed_stdin, self._note_activity)  # reading is no silence
                    for task in (self._read_stdout, self._read_stderr, self._await_exit):
                        tasks.start_soon(task)
                    task_status.started()
                    await self._released.wait()
                    tasks.cancel_scope.cancel()
            finally:
                self._finish()
        self._closed.set()

    def _finish(self) -> None:
        self._process.release()
        self._end_start()
        self.record_stderr()
        if (at := self._process.first_unwritten) is not None:
            self.record(seen.Unwritten(at))
        self.record(seen.ProcessEnded())
        self._is_finished = True

    async def close(self) -> None:
        self.kill()
        await self._exited.wait()
        self._released.set()
        await self._closed.wait()

    async def exit_within(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._exited.wait()

    @property
    def stdin_identity(self) -> int | None:
        return self._process.stdin_inode

    def add_script(self, script: Script, number: int) -> None:
        self.scripts[script] = number
        self.llm.add(script)
        self._budget.allow_script(script)

    def write(self, scenario: str, *pieces: bytes) -> None:
        """The pieces add up to whole lines, or are the last that is written."""
        data, first = b"".join(pieces), len(self.judge.entries)
        self._budget.allow_input(len(data))
        for line in data.removesuffix(b"\n").split(b"\n"):
            self._record_line("stdin", line, scenario)
        if self._pending_write is None:
            self._process.write(pieces, first)
        else:
            self._pending_write.append((data, first))

    @contextmanager
    def one_write(self) -> Iterator[None]:
        self._pending_write = pending = list[tuple[bytes, int]]()
        try:
            yield
        finally:
            self._pending_write = None
            if pending:
                self._process.write([b"".join(data for data, _ in pending)], pending[0][1])

    def close_stdin(self) -> None:
        self._act(STDIN_CLOSED)
        self._process.close_stdin()

    async def close_pipes(self) -> None:
        """As when the client dies. The server's writes fail before it sees the end of stdin."""
        self._act(PIPES_CLOSED)
        self._reading_stdout.cancel()
        self._reading_stderr.cancel()
        await self._stdout_ended.wait()
        await self._stderr_ended.wait()
        self._unended_line.clear()
        self._process.close_output()
        self._process.close_stdin()

    @contextmanager
    def not_reading(self) -> Iterator[None]:
        """Leaves stdout unread, after one last read, until the block or the process ends."""
        self._may_read = anyio.Event()
        self.record(seen.Reading(is_paused=True))
        try:
            yield
        finally:
            self._read_on()

    def _read_on(self) -> None:
        if not self._may_read.is_set():
            self.record(seen.Reading(is_paused=False))
            self._may_read.set()
            self._note_activity()

    def send_signal(self, number: signal.Signals) -> None:
        self._act(number.name.encode())
        self._process.send_signal(number)

    def kill(self) -> None:
        if self._process.is_running:
            self._act(KILLED)
        self._process.kill()

    async def crash(self) -> None:
        """Kills it as a crash would, which leaves commands in other process groups running."""
        self._act(KILLED)
        self._process.kill_group()
        await self._exited.wait()

    def _act(self, action: bytes) -> None:
        self._was_told_to_end = True
        self._record_line("action", action)

    def record(self, what: seen.Happening, scenario: str = "") -> None:
        now = time.monotonic()
        subject = self.judge.feed(seen.Entry(now, what, scenario))
        # A server's heartbeat or log line is no sign of progress.
        if subject is not None or self.state.party == "headless":
            self._subjects.add(subject)
            self.last_activity = now

    def record_stderr(self) -> None:
        if self._stderr.tail != self.state.stderr:
            self.record(Line("stderr", self._stderr.tail))

    def _record_line(self, channel: Channel, data: bytes, scenario: str = "") -> None:
        self._budget.count_line(len(data))
        self.record(Line(channel, data), scenario)

    def _note_activity(self) -> None:
        self.last_activity = time.monotonic()

    def _end_start(self) -> None:
        if self._is_starting:
            self._is_starting = False
            self._context.starts.release()

    def _react(self) -> None:
        """After new entries: answers, enforces the limits, and wakes the scenarios that they concern."""
        rules = self.state.rules
        if self.state.has_spoken:
            self._end_start()
        self._answer_server_requests()
        self._budget.count_sessions(len(rules.sessions))
        if self._budget.is_spent:
            output = f"{len(self.judge.entries):,} lines and model requests so far, and more coming"
            self._stop_reading(seen.Flooded("output in proportion to the work", output))
        if rules.echoes_stdin:
            self._stop_reading()
        owners = {self.state.owner_of(subject) for subject in self._subjects}
        self._subjects.clear()
        for scenario, wake in self.listeners.items():
            if self.is_gone or not self.state.is_shared or None in owners or scenario in owners:
                wake()

    def _answer_server_requests(self) -> None:
        requests = self.state.rules.server_requests[self._answered :]
        self._answered += len(requests)
        for request in () if self._was_told_to_end else requests:
            key = request["id"] if isinstance(request["id"], str | int) else None
            answer = wire.encode(
                {"jsonrpc": "2.0", "id": key, **(self.answer_to(request) or _NO_SUCH_METHOD)}
            )
            self._process.write([answer + b"\n"], len(self.judge.entries))
            self._record_line("stdin", answer)  # not `write`, which would add to a flood's budget

    def _stop_reading(self, reason: seen.Flooded | seen.StdoutClosed | None = None) -> None:
        if not self.is_gone:
            if reason is not None:
                self.record(reason)
            self._context.has_flooded |= isinstance(reason, seen.Flooded)
            self.is_gone = True
            self._unended_line.clear()
            self.kill()

    def _on_exchange(self, exchange: Exchange) -> None:
        at = self._unfinished_replies.get(exchange)
        if self._is_finished or (at is None and self.is_gone):
            return
        if at is None:
            self._unfinished_replies[exchange] = len(self.judge.entries)
            self._record_request(exchange)
        elif exchange.state != "open":  # which only says that its gate has opened
            self.record(seen.ModelReply(at, exchange.state))
        if exchange.state in ("sent", "hung-up"):
            del self._unfinished_replies[exchange]
        self._react()

    def _record_request(self, e: Exchange) -> None:
        request, prompt = replace(e.request, body=None), self.scripts[e.script] if e.script else None
        self._budget.count_request(request)
        self.record(
            seen.ModelRequest(
                request, e.kind, e.reply, prompt, e.step, e.attempt, e.shape, e.calls, e.problem
            )
        )

    def _on_stdout(self, data: bytes) -> None:
        if self.is_gone:
            return
        *lines, rest = data.split(b"\n")
        if lines and self._unended_line:
            lines[0] = bytes(self._unended_line) + lines[0]
            self._unended_line.clear()
        self._unended_line += rest
        for line in lines:
            self._record_line("stdout", line)
        if len(self._unended_line) > MAX_LINE_BYTES:
            output = (
                f"a longer one, which starts {show(self._unended_line[:400].decode(errors='replace'), 60)}"
            )
            self._stop_reading(seen.Flooded(f"lines of at most {MAX_LINE_BYTES >> 20} MiB", output))
        self._react()

    async def _read_stdout(self) -> None:
        with self._reading_stdout:
            while data := await read_some(self._process.stdout):
                self._on_stdout(data)
                if not self._may_read.is_set():
                    await self._may_read.wait()
        self._stdout_ended.set()
        if self.state.party == "server":  # a headless command may close stdout whenever it likes
            await self.exit_within(4 * LINGER_SECONDS)
            if self._process.is_running and not self.state.rules.ledger.closing:
                self._stop_reading(seen.StdoutClosed())
                self._react()

    async def _read_stderr(self) -> None:
        with self._reading_stderr:
            while data := await read_some(self._process.stderr):
                for what in self._stderr.take(data):
                    self.record(what)
        self._stderr_ended.set()

    async def _await_exit(self) -> None:
        code = await self._process.exit_code()
        self._read_on()
        while not (self.is_gone or self._stdout_ended.is_set()):
            count = len(self.judge.entries)
            with anyio.move_on_after(LINGER_SECONDS):
                await self._stdout_ended.wait()
            if count == len(self.judge.entries):
                break
        with anyio.move_on_after(LINGER_SECONDS / 5):
            await self._stderr_ended.wait()
        self.record_stderr()
        self._record_line("exit", str(code).encode())
        if self._unended_line:
            self._record_line("stdout-rest", bytes(self._unended_line))
        self.exit_code, self.is_gone = code, True
        self._exited.set()
        self._react()
