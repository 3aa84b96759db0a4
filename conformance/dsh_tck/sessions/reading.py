"""Reads a recording, a capture or a family of logs into a conversation."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.findings import Finding
from dsh_tck.core.lines import Line, describe_exit
from dsh_tck.core.wire import Frame, Json, member, show, string, whole
from dsh_tck.recording.files import Files
from dsh_tck.recording.session_log import as_sent
from dsh_tck.recording.source import UNKNOWN_FORMAT, Source, damaged_log
from dsh_tck.sessions.conversation import Conversation, Remark, Session
from dsh_tck.sessions.events import SessionBuilder, describe_failure

MAX_DEPTH = 32
CHUNKS_KEPT = 2000
"""The text of a failed attempt is looked for in so many of the latest."""
_CHUNK = re.compile(rb'"type": ?"(?:assistant\\?/chunk|[a-z-]+-chunks", ?"seq0)"')
_HEAD_BYTES = 300
_USUAL_METHODS = ("initialize", "session/prompt", "session/wait", "shutdown")


def read_conversation(files: Files, findings_of: Callable[[Source], Sequence[Finding]]) -> Conversation:
    conversation = Conversation(next(iter(files.evidence)))
    if files.is_transcript:
        raise UsageError(f"{conversation.name} is the transcript of a run, which only `dsh-tck check` reads")
    reader = _Reader(conversation)
    for source, parent in zip(files.sources(), files.parents.values(), strict=True):
        reader.read(source, parent, findings_of(source))
    if not reader.has_seen_a_frame:
        raise UsageError(f"{conversation.name} {UNKNOWN_FORMAT}")
    for session in conversation.sessions.values():
        _pair_calls_with_children(session)
    return conversation


def _pair_calls_with_children(session: Session) -> None:
    """No frame says which call started a child, but one of its arguments is the child's prompt."""
    unpaired: dict[str, deque[Session]] = {}
    for child in session.children:
        if child.turns and (prompt := child.turns[0].prompt) and prompt.texts:
            unpaired.setdefault(prompt.texts[0], deque()).append(child)
    for call in session.calls() if unpaired else ():
        arguments = call.parsed_arguments
        values = arguments.values() if type(arguments) is dict else ()
        call.child = next((unpaired[v].popleft() for v in values if type(v) is str and unpaired.get(v)), None)


