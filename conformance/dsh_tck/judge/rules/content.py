"""What happens inside one step: deltas and their message, tool calls and their results."""

from dsh_spec import unpack_stream
from dsh_tck.core.wire import Frame, Json, contrast, joined, member, objects, show, string, texts_of, whole
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.lifecycle import Report
from dsh_tck.judge.rules.records import AssistantMessage, ToolResult, ToolUse, Turn

MAX_CHUNKS = 2000
LONGEST_GAP = 10**11  # in milliseconds; more is a time since the epoch


def tool_result_block(message: Json) -> Json:
    """The part that holds `toolCallId`, `content` and `isError`, in the shape of any revision."""
    nested = (block for block in objects(member(message, "content")) if block.get("type") == "tool-result")
    return next(nested, message)


class StepContent:
    def __init__(self, ledger: Ledger, report: Report, *, streams_chunks: bool) -> None:
        self._ledger, self._report, self._streams_chunks = ledger, report, streams_chunks
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._chunks: list[Frame] = []
        self._last_kind = self._last_index = None
        self._open_calls: list[ToolUse] = []
        self._abandoned_calls: list[ToolUse] = []
        self.last_blocks: Json = None
        """The content of the last non-empty assistant message; for a child, of its latest run."""

    @property
    def has_deltas(self) -> bool:
        return bool(self._text or self._reasoning)

    def chunk(self, chunk: Json) -> None:
        if type(chunk) is not dict:
            return
        kind = chunk.get("type")
        if type(text := chunk.get("text")) is str:
            if kind == "text-delta":
                self._text.append(text)
            elif kind == "reasoning-delta":
                self._reasoning.append(text)
            if kind == self._last_kind and chunk.get("index") == self._last_index:
                return
        self._last_kind, self._last_index = kind, chunk.get("index")
        if len(self._chunks) < MAX_CHUNKS:
            self._chunks.append(chunk)

    def _forget_chunks(self) -> None:
        self._text, self._reasoning, self._chunks, self._last_kind = [], [], [], None

    def assistant_message(self, data: Frame, turn: Turn) -> None:
        # Clients also read content that stands in the data itself, so the schema alone reports that.
        holder = data.get("message", data)
        blocks = member(holder, "content")
        text, reasoning = joined(texts_of(blocks)), joined(texts_of(blocks, "reasoning"))
        if "stream" in data and not self._streams_chunks:
            self._judge_gaps(data["stream"])
            self._forget_chunks()
            for chunk in unpack_stream(data["stream"]):
                self.chunk(chunk)
        message = AssistantMessage(
            self._ledger.at,
            text,
            reasoning,
            joined(self._text),
            joined(self._reasoning),
            [block for block in objects(blocks) if block.get("type") == "tool-call"],
            string(member(holder, "id")),
            member(holder, "source"),
            data.get("usage"),
            self._chunks if len(self._chunks) < MAX_CHUNKS else [],
        )
        turn.messages.append(message)
        self._forget_chunks()
        if objects(blocks):
            self.last_blocks = blocks
        if (text or reasoning) and (self._streams_chunks or "stream" in data):
            self._add_up(message)

    def _judge_gaps(self, stream: Json) -> None:
        self._ledger.exercised.add("message.stream-times")
        for record in objects(stream):
            texts, gaps = record.get("texts"), record.get("dt")
            if type(texts) is list and type(gaps) is list and texts:
                is_a_time = bool(gaps) and (whole(gaps[-1]) or 0) > LONGEST_GAP
                if len(gaps) != len(texts) - 1 or is_a_time:
                    self._report("message.stream-times", f"{len(texts) - 1} gaps in dt", show(gaps))

    def _add_up(self, message: AssistantMessage) -> None:
        requirement = "message.deltas-add-up" if self._streams_chunks else "message.stream-adds-up"
        self._ledger.exercised.add(requirement)
        pairs = (message.text, message.streamed_text), (message.reasoning, message.streamed_reasoning)
        for whole_text, streamed in pairs:
            # Nothing need mark where a failed attempt's deltas end, so only the tail can be held to it.
            if not streamed.endswith(whole_text):
                expected, actual = contrast(whole_text, streamed)
                if "\ufffd" in streamed + whole_text:
                    requirement = "framing.carries-surrogate"
                self._report(
                    requirement, f"deltas that add up to {expected}", actual if streamed else "no deltas"
                )

    def tool_call(self, data: Frame, turn: Turn) -> None:
        use = ToolUse(self._ledger.at, data.get("callId"), data.get("name"), data.get("arguments"))
        turn.tools.append(use)
        self._open_calls.append(use)

    def open_tools(self) -> set[str | None]:
        """The names of the calls that have no result yet."""
        return {string(use.name) for use in self._open_calls}

    def takes_late_result(self, data: Frame) -> bool:
        """Takes a result whose step has ended, which was reported then."""
        return not self._open_calls and self._settle(self._abandoned_calls, data) is not None

    def tool_result(self, data: Frame) -> None:
        self._ledger.exercised.add("tool.one-result")
        message = data.get("message")
        named = string(member(tool_result_block(message), "toolCallId"))
        source = string(member(message, "source", "callId"))
        if self._settle(self._open_calls, data) is None:
            expected = f"a result for one of the open calls {show([use.id for use in self._open_calls])}"
            self._report("tool.one-result", expected, f"a result for {show(named or source)}")
        elif named is not None and source is not None and named != source:
            self._report("tool.one-result", f"source.callId {show(named)}", show(source))

    def _settle(self, calls: list[ToolUse], data: Frame) -> ToolUse | None:
        message = data.get("message")
        block = tool_result_block(message)
        ids = string(member(block, "toolCallId")), string(member(message, "source", "callId"))
        unnamed = ids == (None, None)  # the schema reports that
        use = next((use for use in calls if unnamed or use.id in ids), None)
        if use is not None:
            calls.remove(use)
            content = member(block, "content")
            text = string(content) or "\n".join(texts_of(content))
            is_error = member(block, "isError") is True
            use.result = ToolResult(self._ledger.at, is_error, text, string(member(message, "id")))
        return use

    def step_closed(self) -> None:
        if self._open_calls and not self._ledger.closing:
            expected = f"tool/result for {show(self._open_calls[0].id)}"
            self._report("tool.one-result", expected, "the step ended without it")
        self._abandoned_calls, self._open_calls = self._open_calls, []
        self._forget_chunks()
