"""A conversation as rows, for the terminal and the page alike. Their texts are masked and cut."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from dsh_tck.core.secrets import Masker
from dsh_tck.core.wire import clip
from dsh_tck.sessions.conversation import (
    Conversation,
    Failure,
    Item,
    Part,
    Prompt,
    Reply,
    Result,
    Session,
    Turn,
)
from dsh_tck.sessions.events import describe_failure

LIMIT, LIMIT_OF_WORK = 2000, 400
MAX_LINES_OF_WORK = 8
_WORK = ("thinks", "calls", "result", "queued", "notice")
"""The labels of what is not the conversation itself, and so is cut sooner."""
_LATEST_TIME = 253_402_300_799_000


class Row(NamedTuple):
    depth: int
    label: str
    """`session`, `turn` and `process` are headings."""
    text: str
    seconds: float | None = None
    """Since the start of its turn."""


def _date(time: int) -> str:
    is_a_time = 0 < time <= _LATEST_TIME
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC" if is_a_time else ""


def _said(prompt: Prompt) -> str:
    return "\n".join([*prompt.texts, *(f"({kind})" for kind in prompt.other_blocks)])


class Rows:
    def __init__(self, masker: Masker, *, in_full: bool) -> None:
        self._masker, self._in_full = masker, in_full

    def of(self, conversation: Conversation, part: Part) -> Iterator[Row]:
        for session in conversation.roots(part):
            yield from self._session(session, 0, part)
        if conversation.remarks and part == Part():
            yield Row(0, "process", "")
            for remark in conversation.remarks:
                yield self._row(1, remark.label, remark.text)

    def _row(self, depth: int, label: str, text: str, seconds: float | None = None) -> Row:
        text = self._masker.text(text.strip("\n"))  # before a cut could halve a secret
        if not self._in_full:
            lines = text.split("\n", MAX_LINES_OF_WORK)[:MAX_LINES_OF_WORK]
            text = clip(text, min(LIMIT_OF_WORK, len("\n".join(lines))) if label in _WORK else LIMIT)
        return Row(depth, label, text, seconds)

    def _session(self, session: Session, depth: int, part: Part) -> Iterator[Row]:
        yield self._row(depth, "session", session.id)
        for remark in session.remarks if part.turns is None else ():
            yield self._row(depth + 1, remark.label, remark.text)
        for turn in filter(part.holds, session.turns):
            yield from self._turn(turn, depth + 1)
        if part.turns is None:
            yield from (self._row(depth + 1, "never ran", _said(prompt)) for prompt in session.waiting)
            paired = {call.child for call in session.calls()} if session.children else set()
            for child in (child for child in session.children if child not in paired):
                yield from self._session(child, depth + 1, Part())

    def _turn(self, turn: Turn, depth: int) -> Iterator[Row]:
        yield Row(depth, "turn", ", ".join(filter(None, [str(turn.number or "?"), _date(turn.time)])))
        for item in turn.items:
            is_timed = 0 < turn.time <= item.time <= _LATEST_TIME
            yield from self._item(item, depth, (item.time - turn.time) / 1000 if is_timed else None)
        if turn.outcome is None:
            yield Row(depth, "no end", "The turn goes no further.")

    def _item(self, item: Item, depth: int, seconds: float | None) -> Iterator[Row]:
        if isinstance(item, Prompt):
            yield self._row(depth, "user", _said(item), seconds)
        elif isinstance(item, Reply):
            for label, text in (("thinks", item.reasoning), ("assistant", item.text)):
                if text:
                    yield self._row(depth, label, text, seconds)
            for call in item.calls:
                yield self._row(depth, "calls", f"{call.name} {call.arguments}", seconds)
                if call.child is not None:
                    yield from self._session(call.child, depth + 1, Part())
        elif isinstance(item, Result):
            yield self._row(depth, "tool error" if item.is_error else "result", item.text, seconds)
        elif isinstance(item, Failure):
            if item.text:
                yield self._row(depth, "broken off", item.text, seconds)
            cause = describe_failure(item.code, item.status, item.message)
            yield self._row(depth, "retries" if item.is_retried else "error", cause, seconds)
        else:
            yield self._row(depth, item.label, item.text, seconds)
