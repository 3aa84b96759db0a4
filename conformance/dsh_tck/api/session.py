"""One session of a driven server."""

from dsh_fake_llm import Gate, Reply
from dsh_tck.api.llm import replies_of
from dsh_tck.api.steps import Steps
from dsh_tck.core import wire
from dsh_tck.core.prompt import Prompt
from dsh_tck.core.transcript import frames_in
from dsh_tck.core.wire import Frame
from dsh_tck.drive.server import Session
from dsh_tck.drive.session import Run
from dsh_tck.snapshot.lanes import session_of
from dsh_tck.snapshot.lines import type_in
from dsh_tck.snapshot.trace import matches


class DrivenSession:
    """Every wait ends: if the server hangs or exits, it raises `ServerFault`."""

    def __init__(self, steps: Steps, session: Session) -> None:
        self._steps, self._session = steps, session
        self.id = session.id

    def send(self, text: str, *replies: str | Reply) -> None:
        """Sends a prompt, verbatim, that the model answers with these replies. Waits for the response."""
        prompt, session = Prompt([text], replies_of(text, replies)), self._session

        async def send() -> None:
            await session.acknowledged(session.submit(prompt))

        self._steps.take(send)

    def reached(self, gate: Gate) -> None:
        """Waits until the model holds a reply of this session, or of a child, at the gate."""
        self._steps.take(lambda: self._session.reached(gate))

    def settled(self) -> Run:
        """Opens this session's gates and waits for all its work. The run has `answers` and `outcomes`."""
        return self._steps.take(self._session.settled)

    def run(self, text: str, *replies: str | Reply) -> Run:
        """`send`, then `settled`."""
        self.send(text, *replies)
        return self.settled()

    @property
    def children(self) -> list["DrivenSession"]:
        """In the order in which they started."""
        server = self._session.server
        return [DrivenSession(self._steps, Session(server, name)) for name in self._session.observed.children]

    @property
    def frames(self) -> list[Frame]:
        """The notifications about this session so far, in order."""
        return [
            frame
            for _, frame in frames_in(self._session.server.driver.judge.entries)
            if session_of(frame) == self.id
        ]

    @property
    def events(self) -> list[Frame]:
        """Each has `type`, `seq`, `time` and `data`."""
        events = (wire.member(frame, "params", "event") for frame in self.frames)
        return [event for event in events if isinstance(event, dict)]

    def event_types(self, *patterns: str) -> list[str]:
        """The types of `events` in order; with globs, only those that match one."""
        types = (type_in(frame) for frame in self.frames if frame.get("method") == "session.event")
        return [name for name in types if not patterns or matches(name, patterns)]
