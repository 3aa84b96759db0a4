"""Says each frame of a session in a line that is the same on every run.

A line holds the type and the few members that tell it from its neighbours. Of free text it holds only
what the scenario scripted: never a system prompt, an error message or a tool's output.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from dsh_tck.core.text import spelt_out
from dsh_tck.core.wire import Frame, Json, clip, joined, member, objects, show, string, texts_of
from dsh_tck.judge.rules.content import tool_result_block

TEXT_LIMIT = 60
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    type: str
    detail: str = ""
    call: int | None = None
    """For `tool/call` and `tool/result`: which call of the session, in the model's order."""

    def __str__(self) -> str:
        return f"{self.type} {self.detail}".rstrip()


def type_in(frame: Frame) -> str:
    """An event's type; `status` for `session.status`; the method of any other notification."""
    method = str(frame.get("method"))
    if method == "session.event":
        return string(member(frame, "params", "event", "type")) or "(no-type)"
    return "status" if method == "session.status" else method


class Wording:
    """Turns a server's strings into parts of a line."""

    def __init__(self, prompts: Mapping[str, str], scrub: Callable[[str], str]) -> None:
        """`prompts` are by the key that identifies each. `scrub` removes secrets, paths and markers."""
        self._prompts, self._scrub = prompts, scrub

    def _steady(self, text: str) -> str:
        return _UUID.sub("{id}", self._scrub(text))

    def word(self, value: Json) -> str:
        text = self._steady(value if isinstance(value, str) else show(value))
        return re.sub(r"\s", "_", spelt_out(clip(text, 2 * TEXT_LIMIT)).replace("\n", "\\n"))

    def words(self, *values: Json) -> str:
        return " ".join(self.word(value) for value in values if value not in (None, ""))

    def quoted(self, pieces: Iterable[str]) -> str:
        return spelt_out(show(clip(self._steady(joined(pieces)), TEXT_LIMIT), 8 * TEXT_LIMIT))

    def message(self, message: Json) -> str:
        """A prompt by its scripted text; anything else by its source."""
        kind, texts = member(message, "source", "kind"), texts_of(member(message, "content"))
        if kind not in ("user", None):
            return f"from {self.word(kind)}"
        held = (key for key in self._prompts if any(key in text for text in texts))
        key = max(held, key=len, default=None)
        return "from user" if key is None else self.quoted([self._prompts[key]])


class SessionLines:
    def __init__(self, wording: Wording) -> None:
        self.lines: list[Line] = []
        self._say = wording
        self._calls: dict[str, int] = {}
        self._deltas: dict[tuple[str, str], tuple[int, list[str]]] = {}
        """The unbroken run of deltas so far. For each block: its line, and its pieces."""

    def add(self, frame: Frame) -> None:
        name, params = type_in(frame), frame.get("params")
        data = member(params, "event", "data")
        kind = string(member(data, "chunk", "type")) or ""
        if name == "assistant/chunk" and kind.endswith("-delta"):
            self._add_delta(kind, data["chunk"])
            return
        self._end_deltas()
        if name in ("tool/call", "tool/result"):
            self.lines.append(self._tool_line(name, data))
        else:
            self.lines.append(Line(self._say.word(name), self._detail(name, params, data)))

    def finish(self) -> list[Line]:
        self._end_deltas()
        return self.lines

    def _add_delta(self, kind: str, chunk: Frame) -> None:
        block = kind, show(chunk.get("index"))
        if block not in self._deltas:
            self._deltas[block] = len(self.lines), []
            self.lines.append(Line("assistant/chunk", self._say.word(kind)))
        self._deltas[block][1].append(string(chunk.get("text")) or "")

    def _end_deltas(self) -> None:
        for at, pieces in self._deltas.values():
            if any(pieces):
                line = self.lines[at]
                self.lines[at] = replace(line, detail=f"{line.detail} {self._say.quoted(pieces)}")
        self._deltas.clear()

    def _number(self, call_id: Json) -> int:
        return self._calls.setdefault(show(call_id), len(self._calls) + 1)

    def _tool_line(self, name: str, data: Json) -> Line:
        if name == "tool/call":
            number, what = self._number(member(data, "callId")), member(data, "name")
        else:
            message = member(data, "message")
            block = tool_result_block(message)
            number = self._number(member(block, "toolCallId") or member(message, "source", "callId"))
            what = "error" if member(block, "isError") else "ok"
        return Line(name, self._say.words(f"#{number}", what), number)

    def _detail(self, name: str, params: Json, data: Json) -> str:
        words = self._say.words
        match name:
            case "status" | "subagent.finished":
                return words(member(params, "status"), member(params, "stopReason"))
            case "turn/start" | "turn/end":
                reason = member(data, "reason")
                return words(member(data, "turn"), member(reason, "kind"), member(reason, "error", "code"))
            case "step/start" | "step/end":
                return words(member(data, "step"))
            case "user/message":
                return self._say.message(data)
            case "agent/inbox/spliced":
                inserted = ", ".join(map(self._say.message, objects(member(data, "inserted"))))
                return f"{words(member(data, 'target'))} {f'inserts {inserted}' if inserted else 'removes'}"
            case "assistant/chunk":
                chunk = member(data, "chunk")
                about = member(chunk, "blockType") or member(chunk, "block", "type")
                return words(member(chunk, "type"), about, member(chunk, "reason", "kind"))
            case "assistant/message":
                return ", ".join(map(self._block, objects(member(data, "message", "content"))))
        return ""

    def _block(self, block: Frame) -> str:
        kind, text = self._say.word(block.get("type")), string(block.get("text"))
        if kind == "tool-call":
            return f"{kind} #{self._number(block.get('id'))}"
        return kind if text is None else f"{kind} {self._say.quoted([text])}"
