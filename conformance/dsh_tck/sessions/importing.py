"""Makes a scenario file of a conversation, and says what of it the file does not reproduce."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from dsh_tck.core.errors import UsageError
from dsh_tck.core.prompt import MARKER
from dsh_tck.core.secrets import MASK, Masker
from dsh_tck.core.wire import Frame
from dsh_tck.scenario_file.outline import MAIN_SESSION
from dsh_tck.sessions import replies
from dsh_tck.sessions.conversation import (
    Call,
    Conversation,
    Failure,
    Part,
    Prompt,
    Remark,
    Reply,
    Session,
    Turn,
)

_NO_TEXT, _NO_ANSWER = "(a prompt with no text)", "(the recorded turn has no answer)"
_UNPLAYED_REMARKS = {
    "refused": "a request that was refused",
    "directory": "a change of the working directory",
    "compacted": "a compaction of the history",
    "dropped": "a prompt that never ran",
    "asks": "a request from the server, which gets an error",
}


@dataclass(frozen=True)
class Imported:
    scenario: Frame
    turns: int
    gaps: list[str]
    """What it does not reproduce."""


def import_conversation(
    conversation: Conversation, part: Part, masker: Masker, *, keeps_calls: bool
) -> Imported:
    importer = _Importer(masker, keeps_calls)
    roots = [s for s in conversation.roots(part) if s.turns or s.waiting or s.remarks]
    ids = {s: MAIN_SESSION if len(roots) == 1 else f"session-{n}" for n, s in enumerate(roots, 1)}
    runs = [run for session in roots for run in importer.runs_of(session, part)]
    if not runs:
        raise UsageError(f"{conversation.name} holds no turn with a prompt, so there is nothing to import")
    runs.sort(key=lambda run: run.turns[0].time)
    if any(
        first.session is not second.session and first.end > second.turns[0].time
        for first, second in pairwise(runs)
    ):
        importer.gaps["sessions that ran at the same time, and now take turns"] += 1
    importer.gaps.update(f"the client's {importer.mask(name)}" for name in sorted(conversation.other_methods))
    steps = [step for run in runs for step in importer.steps_of(run, ids[run.session])]
    gaps = [gap if count == 1 else f"{gap} ({count} times)" for gap, count in importer.gaps.items()]
    return Imported(importer.scenario(steps), sum(len(run.turns) for run in runs), gaps)


@dataclass
class _Run:
    """Turns of one session, each but the first queued behind an earlier one."""

    session: Session
    turns: list[Turn]

    @property
    def end(self) -> int:
        return self.turns[-1].items[-1].time


class _Importer:
    def __init__(self, masker: Masker, keeps_calls: bool) -> None:
        self._masker, self._keeps_calls = masker, keeps_calls
        self.gaps: Counter[str] = Counter()
        self._allows: set[str] = set()
        self._tasks: list[Frame] = []
        self._gates = 0

    def mask(self, text: str) -> str:
        return self._noted(text, self._masker.text(text))

    def _noted(self, text: str, masked: str) -> str:
        if masked != text:
            self.gaps[f"a secret, which is now {MASK}"] = 1
        return masked

    def runs_of(self, session: Session, part: Part) -> list[_Run]:
        runs: list[_Run] = []
        prompts: set[Prompt | None] = set()
        for turn in filter(part.holds, session.turns):
            if turn.prompt is None:
                self.gaps["a turn with no prompt, as when a child's notice wakes its parent"] += 1
                continue
            if turn.prompt.behind not in prompts:
                runs.append(_Run(session, []))
                prompts.clear()
            runs[-1].turns.append(turn)
            prompts.add(turn.prompt)
        if part.turns is None:
            paired = {call.child for call in session.calls()}
            self.gaps.update(
                "a child that no call's prompt names" for c in session.children if c not in paired
            )
            self.gaps.update(_UNPLAYED_REMARKS["dropped"] for _ in session.waiting)
            self._note_remarks(session.remarks)
        return runs

    def _note_remarks(self, items: Iterable[Remark]) -> None:
        self.gaps.update(_UNPLAYED_REMARKS[item.label] for item in items if item.label in _UNPLAYED_REMARKS)

    def steps_of(self, run: _Run, session: str) -> Iterator[Frame]:
        """A gate holds a reply while the prompts that came during it are queued again."""
        queued: dict[Prompt | None, list[Turn]] = defaultdict(list)
        for turn in run.turns[1:]:
            queued[turn.prompt and turn.prompt.behind].append(turn)
        gates = {turn: self._new_gate() for turn in run.turns if queued[turn.prompt]}

        def step(turn: Turn) -> Frame:
            first = next((later.prompt for later in queued[turn.prompt]), None)
            hold = (gates[turn], first.after_replies) if first else None
            return self._task(turn, "prompt", hold, {} if session == MAIN_SESSION else {"session": session})

        yield step(run.turns[0])
        for turn, gate in gates.items():
            yield {"reached": gate}
            yield from map(step, queued[turn.prompt])
            yield {"open": gate}
        if gates:
            yield {"idle": session}

    def _new_gate(self) -> str:
        self._gates += 1
        return f"busy-{self._gates}"

    def _task(self, turn: Turn, key: str, hold: tuple[str, int] | None, more: Frame) -> Frame:
        assert turn.prompt is not None
        texts = [self.mask(text) for text in turn.prompt.texts if text.strip()] or [_NO_TEXT]
        self.gaps.update(f"a prompt's {self.mask(kind)} block" for kind in turn.prompt.other_blocks)
        self._note_remarks(item for item in turn.items if isinstance(item, Remark))
        task: Frame = {key: texts[0] if key == "delegate" or len(texts) == 1 else texts, **more}
        self._tasks.append(task)
        script, expected = self._script(turn)
        if hold is not None:
            script[min(hold[1], len(script) - 1)]["hold"] = hold[0]
        task.update(replies=replies.folded(script), **expected)
        return task

    def _script(self, turn: Turn) -> tuple[list[Frame], Frame]:
        """The replies, and what is expected of them."""
        # A server that compacts its history gets past such a failure, and no other does.
        attempts = [a for a in turn.attempts[:-1] if not replies.is_overflow(a)] + turn.attempts[-1:]
        ends = (n for n, item in enumerate(attempts, 1) if isinstance(item, Reply) and not item.calls)
        if (count := next(ends, len(attempts))) < len(attempts):
            self.gaps["a step after the answer, as when a notice comes in mid-turn"] += 1
        last = attempts[count - 1] if attempts else None
        script = [self._reply(item) for item in attempts[:count]]
        outcome = turn.outcome if count == len(attempts) else "completed"
        if outcome == "max-tokens" and not isinstance(last, Reply):
            script.append({})
        if outcome == "max-tokens":
            script[-1]["length"] = True
        elif outcome == "error" and isinstance(last, Failure):
            self._allow_fewer_attempts(script, attempts)
            return script, {"outcome": outcome}
        elif outcome != "completed" or not isinstance(last, Reply) or last.calls or not script[-1]:
            ending = f"ended as {self.mask(outcome)}" if outcome else "has no end"
            self.gaps[f"a turn that {ending}, and now completes with nothing expected of it"] += 1
            has_an_answer = isinstance(last, Reply) and not last.calls and script[-1]
            return script if has_an_answer else [*filter(None, script), {"text": _NO_ANSWER}], {}
        answer = {"answer": script[-1]["text"]} if "text" in script[-1] else {}
        return script, answer | {"outcome": outcome}

    def _allow_fewer_attempts(self, script: list[Frame], attempts: list[Reply | Failure]) -> None:
        """Another server may give up sooner."""
        if len(script) > 1 and isinstance(attempts[-2], Failure):
            self._allows.add("unused-replies")

    def _reply(self, attempt: Reply | Failure) -> Frame:
        if isinstance(attempt, Reply):
            return replies.of_a_reply(attempt, list(map(self._call, attempt.calls)), self.mask)
        if not replies.is_reproducible(attempt):
            self.gaps[f"the failure {self.mask(attempt.code)}, for which another fault stands in"] += 1
        return replies.of_a_failure(attempt, self.mask)

    def _call(self, call: Call) -> Frame:
        if call.child is not None:
            if len(call.child.turns) > 1:
                self.gaps["the later turns of a child"] += 1
            return self._task(call.child.turns[0], "delegate", None, {})
        self._allows.add("unoffered-tools")
        if self._keeps_calls:
            return {
                "name": self.mask(call.name),
                "arguments": self._noted(call.arguments, self._masker.line(call.arguments)),
            }
        self.gaps[f"a call of {self.mask(call.name)}, for which a harmless one stands in"] += 1
        return replies.stand_in(call)

    def scenario(self, steps: list[Frame]) -> Frame:
        head = {
            "needs": ["subagent"] if any("delegate" in task for task in self._tasks) else [],
            "allow": sorted(self._allows),
            "markers": self._mark_twins(),
        }
        return {"version": 1, **{key: value for key, value in head.items() if value}, "steps": steps}

    def _mark_twins(self) -> bool:
        """The model tells prompts apart by their text, unless they follow each other in one session."""
        owners: dict[str, set[object]] = defaultdict(set)
        for number, task in enumerate(self._tasks):
            for index, text in enumerate(_texts_of(task)):
                owners[text].add(task.get("session") if "prompt" in task and index == 0 else (number, index))
        twins = [task for task in self._tasks if any(len(owners[text]) > 1 for text in _texts_of(task))]
        for task in twins:
            first, *rest = _texts_of(task)
            task["prompt" if "prompt" in task else "delegate"] = (
                [f"{first} {MARKER}", *rest] if rest else f"{first} {MARKER}"
            )
        return bool(twins)


def _texts_of(task: Frame) -> list[str]:
    text = task.get("prompt") or task["delegate"]
    return [text] if isinstance(text, str) else list(text)
