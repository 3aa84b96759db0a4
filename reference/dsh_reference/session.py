"""One conversation, as a sequence of events.

Invariants:
- `emit` is the only way to make an event: it numbers it, stores it, applies it and announces it.
- The inbox, the history and the open turn, step and calls change only in `apply`. So replaying a
  log restores a session exactly.
- Nothing here waits, so no other task can come between an event and its effect.
"""

import asyncio
import os
from collections.abc import Callable
from typing import Protocol

from dsh_reference import chat
from dsh_reference.revisions import result_in, tool_message
from dsh_reference.settings import Route, Settings
from dsh_reference.store import Log
from dsh_reference.values import Json, Refusal, calls_of, encode, new_message, now, text_blocks

SURFACE_EVENTS = {"system/message", "user/message", "assistant/message", "tool/result"}


class Listener(Protocol):
    """A face of the runtime: the server or the headless runner."""

    def on_event(self, session_id: str, event: Json, encoded: str) -> None: ...

    def notify(self, method: str, params: Json) -> None: ...

    async def keep_pace(self) -> None:
        """Waits while the reader is far behind."""


class Session:
    def __init__(self, session_id: str, route: Route, settings: Settings, listener: Listener) -> None:
        self.id = session_id
        self.route = route
        self.revision = settings.revision
        self.driver: asyncio.Task[None] | None = None
        self.seq = 0
        self.turn = 0
        self.step = 0
        self.turn_open = False
        self.step_open = False
        self.open_calls: list[str] = []
        self.inbox: dict[str, list[Json]] = {"next-turn": [], "next-step": []}
        self.history: list[str] = []  # Encoded once, since every request repeats it.
        self.last_reply: list[Json] = []
        self.outcome: Json = {}
        self.chosen_cwd = route.workspace
        self._announce: Callable[[str, Json, str], None] = lambda *_: None
        self.log = Log(settings.session_root, session_id)
        self.log.load(self.apply)
        # A turn that an earlier process left open is closed in the log only: this client never saw it.
        if self.turn_open:
            self.end_turn({"kind": "interrupted"})
        self._announce = listener.on_event

    def emit(self, kind: str, data: Json) -> None:
        event = {"type": kind, "seq": self.seq, "time": now(), "data": data}
        if kind in SURFACE_EVENTS:
            event["surfaceOp"] = "append"
        encoded = encode(event)
        self.log.append(encoded)
        self.apply(event)
        self._announce(self.id, event, encoded)

    def emit_in_step(self, kind: str, **data: object) -> None:
        self.emit(kind, {"turn": self.turn, "step": self.step, **data})

    def apply(self, event: Json) -> None:
        self.seq = event["seq"] + 1
        data = event["data"]
        match event["type"]:
            case "agent/inbox/spliced":
                end = data["start"] + data.get("removedCount", 0)
                self.inbox[data["target"]][data["start"] : end] = data["inserted"]
            case "turn/start":
                self.turn, self.step, self.turn_open = data["turn"], 0, True
            case "step/start":
                self.step, self.step_open = data["step"], True
            case "user/message":
                self.history.append(chat.user_entry(data["content"]))
            case "assistant/message" if blocks := data["message"]["content"]:
                replay = data["message"]["source"].get("replayState", {})
                self.history.append(chat.assistant_entry(blocks, replay.get("reasoningField")))
                self.open_calls = [call["id"] for call in calls_of(blocks)]
                self.last_reply = blocks
            case "tool/result":
                result = result_in(data["message"])
                self.history.append(chat.tool_entry(result))
                self.open_calls.remove(result["toolCallId"])
            case "step/end":
                self.step_open = False
            case "turn/end":
                self.turn_open, self.outcome = False, data["reason"]
            case "working-directory/change":
                self.chosen_cwd = data["cwd"]

    def enqueue(self, target: str, message: Json) -> None:
        start = len(self.inbox[target])
        self.emit("agent/inbox/spliced", {"target": target, "start": start, "inserted": [message]})

    def claim(self, target: str) -> Json:
        message = self.inbox[target][0]
        self.emit("agent/inbox/spliced", {"target": target, "start": 0, "removedCount": 1, "inserted": []})
        return message

    def drop_queue(self) -> None:
        """Cancels the prompts that an earlier process left, in the log only: this client never saw them."""
        if count := len(self.inbox["next-turn"]):
            splice = {"target": "next-turn", "start": 0, "removedCount": count, "inserted": []}
            announce, self._announce = self._announce, lambda *_: None
            self.emit("agent/inbox/spliced", splice | {"outcome": "cancelled"})
            self._announce = announce

    def answer_call(self, call_id: str, text: str, error_code: str | None = None) -> None:
        message = tool_message(self.revision, call_id, text, is_error=error_code is not None)
        error = {"error": {"name": "ToolError", "code": error_code}} if error_code else {}
        self.emit_in_step("tool/result", message=message, **error)

    def end_turn(self, reason: Json) -> None:
        """Closes whatever is open, so that no history holds a call without its result."""
        while self.open_calls:
            self.answer_call(self.open_calls[0], "Error: cut off; it may or may not have run", "INTERRUPTED")
        if self.step_open:
            self.emit_in_step("step/end")
        self.emit("turn/end", {"turn": self.turn, "reason": reason})

    @property
    def cwd(self) -> str:
        return self.chosen_cwd if os.path.isdir(self.chosen_cwd) else self.route.workspace

    def change_directory(self, path: str) -> None:
        if not os.path.isdir(target := os.path.join(self.cwd, path)):
            raise Refusal(f"not a directory: {target}")
        if (target := os.path.realpath(target)) != self.cwd:
            self.emit("working-directory/change", {"cwd": target})
            notice = text_blocks(f"Commands now run in {target}.")
            self.enqueue("next-step", new_message("user", notice, kind="working-directory"))

    async def until_idle(self) -> None:
        """Children run in the foreground, so an idle session has no running descendant."""
        while self.driver:
            await asyncio.wait([self.driver])
