"""How far a conversation has come in its script.

The step is read from the history alone, so that requests may arrive in any order. Only attempts are
counted. A script with a marker has one conversation. One without serves many, so its attempts are counted
for each conversation that can be told apart, and start again once the step's answer has been delivered.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dsh_fake_llm.matching import Fit
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Script, ToolCall

MAX_RESENDS = 2
_MAX_CONVERSATIONS = 10_000
_ISSUED_ID = re.compile(r"call_fake_(\d{1,9})_(\d{1,9})_\d+")
_SESSION_HEADER = re.compile(r"(session|conversation|thread)[-_]?id")


@dataclass
class Attempts:
    """One conversation's attempts at one step."""

    count: int = 0
    unheeded: int = 0
    """Times that the step's tool calls were delivered, with no later step to show for it."""


@dataclass(frozen=True)
class Precedent:
    """What the latest scripted request looked like. A side request looks different."""

    had_tools: bool
    max_tokens: int | None
    opening: int
    fit: Fit
    was_refused: bool


@dataclass
class Step:
    positions: list[int] = field(default_factory=list)
    """Of its replies in the script."""
    context_blocks: int | None = None
    """How many user blocks ended its latest request."""


class Progress:
    def __init__(self, script: Script, number: int) -> None:
        self.script = script
        self.number = number
        self.precedent: Precedent | None = None
        self.steps: list[Step] = []
        self._attempts: dict[tuple[int, int], Attempts] = {}
        self._issued = 0
        for position in range(len(script.replies)):
            if position == 0 or not script.replies[position - 1].fails:
                self.steps.append(Step())
            self.steps[-1].positions.append(position)

    def step_after(self, history: Sequence[Message]) -> int:
        """The step that is due, given the messages that follow the prompt."""
        done = 0
        for message in history:
            if message.calls:
                steps = [self._step_of(call.id, done, done + 1) for call in message.calls]
                done = max(done, *steps) if any(steps) else done + 1
            elif message.role == "tool":
                done = max(done, self._step_of(message.call_id, done, done))
            elif message.role == "assistant" and self._ends_turn(done + 1):
                done += 1
        return done + 1

    def is_answered(self, step: int) -> bool:
        position = self.steps[step - 1].positions[-1]
        return position in self.script.served and not self.script.replies[position].fails

    def attempts(self, request: Request, history: Sequence[Message], step: int) -> Attempts:
        conversation = 0
        if not self.script.marker:
            session = [value for name, value in request.headers.items() if _SESSION_HEADER.search(name)]
            for heeded in range(1, min(step, len(self.steps) + 1)):
                self._attempts.pop((hash((*session, None)), heeded), None)
            conversation = hash((*session, next((issued[0] for issued in _issued_ids(history)), None)))
        if len(self._attempts) > _MAX_CONVERSATIONS:
            del self._attempts[next(iter(self._attempts))]
        return self._attempts.setdefault((conversation, step), Attempts())

    def take_reply(self, step: int, attempt: int) -> Reply:
        for position in self.steps[step - 1].positions:
            attempt -= self.script.replies[position].times
            if attempt <= 0:
                break
        self.script.served.add(position)
        return self.script.replies[position]

    def issue(self, call: ToolCall, step: int) -> ToolCall:
        self._issued += 1
        call_id = f"call_fake_{self.number}_{step}_{self._issued}" if call.id is None else call.id
        return ToolCall(call.name, call.raw_arguments, call_id, call.fragments, call.repeat)

    def _step_of(self, call_id: str | None, done: int, likeliest: int) -> int:
        """The step that made this call, or 0. A script may give several steps the same id."""
        if issued := _ISSUED_ID.fullmatch(call_id or ""):
            return int(issued[2]) if int(issued[1]) == self.number else 0
        for step in (likeliest, *range(done, len(self.steps) + 1)):
            if 1 <= step <= len(self.steps) and any(call.id == call_id for call in self._last(step).calls):
                return step
        return 0

    def _ends_turn(self, step: int) -> bool:
        """Whether assistant text is this step's answer, rather than what a failed attempt left behind."""
        if step > len(self.steps) or not self.is_answered(step):
            return False
        return self._last(step).length or not self._last(step).calls

    def _last(self, step: int) -> Reply:
        return self.script.replies[self.steps[step - 1].positions[-1]]


def issuers(messages: Sequence[Message]) -> Iterator[int]:
    """The numbers of the scripts whose calls are in these messages, latest first."""
    return (int(issued[1]) for issued in _issued_ids(messages))


def _issued_ids(messages: Sequence[Message]) -> Iterator[re.Match[str]]:
    for message in reversed(messages):
        for call_id in (message.call_id, *(call.id for call in message.calls)):
            if issued := _ISSUED_ID.fullmatch(call_id or ""):
                yield issued
