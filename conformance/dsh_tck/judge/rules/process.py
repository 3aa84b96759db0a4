"""Takes the lines of one process, in constant memory for each session, and runs every rule on them."""

from dsh_spec import Spec
from dsh_tck.core import wire
from dsh_tck.core.findings import Symptom
from dsh_tck.core.lines import Channel, describe_exit
from dsh_tck.core.wire import Frame, Json, member, show, string
from dsh_tck.judge.rules.damaged import is_no_frame, leniently_read, remains_of
from dsh_tck.judge.rules.family import Family
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.rpc import Call, Calls
from dsh_tck.judge.rules.session import Origin, SessionRules
from dsh_tck.judge.rules.shapes import Shapes

LINE_RULES = ("framing.stdout-json", "framing.stdout-utf8", "framing.stdout-newline", "rpc.envelope")

Subject = SessionRules | Call | None


class Rules:
    """`sees_client` is false for a capture of stdout alone; `keep_turns` keeps each session's turns."""

    def __init__(self, spec: Spec, *, sees_client: bool = True, keep_turns: bool = False) -> None:
        self.spec, self._sees_client, self._keep_turns = spec, sees_client, keep_turns
        self.ledger = Ledger()
        self.shapes = Shapes(spec, self.ledger)
        self.calls = Calls(self.ledger)
        self.family = Family(self.ledger)
        self.sessions: dict[str, SessionRules] = {}
        self.origins: dict[str, Origin] = {}
        """The sessions that the client has named."""
        self.server_requests: list[Frame] = []
        self.handshake: Call | None = None
        """The first `initialize` that succeeded."""
        self.echoes_stdin = False
        self.misused: set[str | None] = set()
        """Sessions that took a malformed prompt from the client. None for one with no usable id."""
        self._last_frame: Frame | None = None
        self._last_was_damaged = False
        self.exit_code: int | None = None
        self._message_ids: set[str] = set()
        self._shutdown: Call | None = None
        self._interrupted = False

    def feed(self, channel: Channel, data: bytes) -> Subject:
        """Returns the session or call that the entry is about, if any."""
        self.ledger.at += 1
        if channel == "stdout":
            return self._server_line(data)
        if channel == "stdin":
            return self._client_line(data)
        if channel == "stdout-rest":
            return self._unended_line(data)
        if channel == "action":
            self.ledger.closing = True
            self._interrupted |= data.startswith(b"SIG")
            if self._shutdown is not None and self._shutdown.response is None:
                self._shutdown = None  # a request that is pending at the end may be dropped
        elif channel == "exit":
            self._exited(int(data))
        return None

    def _unended_line(self, data: bytes) -> Subject:
        """A server that was ended by force may stop inside a frame."""
        text = data.decode(errors="replace")
        if self.exit_code == 0 or (self.exit_code is None and not self._interrupted):
            actual = f"output ends with {show(wire.tail(text, 100))}"
            self.ledger.report(None, "framing.stdout-newline", "a line feed after the last frame", actual)
            return self._server_line(data) if data.endswith(b"}") else None
        return self._damaged_line(text, show(text)) if is_no_frame(data) else None

    def _client_line(self, line: bytes) -> Call | None:
        frame = wire.parse_or_none(line)
        if frame is None and (lenient := leniently_read(line)) is not None:
            frame = [lenient]  # like a batch, which a server may answer or not
        call = self.calls.client_sent(frame)
        for item in () if call else wire.objects(frame if type(frame) is list else [frame]):
            if (session := string(member(item, "params", "sessionId"))) is not None:
                self.origins.setdefault(session, "root")  # a lenient server acts on it
                self.calls.note_client_fault(
                    self.ledger.at, "names a session in a line that is no valid request"
                )
        if call is not None and call.method == "session/prompt":
            self.shapes.prompt(call.params)
        if call is not None and call.method == "shutdown":
            self._shutdown, self.ledger.closing = self._shutdown or call, True
        elif call is not None and call.session is not None:
            self.origins.setdefault(call.session, "other" if call.method == "session/resume" else "root")
        return call

    def _server_line(self, line: bytes) -> Subject:
        try:
            text = line.decode()
        except UnicodeDecodeError as error:
            actual = f"byte 0x{line[error.start]:02X} at offset {error.start}"
            self.ledger.report(None, "framing.stdout-utf8", "UTF-8", actual)
            text = line.decode(errors="replace")
        try:
            frame = wire.parse(text)
        except ValueError as error:
            return self._damaged_line(text, f"{show(text)}: {error}" if text.strip() else "a blank line")
        if type(frame) is not dict:
            return self._damaged_line(text, wire.clip(text))
        if self._last_was_damaged:
            self._last_was_damaged = False
            if frame == self._last_frame:  # the line before was a log of this one
                return None
        return self._frame(frame)

    def _damaged_line(self, text: str, actual: str) -> Subject:
        """Follows the frames that stand among other text, or each would be missed under another name."""
        remains, subject = remains_of(text), None
        symptom: Symptom = "damaged-line" if remains.has_lost_a_frame else "wrong"
        if remains.has_lost_a_frame:
            actual = f"a frame that is cut or broken, and so lost: {actual}"
        self.ledger.report(None, "framing.stdout-json", "one JSON object on each line", actual, None, symptom)
        for frame in remains.frames:
            if frame != self._last_frame:
                subject, self._last_was_damaged = self._frame(frame), True
        return subject

    def _frame(self, frame: Frame) -> Subject:
        self._last_frame, method = frame, frame.get("method")
        if type(method) is not str:
            return self._response(frame)
        if "id" in frame and (frame["id"] is not None or method not in self.spec.notifications):
            self._server_request(frame, method)
            return None
        return self._notification(frame, method)

    def _server_request(self, frame: Frame, method: str) -> None:
        self.shapes.request(frame)
        if self.calls.is_echo(frame):
            self.echoes_stdin, actual = True, "the request itself: the command echoes its stdin"
            self.ledger.report(None, "rpc.answered", f"a response to {method}", actual, None, "fatal")
        elif self._keep_turns:
            self.server_requests.append(frame)
        self.calls.server_asked(frame)

    def _notification(self, frame: Frame, method: str) -> SessionRules | None:
        params = frame.get("params")
        if type(params) is not dict:
            params = {}
        if method == "session.event":
            session, event = self._speaker(params.get("sessionId")), params.get("event")
            if type(event) is not dict:
                event = {}
            event_type = event.get("type")
            if type(event_type) is not str:
                event_type = None
            self.shapes.notification(frame, method, event_type, session.id if session else None)
            if session is not None:
                session.event(event_type, event)
            return session
        session = None
        if method == "session.status" and (session := self._speaker(params.get("sessionId"))):
            session.status(params.get("status"))
        elif method == "subagent.started" and (session := self._session(params.get("childSessionId"))):
            self.family.started(session, self._session(params.get("parentSessionId")))
        elif method == "subagent.finished" and (
            session := self._session(params.get("childSessionId", params.get("agentId")))
        ):
            self.family.finished(session, params)
        self.shapes.notification(frame, method, None, session.id if session else None)
        return session

    def _speaker(self, session_id: Json) -> SessionRules | None:
        session = self.sessions.get(session_id) if type(session_id) is str else None
        if session is None or session.first_frame_at is None:
            session = self._session(session_id)
            if session is not None:
                session.first_frame_at = self.ledger.at
        return session

    def _session(self, session_id: Json) -> SessionRules | None:
        return self.session(session_id) if type(session_id) is str else None

    def session(self, session_id: str) -> SessionRules:
        if session_id not in self.sessions:
            self.sessions[session_id] = SessionRules(
                session_id,
                self.ledger,
                self.origins.get(session_id, "other" if self._sees_client else "root"),
                streams_chunks="assistant/chunk" in self.spec.events,
                keep_turns=self._keep_turns,
            )
        return self.sessions[session_id]

    def _response(self, frame: Frame) -> Call | None:
        if not frame.keys() & {"id", "result", "error"}:
            self.ledger.report(None, "rpc.envelope", "a method, or an id with a result or error", show(frame))
            return None
        call = self.calls.server_answered(frame) if self._sees_client else None
        # An id that is wrong, or should not be there at all, has its own requirement.
        self.shapes.response({**frame, "id": 0} if self._sees_client else frame)
        if call is not None and call.accepted and "result" in frame:
            self.shapes.result(call.method, call.result, call.session)
        if call is not None and call.accepted and call.method == "initialize":
            self.handshake = self.handshake or call
        message_id = string(member(frame, "result", "messageId"))
        if message_id and (call.method == "session/prompt" if call else not self._sees_client):
            self._prompt_accepted(message_id, call)
        return call

    def _prompt_accepted(self, message_id: str, call: Call | None) -> None:
        if self._message_ids:
            self.ledger.exercised.add("prompt.unique-id")
        session = call.session if call else None
        if message_id in self._message_ids:
            self.ledger.report(session, "prompt.unique-id", "a new messageId", f"{show(message_id)} again")
        self._message_ids.add(message_id)
        if call is None:
            return
        is_valid = not self.spec.violations("params/session/prompt", call.params)
        if not is_valid:
            self.misused.add(session)
            self.calls.note_client_fault(call.at, "sends a prompt whose params are malformed")
        if session is not None:
            texts = wire.texts_of(call.params["contentBlocks"]) if is_valid else None
            self.session(session).inbox.accepted(message_id, texts)

    def _exited(self, code: int) -> None:
        self.exit_code, ledger = code, self.ledger
        if not self._sees_client:
            return
        ledger.exercised.add("rpc.stays-alive")
        if not ledger.closing:
            expected = "a server that runs until it is told to end"
            ledger.report(None, "rpc.stays-alive", expected, describe_exit(code), None, "fatal")
        elif self._shutdown is not None and not self._interrupted:
            ledger.exercised.add("shutdown.exit-code")
            if code != 0:
                ledger.report(None, "shutdown.exit-code", "exit code 0", describe_exit(code))

    def finish(self, waited: int = -1) -> None:
        """Judges what only the end can show, once stdout is drained.

        The client waited in vain for whatever has been missing since the entry `waited`, or longer.
        """
        ledger = self.ledger
        if self.sessions or "rpc.envelope" in ledger.exercised:
            ledger.exercised.update(LINE_RULES)
        if self._shutdown is not None and self._shutdown.shares_its_id:
            self._shutdown = None
        if self._shutdown is not None and self.exit_code is not None and not self._interrupted:
            ledger.exercised.add("shutdown.answered")
            if not self._shutdown.accepted:
                actual = (
                    show(self._shutdown.error) if self._shutdown.refused else "the process ended without it"
                )
                ledger.report(None, "shutdown.answered", "the result {}", actual, self._shutdown.at)
        for call in self.calls.pending.values():
            if call.at <= waited and call.method not in ("session/wait", "shutdown"):
                ledger.report(call.session, "rpc.answered", f"a response to {call.method}", "none", call.at)
        for session in self.sessions.values():
            session.finish(waited)
            self._judge_stranger(session)
        self.family.finish(self.sessions)

    def _judge_stranger(self, session: SessionRules) -> None:
        known = session.id in self.origins or session.id in self.family.children
        if known or not self._sees_client or session.first_frame_at is None:
            return
        if session.lifecycle.status is None and not session.inbox.receipts:
            return  # events of other types are free, wherever they go
        actual = f"frames of session {show(session.id)}, which nothing introduced"
        if "tool.one-result" in self.ledger.exercised:
            requirement, expected = "subagent.started-first", "subagent.started for this child"
        else:
            requirement, expected = "session.isolation", "the sessionId of the prompt"
        self.ledger.report(session.id, requirement, expected, actual, session.first_frame_at)