class _Reader:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._builders: dict[str, SessionBuilder] = {}
        self._latest: SessionBuilder | None = None
        self._chunks: deque[bytes] = deque(maxlen=CHUNKS_KEPT)
        """Unread. They are nine frames in ten, and only those of a failed attempt matter."""
        self._requests: dict[str, Frame] = {}
        self._inherited_until = 0
        self.has_seen_a_frame = False

    def read(self, source: Source, parent: str | None, findings: Sequence[Finding]) -> None:
        if source.log is not None:
            self._latest, self.has_seen_a_frame = self._builder(source.log.session), True
            self._adopt(parent, source.log.session)
            self._inherited_until = source.log.created_at if source.log.parent else 0
        due = sorted(findings, key=lambda finding: -finding.at)
        for at, line in source.numbered_lines():
            while due and due[-1].at < at:
                self._finding(due.pop(), source)
            if _CHUNK.search(line, 0, _HEAD_BYTES):
                self._chunk(line)
            elif not self._entry(source.entry(at, line)[1]) and source.log is not None:
                raise damaged_log(source.name, at)
        for finding in reversed(due):
            self._finding(finding, source)

    def _builder(self, session_id: str) -> SessionBuilder:
        if session_id not in self._builders:
            session = self._conversation.sessions[session_id] = Session(session_id)
            self._builders[session_id] = SessionBuilder(session)
        return self._builders[session_id]

    def _adopt(self, parent_id: str | None, child_id: str | None) -> None:
        if parent_id is None or child_id is None:
            return
        parent, child = self._builder(parent_id).session, self._builder(child_id).session
        line = [parent]
        while line[-1].parent is not None:
            line.append(line[-1].parent)
        is_new = child.parent is None and not child.children
        if is_new and child not in line and len(line) < MAX_DEPTH:
            child.parent = parent
            parent.children.append(child)

    def _remark(self, session: str | None, label: str, text: str) -> None:
        if session is not None:
            self._builder(session).remark(label, text)
        else:
            self._conversation.remarks.append(Remark(self._latest.time if self._latest else 0, label, text))

    def _finding(self, finding: Finding, source: Source) -> None:
        """One that is about no session stands in the turn that was running, if any."""
        latest = self._latest.session if self._latest else None
        is_in_a_turn = latest is not None and any(turn.outcome is None for turn in latest.turns[-1:])
        session = (
            finding.session if finding.session is not None else latest.id if latest and is_in_a_turn else None
        )
        cause = f", which follows from {finding.cause}" if finding.cause else ""
        heading = f"{finding.requirement}{cause} ({source.name}:{finding.at})"
        self._remark(session, finding.level, f"{heading}\nexpected {finding.expected}\ngot {finding.actual}")

    def _entry(self, line: Line) -> bool:
        """Whether it could be read."""
        if line.channel == "action":
            self._remark(None, "client", line.data.decode(errors="replace"))
        elif line.channel == "exit":
            self._remark(None, "server", describe_exit(int(line.data)))
        elif type(frame := wire.parse_or_none(line.data)) is dict:
            (self._request if line.channel == "stdin" else self._frame)(frame)
        else:
            return False
        return True

    def _request(self, frame: Frame) -> None:
        if method := string(frame.get("method")):
            self._requests[show(frame.get("id"))] = frame
            if method == "shutdown":
                self._remark(None, "client", method)
            elif method not in _USUAL_METHODS:
                self._conversation.other_methods.add(method)

    def _frame(self, frame: Frame) -> None:
        method, params = frame.get("method"), frame.get("params")
        self.has_seen_a_frame |= method is not None or (
            "id" in frame and bool(frame.keys() & {"result", "error"})
        )
        session = string(member(params, "sessionId"))
        if (
            method == "session.event"
            and session is not None
            and type(event := member(params, "event")) is dict
        ):
            self._event(session, event)
        elif method == "subagent.started":
            self._adopt(string(member(params, "parentSessionId")), string(member(params, "childSessionId")))
        elif method is None:
            self._response(self._requests.pop(show(frame.get("id")), {}), frame.get("error"))
        elif frame.get("id") is not None:
            self._remark(session, "asks", f"{method} {show(params, 2000)}")

    def _event(self, session: str, event: Frame) -> None:
        """The log of a forked child starts with a copy of its parent's."""
        if not 0 < (whole(event.get("time")) or 0) < self._inherited_until:
            self._latest = self._builder(session)
            if event.get("type") == "assistant/chunk":
                self._chunk(wire.encode({"params": {"sessionId": session, "event": event}}))
            else:
                self._latest.add(event)

    def _response(self, request: Frame, error: Json) -> None:
        if error is not None:
            cause = describe_failure(show(member(error, "code")), None, str(member(error, "message")))
            session = string(member(request, "params", "sessionId"))
            self._remark(session, "refused", f"{request.get('method', 'a request')}: {cause}")

    def _chunk(self, line: bytes) -> None:
        self._chunks.append(line)
        if b'"failure"' in line:
            session, last = next(self._latest_chunks())
            if session is not None and member(last, "data", "chunk", "reason", "failure") is not None:
                self._failed_attempt(session, last)

    def _latest_chunks(self, holding: bytes = b"") -> Iterator[tuple[str | None, Json]]:
        for line in (line for line in reversed(self._chunks) if holding in line):
            params = member(wire.parse_or_none(line[line.find(b"{") :]), "params")
            for event in reversed(list(as_sent(member(params, "event")))):
                yield string(member(params, "sessionId")), event

    def _failed_attempt(self, session: str, last: Frame) -> None:
        chunks: list[Frame] = []
        plain_start = re.match(rb"[\w-]*", session.encode(errors="replace"))  # no server escapes these
        latest = self._latest_chunks(plain_start[0] if plain_start else b"")
        for event in (event for owner, event in latest if owner == session):
            chunk = member(event, "data", "chunk")
            if chunks and member(chunk, "type") == "finish":
                break
            chunks += wire.objects([chunk])
        if (time := whole(last.get("time")) or 0) >= self._inherited_until:
            builder = self._builder(session)
            builder.time = time or builder.time
            builder.failed_attempt(last.get("data"), reversed(chunks))
