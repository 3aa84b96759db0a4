"""Everything in which the revisions of the protocol differ."""

from typing import NamedTuple

from dsh_reference.values import Json, new_message, now, text_blocks


class Revision(NamedTuple):
    # A prompt needs a successful `initialize` first, and that takes `reasoningEffort`.
    strict_handshake: bool = False
    # Chunks come packed in `assistant/message` or `assistant/attempt`; `system/message` exists.
    packed_stream: bool = False
    # A tool's result is a message with role `tool`, not a block in a user message.
    tool_role: bool = False
    # Resume, wait and the working directory; for headless, a lone `-`, `--session-id` and `--json`.
    session_control: bool = False


REVISIONS = {
    "0.1.0": Revision(),
    "0.1.2": Revision(strict_handshake=True),
    "0.1.5": Revision(strict_handshake=True, packed_stream=True),
    "0.2.1": Revision(strict_handshake=True, packed_stream=True, tool_role=True, session_control=True),
}

# For each kind of delta: the type of a packed run, the run's list, and the member that goes in it.
PACKED_RUNS = {
    "text-delta": ("text-chunks", "texts", "text"),
    "reasoning-delta": ("reasoning-chunks", "texts", "text"),
    "tool-call-delta": ("tool-call-chunks", "args", "argumentsDelta"),
}


def tool_message(revision: Revision, call_id: str, text: str, is_error: bool) -> Json:
    result: Json = {"toolCallId": call_id, "content": text_blocks(text), "isError": is_error}
    if revision.tool_role:
        return new_message("tool", [], kind="tool", callId=call_id) | result
    return new_message("user", [{"type": "tool-result", **result}], kind="tool", callId=call_id)


def result_in(message: Json) -> Json:
    """Reads either shape, since a log may have been written under another revision."""
    result: Json = message if message["role"] == "tool" else message["content"][0]
    return result


class PackedStream:
    """Builds `data.stream`, where consecutive deltas of one block share a record."""

    def __init__(self) -> None:
        self.records: list[Json] = []
        self._run: Json | None = None
        self._time = 0

    def add(self, chunk: Json) -> None:
        previous, self._time = self._time, now()
        if chunk["type"] not in PACKED_RUNS:
            self._run = None
            self.records.append({"type": "chunk", "time": self._time, "chunk": chunk})
            return
        run_type, pieces, member = PACKED_RUNS[chunk["type"]]
        run = {**chunk, "type": run_type}
        piece = run.pop(member)
        if run == self._run:
            self.records[-1]["dt"].append(self._time - previous)
            self.records[-1][pieces].append(piece)
        else:
            self._run = run
            self.records.append({**run, "time0": self._time, "dt": [], pieces: [piece]})
