"""A scenario file's prompts and gates, and the checks that need no server.

Invariant: a file that passes here never waits for something that one of its own gates holds back,
on any conformant server, unless it allows `overlap`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from dsh_spec import Spec, catalogue
from dsh_tck.config.document import Document, Where
from dsh_tck.core import wire
from dsh_tck.core.prompt import MARKER
from dsh_tck.core.wire import Frame, member, show
from dsh_tck.scenario_file import patterns

MAIN_SESSION = "main"


@dataclass(eq=False)
class Task:
    """A prompt of the file with its replies: the client's, or one that the model delegates."""

    data: Frame
    where: Where
    session: str
    """For a child, that of the top of its family."""
    parent: "Task | None" = None
    position: int = 0
    """Of the parent's reply that delegates it."""
    children: list["Task"] = field(init=False)

    def __post_init__(self) -> None:
        self.children = [
            Task(call, where, self.session, self, position)
            for position, where, call in self.calls()
            if "delegate" in call
        ]

    @classmethod
    def of_step(cls, step: Frame, index: int) -> "Task":
        return cls(step, ("steps", index), step.get("session", MAIN_SESSION))

    @property
    def texts(self) -> list[str]:
        text = self.data["delegate" if self.parent else "prompt"]
        return [text] if isinstance(text, str) else list(text)

    def calls(self) -> Iterator[tuple[int, Where, Frame]]:
        for position, reply in enumerate(self.data["replies"]):
            for index, call in enumerate(member(reply, "calls") or ()):
                yield position, (*self.where, "replies", position, "calls", index), call

    def family(self) -> Iterator["Task"]:
        yield self
        for child in self.children:
            yield from child.family()

    def holds(self) -> Iterator["Hold"]:
        """The gates of the whole family."""
        for task in self.family():
            for position, reply in enumerate(task.data["replies"]):
                if name := member(reply, "hold"):
                    yield Hold(name, task, position)


@dataclass(frozen=True)
class Hold:
    gate: str
    task: Task
    position: int

    @property
    def where(self) -> Where:
        return (*self.task.where, "replies", self.position, "hold")


class Gates:
    """Which gates are closed at one point of a file, and what they hold back."""

    def __init__(self) -> None:
        self.holds: dict[str, Hold] = {}
        self.closed: dict[str, Hold] = {}
        self._sent: list[Task] = []

    def add(self, task: Task) -> None:
        self._sent.append(task)
        for hold in task.holds():
            self.holds[hold.gate] = self.closed[hold.gate] = hold

    def closed_in(self, session: str) -> list[str]:
        return [gate for gate, hold in self.closed.items() if hold.task.session == session]

    def reachable(self) -> list[str]:
        return [gate for gate in self.closed if not self.in_front_of(gate)]

    def in_front_of(self, gate: str) -> dict[str, bool]:
        """The closed gates that may hold this one back, and whether each does so on every server."""
        target = self.holds[gate]
        task, position = target.task, target.position
        found: dict[str, bool] = {}
        came_from = None
        while True:
            for hold in task.holds():
                if hold.task is task and hold.position <= position:
                    found[hold.gate] = True
            for child in task.children:
                is_sibling = came_from not in (None, child) and child.position == position
                if child.position < position or is_sibling:
                    found |= dict.fromkeys((hold.gate for hold in child.holds()), False)
            if task.parent is None:
                break
            came_from, task, position = task, task.parent, task.position
        for earlier in self._sent[: self._sent.index(task)]:
            if earlier.session == task.session:
                found |= {hold.gate: hold.task is earlier for hold in earlier.holds()}
        return {name: is_sure for name, is_sure in found.items() if name in self.closed and name != gate}


Running = dict[str, tuple[Task, ...]]
"""By session, the prompts that no step has waited for to the end."""


