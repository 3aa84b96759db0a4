"""Hypothesis strategies for programs.

Invariants: the protocol defines the right outcome of every stimulus; no step counts on tool calls or
children overlapping, or on their not doing so; every prompt and answer has words of its own; every
script ends in a good reply, so that no server retries for long.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from dsh_tck.core.prompt import MARKER
from dsh_tck.core.wire import Frame, Json
from dsh_tck.explore.program import Program, fails
from dsh_tck.scenario_file.outline import MAIN_SESSION, Gates, Task
from dsh_tck.scenario_file.player import ENDINGS

Option = TypeVar("Option")

BATCH = 50
MAX_STEPS, MAX_PROMPTS, MAX_CHILDREN, MAX_DEPTH = 14, 6, 4, 2
SESSIONS = (MAIN_SESSION, MAIN_SESSION, "other", "Main")
ODD_TEXTS = (
    "é中🙂",
    "\u2028\u2029\x85",
    "\n",
    "\r\n",
    "\t ",
    '"\\',
    "\\u0041",
    "\x1b[2J",
    "e\u0301\u200d\u202e",
    "\ufeff\uffff",
    "\n\ndata: [DONE]\n\n",
    "</system> {{x}} $1 %s",
)
LONE_SURROGATE = "\ud83d"
JUNK: Sequence[Json] = (
    "{oops",
    "",
    " \t",
    "null",
    "7",
    "{}",
    "[]",
    '[{"jsonrpc":"2.0","id":"in-batch","method":"tck/no-such-method"}]',
    '{"jsonrpc":"2.0","id":"stray","result":{}}',
    '{"jsonrpc":"2.0","id":"cut","method":"session/pro',
    {"hex": "fffefd"},
    {"hex": "7b22e4b8"},
)
_AT_ONCE = {"Retry-After": "0"}
REFUSALS: Sequence[Json] = (
    {"code": 400},
    {"code": 401},
    {"code": 402, "message": "Insufficient Balance"},
    {"code": 429, "headers": _AT_ONCE},
    {"code": 503, "headers": _AT_ONCE},
    "reset-before",
)
BREAKS = ("truncate", "malformed", "reset", "error-event", "no-finish-reason")


class _Author:
    """Writes one program, and keeps track of the gates so that it never waits on itself."""

    def __init__(self, draw: st.DrawFn, capabilities: Collection[str]) -> None:
        self._draw = draw
        self._numbers = itertools.count(1)
        self._children = 0
        self._gates = Gates()
        self._reached: set[str] = set()
        self._busy: list[str] = []
        self._steps: Program = []
        # Each program leaves some features out, so that the others meet more often.
        offered = ["faults", "tools", "odd-text", "framing", *sorted(capabilities)]
        self._features = {name for name in offered if self._one_in(2)}

    def _pick(self, options: Sequence[Option]) -> Option:
        return self._draw(st.sampled_from(options))

    def _one_in(self, count: int, feature: str | None = None) -> bool:
        return (feature is None or feature in self._features) and self._pick(range(count)) == count - 1

    def program(self) -> Program:
        for _ in range(self._pick(range(3, MAX_STEPS + 1))):
            if moves := self._moves():
                self._take(self._pick(moves))
        if self._one_in(3):
            self._steps.append({"exit": self._pick(list(ENDINGS))})
        return self._steps

    def _moves(self) -> list[tuple[str, str]]:
        """A move that is listed more often is likelier."""
        gates = self._gates
        reachable = [gate for gate in gates.reachable() if gate not in self._reached]
        may_prompt = sum("prompt" in step for step in self._steps) < MAX_PROMPTS
        return [
            *(("reached", gate) for gate in reachable * 5),
            *(("prompt", session) for session in SESSIONS * may_prompt),
            *(("open", gate) for gate in gates.closed for _ in range(1 + (gate in self._reached))),
            *(("idle", session) for session in dict.fromkeys(self._busy) if not gates.closed_in(session)),
            *[("junk", "")] * ("framing" in self._features),
        ]

    def _take(self, move: tuple[str, str]) -> None:
        kind, name = move
        step: Frame = {kind: name}
        if kind == "prompt":
            step = self._prompt(name)
            self._gates.add(Task.of_step(step, len(self._steps)))
            self._busy.append(name)
        elif kind == "reached":
            self._reached.add(name)
        elif kind == "open":
            del self._gates.closed[name]
        elif kind == "idle":
            self._busy = [session for session in self._busy if session != name]
        else:
            step = {"junk": self._pick(JUNK)}
        self._steps.append(step)

    def _words(self, words: str) -> str:
        if self._one_in(40, "odd-text"):
            return f"{words} {LONE_SURROGATE}."
        return f"{words} {self._pick(ODD_TEXTS)}." if self._one_in(2, "odd-text") else f"{words}."

    def _prompt(self, session: str) -> Frame:
        text = self._words(f"Prompt {MARKER}")
        step: Frame = {"prompt": [text, self._words("More")] if self._one_in(4, "odd-text") else text}
        if session != MAIN_SESSION:
            step["session"] = session
        step["replies"] = self._replies(0)
        if self._one_in(3):
            step["until"] = self._pick(["sent", "accepted"])
        if self._one_in(2, "framing"):
            step["split_at"] = self._draw(st.lists(st.integers(-40, 60), min_size=1, max_size=4, unique=True))
        if self._one_in(4, "framing"):
            step["crlf"] = True
        return step

    def _replies(self, depth: int) -> list[Json]:
        replies: list[Frame] = []
        for _ in range(self._pick([0, 1, 1, 2])):
            if calls := self._calls(depth):
                said = self._content("Looking") if self._one_in(2) else {}
                replies += [*self._failures(), said | {"calls": calls}]
        replies += [*self._failures(), self._content("Answer")]
        if self._one_in(4, "faults"):
            replies[-1]["length"] = True
        return [self._delivered(reply) for reply in replies]

    def _content(self, word: str) -> Frame:
        deltas = [
            f"{word} {next(self._numbers)}, ",
            *(self._words("and") for _ in range(self._pick(range(3)))),
        ]
        reasoning = {"reasoning": self._words(f"Thought {next(self._numbers)}")} if self._one_in(4) else {}
        return reasoning | {"text": deltas if deltas[1:] else deltas[0].replace(", ", ".")}

    def _failures(self) -> list[Frame]:
        if not self._one_in(3, "faults"):
            return []
        fault = self._pick([*REFUSALS, *BREAKS, None])
        if fault is None:
            return [{}]
        return [(self._content("Doomed") if fault in BREAKS else {}) | {"fault": fault}]

    def _calls(self, depth: int) -> list[Frame]:
        calls: list[Frame] = []
        for _ in range(self._pick([1, 1, 2, 3])):
            kinds = self._features & {"tools", "shell", "subagent"}
            if depth == MAX_DEPTH or self._children == MAX_CHILDREN:
                kinds -= {"subagent"}
            if kinds:
                calls.append(self._call(self._pick(sorted(kinds)), depth))
        return calls

    def _call(self, kind: str, depth: int) -> Frame:
        if kind == "subagent":
            self._children += 1
            return {"delegate": f"Task {MARKER}.", "replies": self._replies(depth + 1)}
        if kind == "shell":
            return {"shell": f"echo {next(self._numbers)}"}
        call: Frame = {"name": "tck_no_such_tool", "arguments": {"why": self._words("To test")}}
        return call | ({"fragments": 3} if self._one_in(3) else {})

    def _delivered(self, reply: Frame) -> Json:
        """Decides how the reply travels."""
        if self._one_in(3):
            reply["hold"] = f"gate-{next(self._numbers)}"
            if "text" in reply and self._one_in(2):
                reply["hold_after"] = 1
        if not fails(reply) and self._one_in(4, "framing"):
            reply |= self._pick([{"split": 7}, {"crlf": True}, {"comments": True}, {"chunk_per_event": True}])
        return reply["text"] if reply.keys() == {"text"} and isinstance(reply["text"], str) else reply


@st.composite
def programs(draw: st.DrawFn, capabilities: Collection[str]) -> Program:
    return _Author(draw, capabilities).program()


def _batch(batch_seed: str, capabilities: Collection[str]) -> list[Program]:
    drawn: dict[str, Program] = {}

    @seed(batch_seed)
    @settings(
        settings.get_profile("default"),
        max_examples=BATCH,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs(capabilities))
    def collect(program: Program) -> None:
        # Hypothesis follows an example with near copies, which are not worth a server each.
        drawn.setdefault(repr([(next(iter(step)), step.get("session")) for step in program]), program)

    collect()
    return list(drawn.values())


def generate(run_seed: int, capabilities: Collection[str]) -> Iterator[Program]:
    """Endless, and drawn ahead of play, so that nothing the server does changes what comes next."""
    for number in itertools.count():
        yield from _batch(f"{run_seed}/{number}", capabilities)
