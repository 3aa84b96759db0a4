"""The headless runner: one task, one answer on stdout, and an exit code."""

import asyncio
import os
import select
import signal
import stat
from collections.abc import Iterator
from contextlib import suppress

from dsh_reference.agent import Runtime
from dsh_reference.revisions import result_in
from dsh_reference.session import Session
from dsh_reference.settings import Route, Settings
from dsh_reference.stdio import MAX_LINE_BYTES, Exit, Stdout, inert, read_some, report
from dsh_reference.values import Json, Refusal, decode, encode, new_id, text_blocks, text_of, well_formed

SIGNAL_CODES = {number: 128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)}
PROGRESS_TYPES = {"reasoning": "thinking", "text": "text"}
INPUT_WAIT = 0.25


def is_stdin_piped() -> bool:
    """A terminal or /dev/null is read only for `-`."""
    return not stat.S_ISCHR(os.fstat(0).st_mode)


def read_task(words: list[str]) -> str:
    """The words, and then what is piped in. A first word `-` waits for that, however long it takes."""
    must_read = words[:1] == ["-"]
    parts = [" ".join(words[1:] if must_read else words)]
    # A slow writer looks like a pipe that was merely inherited, and that may never close.
    if is_stdin_piped() and words and not must_read and not select.select([0], [], [], INPUT_WAIT)[0]:
        report("stdin is open but silent, so it is not read; to wait for it, put - before the task")
    elif is_stdin_piped() or must_read:
        parts.append(read_input())
    task = "\n\n".join(filter(None, parts))
    if not task.strip():
        raise Refusal('a task is required, as in: dsh-ref --profile headless "list the files"')
    return task


def read_input() -> str:
    data = bytearray()
    while piece := read_some():
        data += piece
        if len(data) > MAX_LINE_BYTES:
            raise Refusal(f"a task may be at most {MAX_LINE_BYTES:,} bytes")
    return data.decode(errors="replace")


class Headless:
    def __init__(self, settings: Settings, as_json: bool) -> None:
        self.as_json = as_json
        self.exit = Exit(SIGNAL_CODES)
        self.stdout = Stdout(self.exit, code_if_broken=1)
        self.runtime = Runtime(settings, self)
        self.session_id = ""
        self.answer = ""
        self.usage: Json = {}

    async def run(self, task: str, route: Route, stored_id: str | None) -> int:
        if stored_id is None:
            session = self.runtime.open(f"session-{new_id()}", route)
        else:
            session = self.runtime.resume(stored_id, route)
            session.drop_queue()
        self.session_id = session.id
        if self.as_json:
            self.stdout.write_line(encode({"type": "session", "sessionId": session.id, "cwd": session.cwd}))
        self.runtime.prompt(session, text_blocks(task))
        finishing = asyncio.create_task(self.finish(session))
        code = await self.exit.code
        finishing.cancel()
        await self.runtime.stop()
        return code

    async def finish(self, session: Session) -> None:
        await session.until_idle()
        if self.as_json:
            self.stdout.write_line(encode({"type": "final", "text": self.answer}))
        else:
            self.stdout.write_line(well_formed(inert(self.answer) if os.isatty(1) else self.answer))
        await self.stdout.drain()
        if is_stdin_piped() and select.select([0], [], [], 0)[0] and read_some():
            self.exit.request(1)
            report("LATE_INPUT: the answer was made without the piped input; put - before the task")
        completed = session.outcome["kind"] == "completed"
        self.exit.request(0 if completed else 1)
        if not completed:
            error = session.outcome.get("error", {"code": "MAX_TOKENS", "message": "the reply was cut off"})
            report(f"{error['code']}: {error['message']}")

    def on_event(self, session_id: str, event: Json, encoded: str) -> None:
        if session_id != self.session_id:
            return
        if event["type"] == "assistant/message":
            self.answer = text_of(event["data"]["message"]["content"]) or self.answer
        if self.as_json:
            for record in self.progress(event["type"], event["data"]):
                self.stdout.write_line(encode(record))

    def progress(self, kind: str, data: Json) -> Iterator[Json]:
        """The `--json` records for one event."""
        match kind:
            case "turn/start" | "step/start" | "step/end" | "turn/end":
                yield {"type": "status", "phase": kind.replace("/", "_"), **data, **self.usage}
                self.usage = {}
            case "assistant/message":
                self.usage = {"usage": data["usage"]} if "usage" in data else {}
                for block in data["message"]["content"]:
                    if block["type"] in PROGRESS_TYPES:
                        yield {"type": PROGRESS_TYPES[block["type"]], "text": block["text"]}
            case "tool/call":
                arguments = data["arguments"]
                with suppress(ValueError):
                    arguments = decode(arguments)
                call = {"callId": data["callId"], "tool": data["name"]}
                yield {"type": "tool_call", **call, "input": arguments}
            case "tool/result":
                result = result_in(data["message"])
                status = "error" if result["isError"] else "completed"
                outcome = {"status": status, "result": text_of(result["content"])}
                yield {"type": "tool_result", "callId": result["toolCallId"], **outcome}

    def notify(self, method: str, params: Json) -> None:
        """Status changes and children are not reported."""

    async def keep_pace(self) -> None:
        await self.stdout.drain()
