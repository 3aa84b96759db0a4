"""One run of the command: its process, its own fake LLM, and the transcript of both.

Invariants: every entry is recorded before anyone is told of it; the kit's own kill is recorded as
an action first, so it is never taken for a crash; output past the budget ends the process.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio
from anyio.abc import TaskStatus

from dsh_fake_llm import Exchange, FakeLLM, Reply, Script, Status, serve
from dsh_tck.config.target import Target
from dsh_tck.core.findings import Ledger
from dsh_tck.core.secrets import DUMMY_KEY
from dsh_tck.core.transcript import KILLED, STDIN_CLOSED, Channel, Entry
from dsh_tck.core.wire import MAX_LINE_BYTES, show
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.system import RUN_VARIABLE, Process

# The budget of a process, in bytes of the kit's memory. It grows with the work that is asked for.
BASE_BUDGET = 20 << 20
BASE_BUDGET_AFTER_A_FLOOD = 1 << 20
BUDGET_PER_SCRIPT = 256 << 10
BUDGET_PER_DELTA = 2 << 10
BUDGET_PER_CHARACTER = 12
ENTRY_COST = 200
MODEL_REQUEST_COST = 8 << 10

STDERR_TAIL_BYTES = 4096
# After an exit, a wrapper's pipeline may still be passing output on, or a stray may hold the pipe for ever.
LINGER_SECONDS = 0.5

_KEY = DUMMY_KEY.encode()


def describe_reply(reply: Reply) -> str:
    parts = [f"text {show(reply.full_text, 60)}"] if reply.full_text else []
    parts += ["reasoning"] * bool(reply.full_reasoning) + [f"call {call.name}" for call in reply.calls[:5]]
    parts += ["length stop"] * reply.length
    if reply.fault is not None:
        parts.append(f"status {reply.fault.code}" if isinstance(reply.fault, Status) else reply.fault)
    return ", ".join(parts) or "no content"


def _describe(exchange: Exchange) -> str:
    if exchange.state == "open":
        what = (
            f"step {exchange.step}, attempt {exchange.attempt}"
            if exchange.kind == "scripted"
            else exchange.kind
        )
        return f"request ({what}) {exchange.problem}".rstrip()
    if exchange.state == "sent":
        return f"reply: {describe_reply(exchange.reply)}"
    return "reply held at a gate" if exchange.state == "held" else "the server hung up"


class Launch:
    llm: FakeLLM
    _process: Process
    _starts: anyio.Semaphore

    def __init__(self, target: Target, sandbox: Sandbox, ledger: Ledger, run_id: str) -> None:
        self.target, self.sandbox, self.ledger, self._run_id = target, sandbox, ledger, run_id
        self.entries: list[Entry] = []
        self.stderr_tail = b""
        self.last_activity = time.monotonic()
        self.exit_code: int | None = None
        self.is_gone = False
        """Nothing more will come: it has exited, closed stdout for good, or been stopped for a fault."""
        self.listeners: list[Callable[[], None]] = []
        self.has_spoken = False
        self._budget = BASE_BUDGET
        self._corked: list[bytes] | None = None
        self._held: set[Exchange] = set()
        self._partial: list[bytes] = []
        self._partial_bytes = 0
        self._is_deaf = self._told_to_end = False
        self._stdout_ended, self._stderr_ended = anyio.Event(), anyio.Event()
        self._exited, self._released, self._closed = anyio.Event(), anyio.Event(), anyio.Event()

    async def run(
        self, arguments: list[str], starts: anyio.Semaphore, *, task_status: TaskStatus[None]
    ) -> None:
        """Holds the process and the fake until `close`, and one of `starts` until the first sign of life."""
        await starts.acquire()
        self._starts = starts
        async with serve(self._on_exchange) as self.llm:
            command, env = self.sandbox.prepare(self.llm.url)
            env[RUN_VARIABLE] = self._run_id
            self._process = Process(command + arguments, env, self.target.directory)
            try:
                async with anyio.create_task_group() as tasks:
                    for task in (
                        self._feed_stdin,
                        self._read_stdout,
                        self._read_stderr,
                        self._await_exit,
                    ):
                        tasks.start_soon(task)
                    task_status.started()
                    await self._released.wait()
                    tasks.cancel_scope.cancel()
            finally:
                self._process.release()
        self._closed.set()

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

    def distrust(self) -> None:
        """The server has flooded once, so another flood need not be read for as long."""
        self._budget -= BASE_BUDGET - BASE_BUDGET_AFTER_A_FLOOD

    def add_script(self, script: Script) -> None:
        self.llm.add(script)
        self._budget += BUDGET_PER_SCRIPT
        for reply in script.replies:
            deltas = (
                len(reply.text_deltas) + len(reply.reasoning_deltas) + sum(c.fragments for c in reply.calls)
            )
            size = (
                len(reply.full_text)
                + len(reply.full_reasoning)
                + sum(len(c.raw_arguments) for c in reply.calls)
            )
            self._budget += 4 * MODEL_REQUEST_COST + deltas * BUDGET_PER_DELTA + size * BUDGET_PER_CHARACTER

    def write(self, *pieces: bytes) -> None:
        """The pieces add up to whole lines, or are the last that is written."""
        data = b"".join(pieces)
        self._budget += len(data) * BUDGET_PER_CHARACTER
        for line in data.removesuffix(b"\n").split(b"\n"):
            self.record("stdin", line)
        if self._corked is None:
            self._process.write(pieces)
        else:
            self._corked.append(data)

    @contextmanager
    def corked(self) -> Iterator[None]:
        self._corked = []
        yield
        self._process.write([b"".join(self._corked)])
        self._corked = None

    def close_stdin(self) -> None:
        self._act(STDIN_CLOSED)
        self._process.close_stdin()

    def send_signal(self, number: signal.Signals) -> None:
        self._act(number.name.encode())
        self._process.send_signal(number)

    def kill(self) -> None:
        if self._process.is_running:
            self._act(KILLED)
        self._process.kill()

    def _act(self, action: bytes) -> None:
        self._told_to_end = True
        self.record("action", action)

    def record(self, channel: Channel, data: bytes, about: object = None) -> None:
        self.entries.append(Entry(channel, time.monotonic(), data))
        self._budget -= len(data) + ENTRY_COST
        if not self.has_spoken and channel in ("stdout", "model", "exit"):
            self.has_spoken = True
            self._starts.release()
        self._judge(channel, data, about)

    def _judge(self, channel: Channel, data: bytes, about: object) -> None:
        self.ledger.at += 1
        self._note_activity()

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()

    def give_up(self, requirement: str, expected: str, actual: str) -> None:
        """Reports a fault that leaves nothing to wait for, and ends the process."""
        if not self._is_deaf:
            self.ledger.report(None, requirement, expected, actual)
            self._is_deaf = self.is_gone = True
            self._partial = []
            self.kill()

    def _check_budget(self) -> None:
        if self._budget < 0:
            actual = f"{len(self.entries):,} lines and model requests so far, and more coming"
            self.give_up("framing.bounded-output", "output in proportion to the work", actual)

    def _on_exchange(self, exchange: Exchange) -> None:
        if exchange.state == "held":
            self._held.add(exchange)
        elif exchange.state == "open" and exchange in self._held:
            return  # its gate has opened
        if not self._is_deaf:
            self._budget -= MODEL_REQUEST_COST * (exchange.state == "open")
            self.record("model", _describe(exchange).encode(errors="backslashreplace"), exchange.script)
            self._check_budget()
            self._tell()

    def _on_stdout(self, data: bytes) -> None:
        if self._is_deaf:
            return
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial, self._partial_bytes = [], 0
        self._partial.append(rest)
        self._partial_bytes += len(rest)
        for line in lines:
            self.record("stdout", line)
            if _KEY in line:
                self.ledger.report(None, "model.key-secret", "no API key in a frame", "the key, on stdout")
        if self._partial_bytes > MAX_LINE_BYTES:
            actual = f"a longer one, which starts {show(self._partial[0][:60].decode(errors='replace'))}"
            self.give_up("framing.bounded-output", f"lines of at most {MAX_LINE_BYTES >> 20} MiB", actual)
        self._check_budget()
        self._tell()

    def _on_stderr(self, data: bytes) -> None:
        text = self.stderr_tail + data
        if _KEY in text:
            self.ledger.report(None, "model.key-secret", "no API key on stderr", "the key, on stderr")
        self.stderr_tail = text[-STDERR_TAIL_BYTES:]

    def _note_activity(self) -> None:
        self.last_activity = time.monotonic()

    async def _feed_stdin(self) -> None:
        await self._process.feed_stdin(self._note_activity)  # reading a large frame is not silence

    async def _read_stdout(self) -> None:
        await self._process.drain(self._process.stdout, self._on_stdout)
        self._stdout_ended.set()
        await self._stdout_closed()

    async def _stdout_closed(self) -> None:
        """A one-shot command may close stdout whenever it likes."""

    async def _read_stderr(self) -> None:
        await self._process.drain(self._process.stderr, self._on_stderr)
        self._stderr_ended.set()

    async def _await_exit(self) -> None:
        code = await self._process.exit_code()
        while not (self._is_deaf or self._stdout_ended.is_set()):
            seen = len(self.entries)
            with anyio.move_on_after(LINGER_SECONDS):
                await self._stdout_ended.wait()
            if seen == len(self.entries):
                break
        with anyio.move_on_after(LINGER_SECONDS / 5):
            await self._stderr_ended.wait()
        self.record("exit", str(code).encode())
        if rest := b"".join(self._partial):
            self.record("stdout-rest", rest)
        self.exit_code, self.is_gone, self._is_deaf = code, True, True
        self._exited.set()
        self._tell()