class Outline:
    """Raises the file's first error, if it has one."""

    def __init__(self, document: Document, spec: Spec | None = None) -> None:
        """With no spec, it is that of some built-in revision."""
        self.document, self._spec = document, spec
        self.tests: list[str] = document.data.get("tests", [])
        self.steps: list[Frame] = document.data["steps"]
        self.patterns: list[Frame] = document.data.get("expect", [])
        self.allows = set(document.data.get("allow", ()))
        self.tasks = {i: Task.of_step(step, i) for i, step in enumerate(self.steps) if "prompt" in step}
        """By the index of the step, as are the next two."""
        self.waits: dict[int, str] = {}
        self.overlaps: set[int] = set()
        self.holds: dict[str, Hold] = {}
        """By the name of the gate."""
        self._check_texts()
        self._check_steps()
        self._check_patterns()
        self._check_tests()

    def all_tasks(self) -> Iterator[Task]:
        return (relative for task in self.tasks.values() for relative in task.family())

    def is_marked(self, task: Task) -> bool:
        return self.document.data.get("markers", False) and any(MARKER in text for text in task.texts)

    def _check_texts(self) -> None:
        """The model sees only text, so a text may return only as a later prompt of the same session."""
        owners: dict[str, Task] = {}
        unmarked = [task for task in self.all_tasks() if not self.is_marked(task)]
        for task in unmarked:
            if not task.texts[0].strip():
                raise self.document.error(task.where, "a prompt must start with text that is not blank")
            owners.setdefault(task.texts[0], task)
        for task in unmarked:
            for index, text in enumerate(task.texts):
                other = owners.get(text, task)
                is_repeat = index == 0 and other.session == task.session and not (task.parent or other.parent)
                if other is not task and not is_repeat:
                    raise self.document.error(
                        task.where,
                        f"{show(text, 60)} is also the prompt on line {self.document.line(other.where)}, so"
                        " the model cannot tell them apart: reword one, or set `markers: true` and put"
                        f" {MARKER} in it",
                    )

    def _check_steps(self) -> None:
        gates, error = Gates(), self.document.error
        running: Running = {}
        reached: set[Task] = set()
        for index, step in enumerate(self.steps):
            where: Where = ("steps", index)
            settles = step.get("idle")
            if task := self.tasks.get(index):
                self._add_gates(gates, task)
                running[task.session] = (*running.get(task.session, ()), task)
                self.waits[index] = step.get("until", "accepted" if gates.closed_in(task.session) else "idle")
                settles = task.session if self.waits[index] == "idle" else None
            elif gate := step.get("reached") or step.get("open"):
                if gate not in gates.holds:
                    others = f", only: {', '.join(gates.holds)}" * bool(gates.holds)
                    raise error(where, f"no reply of an earlier step has `hold: {gate}`{others}")
                if "reached" in step:
                    self._check_reachable(gates, gate, index)
                    reached.add(gates.holds[gate].task)
                elif gates.closed.pop(gate, None) is None:
                    raise error(where, f"the gate {gate} is open already")
            elif "junk" in step:
                line = junk_bytes(step)
                if b"\n" in line or isinstance(member(wire.parse_or_none(line), "method"), str):
                    raise error(where, "junk must be one line, and no request or notification")
            elif "exit" in step:
                self._check_exit(index, running)
            elif "restart" in step:
                self._check_restart(index, running, reached)
                gates, running = Gates(), dict.fromkeys(running, ())
            elif "call" in step:
                self._check_call(index, gates)
            if settles is not None:
                if settles not in running:
                    raise error(where, f"no earlier step prompts the session {settles}")
                if closed := gates.closed_in(settles):
                    raise error(
                        where, f"the session {settles} cannot go idle while the gate {closed[0]} is closed"
                    )
                running[settles] = ()

    def _add_gates(self, gates: Gates, task: Task) -> None:
        for hold in task.holds():
            if (first := self.holds.setdefault(hold.gate, hold)) is not hold:
                cause = (
                    f"the gate {hold.gate} already holds the reply on line {self.document.line(first.where)}"
                )
                raise self.document.error(hold.where, cause)
        gates.add(task)

    def _check_reachable(self, gates: Gates, gate: str, index: int) -> None:
        for other, is_sure in sorted(gates.in_front_of(gate).items(), key=lambda pair: not pair[1]):
            cause = f"the gate {gate} cannot be reached while the gate {other} is closed"
            if is_sure:
                raise self.document.error(("steps", index), cause)
            if "overlap" not in self.allows:
                cause += ", unless children run in the background or side by side, which the protocol leaves"
                raise self.document.error(
                    ("steps", index), f"{cause} free. To expect it, add `allow: [overlap]`"
                )
            self.overlaps.add(index)

    def _check_exit(self, index: int, running: Running) -> None:
        if index + 1 < len(self.steps):
            raise self.document.error(("steps", index + 1), "no step can follow `exit`")
        self._check_nothing_is_expected(running, index, "exit")

    def _check_nothing_is_expected(self, running: Running, index: int, step: str) -> None:
        since_the_start = takewhile(lambda other: "restart" not in other, reversed(self.steps[:index]))
        if any(running.values()) and any("call" in s and s.get("until") == "sent" for s in since_the_start):
            cause = f"`{step}` may cut off the response to a call with `until: sent`: add `idle` before it"
            raise self.document.error(("steps", index), cause)
        for task in (relative for roots in running.values() for root in roots for relative in root.family()):
            if _expects_a_result(task):
                cause = f"`{step}` may cut this turn short, so nothing can be expected of it"
                raise self.document.error(task.where, f"{cause}: add `idle: {task.session}` before it")

    def _check_restart(self, index: int, running: Running, reached: set[Task]) -> None:
        """A prompt that is still queued may run in the next process or not, so no file could script it."""
        self._check_nothing_is_expected(running, index, "restart")
        for session, tasks in running.items():
            if tasks and reached.isdisjoint(tasks[-1].family()):
                cause = f"the last prompt of the session {session} may not have started by now"
                raise self.document.error(("steps", index), f"{cause}: wait with `idle` or `reached` first")

    def _check_call(self, index: int, gates: Gates) -> None:
        step, error = self.steps[index], self.document.error
        if step["call"] == "shutdown" or (step["call"] == "session/prompt" and "error" not in step):
            other = "exit: shutdown" if step["call"] == "shutdown" else "prompt"
            raise error(("steps", index, "call"), f"use the step `{other}` for this")
        closed = gates.closed_in(member(step, "params", "sessionId"))
        if step["call"] == "session/wait" and closed and step.get("until") != "sent":
            raise error(
                ("steps", index), f"it cannot end while the gate {closed[0]} is closed: add `until: sent`"
            )

    def _check_tests(self) -> None:
        known = {**catalogue(), **(self._spec.requirements if self._spec else {})}
        for position, name in enumerate(self.tests):
            if name not in known:
                cause = f"there is no requirement {name}; add it to requirements.json of the folder of --spec"
                raise self.document.error(("tests", position), cause)
        asks = any(step.keys() & {"call", "when_asked"} for step in self.steps)
        if self.tests and not (asks or self.patterns or any(map(_expects_a_result, self.all_tasks()))):
            raise self.document.error(("tests",), "the file expects nothing, so it would test nothing")

    def _check_patterns(self) -> None:
        names = {task.session for task in self.tasks.values()}
        for task in self.all_tasks():
            if "name" in task.data:
                if task.data["name"] in names:
                    raise self.document.error((*task.where, "name"), "another session or child has this name")
                names.add(task.data["name"])
        for index, pattern in enumerate(self.patterns):
            if (session := pattern.get("session", MAIN_SESSION)) not in names:
                cause = f"the file has no session or child {session}, only: {', '.join(sorted(names))}"
                raise self.document.error(("expect", index, "session"), cause)
            spec = self._spec
            declared = spec.events | spec.notifications | spec.server_requests if spec else ()
            patterns.check(self.document, index, declared)


def _expects_a_result(task: Task) -> bool:
    return bool(task.data.keys() & {"answer", "outcome"}) or any("prints" in c for _, _, c in task.calls())


def junk_bytes(step: Frame) -> bytes:
    junk = step["junk"]
    return junk.encode(errors="surrogatepass") if isinstance(junk, str) else bytes.fromhex(junk["hex"])
