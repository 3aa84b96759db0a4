"""How far a conversation has come in its script.

The step is read from the history alone, so that requests may arrive in any order. Only attempts are
counted. A script with a marker has one conversation. One without serves many, so its attempts are counted
for each conversation that can be told apart, and start again once the step's answer has been delivered.
Each shape of request has its own run through the script, so that none uses up the replies of another.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Script, Status, ToolCall
from dsh_fake_llm.shape import Shape

MAX_RESENDS = 2
_MAX_CONVERSATIONS = 10_000
_MAX_SHAPES = 64
_TOO_LONG_STATUSES = (400, 413)
_ISSUED_ID = re.compile(r"call_fake_(\d{1,9})_(\d{1,9})_(\d{1,12})")
_SESSION_HEADER = re.compile(r"(session|conversation|thread)[-_]?id")

K = TypeVar("K")
V = TypeVar("V")


@dataclass
class Attempts:
    """One conversation's attempts at one step."""

    count: int = 0
    calls_sent: int = 0
    """Times that the step's tool calls were delivered, with no later step to show for it."""


@dataclass(frozen=True)
class Served:
    """What is kept of a scripted request, to tell its retry from a request for a summary."""

    shape: Shape
    token_cap: int | None
    opening: int
    was_refused: bool


@dataclass(eq=False)
class Run:
    """One shape's way through a script."""

    shape: Shape
    number: int
    latest: Served | None = None
    answered: set[int] = field(default_factory=set)
    """The steps whose answer it has been given."""
    closing_blocks: dict[int, int] = field(default_factory=dict)
    """For each step, how many user blocks ended its latest request."""

    def note(
        self, request: Request, shape: Shape, history: Sequence[Message], step: int, reply: Reply
    ) -> None:
        was_refused = isinstance(reply.fault, Status) and reply.fault.code in _TOO_LONG_STATUSES
        self.latest = Served(shape, token_cap(request), opening_of(request), was_refused)
        self.closing_blocks[step] = closing_user_blocks(history)
        if not reply.fails:
            self.answered.add(step)


class Progress:
    def __init__(self, script: Script, number: int) -> None:
        self.script = script
        self.number = number
        self.steps: list[list[int]] = []
        """For each step, the positions of its replies in the script."""
        self._runs: list[Run] = []
        self._attempts: dict[tuple[int, int], Attempts] = {}
        self._run_of_call: list[Run] = []
        for position in range(len(script.replies)):
            if position == 0 or not script.replies[position - 1].fails:
                self.steps.append([])
            self.steps[-1].append(position)

    @property
    def served_runs(self) -> list[Run]:
        return [run for run in self._runs if run.latest]

    def run_of(self, shape: Shape) -> Run:
        for run in self._runs:
            if shape.is_like(run.shape):
                return run
        if len(self._runs) < _MAX_SHAPES:
            self._runs.append(Run(shape, len(self._runs) + 1))
        return self._runs[-1]

    def run_continued_by(self, shape: Shape, history: Sequence[Message]) -> Run | None:
        """The run whose replies are in the history: known by their call ids, or else the most alike."""
        for issued in _issued_ids(history):
            if int(issued[1]) == self.number and 0 < int(issued[3]) <= len(self._run_of_call):
                return self._run_of_call[int(issued[3]) - 1]
        if not holds_reply(history):
            return None
        return max(
            self.served_runs,
            key=lambda run: (shape.is_like(run.shape), shape.has_setup_of(run.shape)),
            default=None,
        )

    def step_after(self, run: Run, history: Sequence[Message]) -> int:
        """The step that is due, given the messages that follow the prompt."""
        done = 0
        for message in history:
            if message.calls:
                steps = [self._step_of(call.id, done, done + 1) for call in message.calls]
                done = max(done, *steps) if any(steps) else done + 1
            elif message.role == "tool":
                done = max(done, self._step_of(message.call_id, done, done))
            elif message.role == "assistant" and self._ends_turn(run, done + 1):
                done += 1
        return done + 1

    def attempts(self, run: Run, request: Request, history: Sequence[Message], step: int) -> Attempts:
        conversation = run.number
        if not self.script.marker:
            session = session_of(request)
            for earlier in range(1, min(step, len(self.steps) + 1)):
                self._attempts.pop((hash((run.number, *session, None)), earlier), None)
            latest_call = next((issued[0] for issued in _issued_ids(history)), None)
            conversation = hash((run.number, *session, latest_call))
        attempts = self._attempts.get((conversation, step), Attempts())
        remember(self._attempts, (conversation, step), attempts)
        return attempts

    def take_reply(self, step: int, attempt: int) -> Reply:
        for position in self.steps[step - 1]:
            attempt -= self.script.replies[position].times
            if attempt <= 0:
                break
        self.script.served.add(position)
        return self.script.replies[position]

    def issue(self, run: Run, call: ToolCall, step: int) -> ToolCall:
        self._run_of_call.append(run)
        call_id = f"call_fake_{self.number}_{step}_{len(self._run_of_call)}" if call.id is None else call.id
        return ToolCall(call.name, call.raw_arguments, call_id, call.fragments, call.repeat)

    def _step_of(self, call_id: str | None, done: int, likeliest: int) -> int:
        """The step that made this call, or 0. A script may give several steps the same id."""
        if issued := _ISSUED_ID.fullmatch(call_id or ""):
            return int(issued[2]) if int(issued[1]) == self.number else 0
        for step in (likeliest, *range(done, len(self.steps) + 1)):
            if 1 <= step <= len(self.steps) and any(call.id == call_id for call in self._last(step).calls):
                return step
        return 0

    def _ends_turn(self, run: Run, step: int) -> bool:
        """Whether assistant text is this step's answer, rather than what a failed attempt left behind."""
        if step not in run.answered:
            return False
        return self._last(step).length or not self._last(step).calls

    def _last(self, step: int) -> Reply:
        return self.script.replies[self.steps[step - 1][-1]]


def remember(entries: dict[K, V], key: K, value: V) -> None:
    """Keeps something about a conversation, and forgets the oldest when there are too many."""
    entries[key] = value
    if len(entries) > _MAX_CONVERSATIONS:
        del entries[next(iter(entries))]


def session_of(request: Request) -> tuple[str, ...]:
    return tuple(value for name, value in request.headers.items() if _SESSION_HEADER.search(name))


def holds_reply(history: Sequence[Message]) -> bool:
    return any(message.role in ("assistant", "tool") for message in history)


def closing_user_blocks(history: Sequence[Message]) -> int:
    count = 0
    for message in reversed(history):
        if message.role != "user":
            break
        count += len(message.texts)
    return count


def opening_of(request: Request) -> int:
    """Stands for the first user text, which compaction replaces."""
    return hash(next((message.texts[:1] for message in request.messages if message.role == "user"), None))


def token_cap(request: Request) -> int | None:
    return request.max_tokens if isinstance(request.max_tokens, int) else None


def issuers(messages: Sequence[Message]) -> Iterator[int]:
    """The numbers of the scripts whose calls are in these messages, latest first."""
    return (int(issued[1]) for issued in _issued_ids(messages))


def _issued_ids(messages: Sequence[Message]) -> Iterator[re.Match[str]]:
    for message in reversed(messages):
        for call_id in (message.call_id, *(call.id for call in message.calls)):
            if issued := _ISSUED_ID.fullmatch(call_id or ""):
                yield issued
