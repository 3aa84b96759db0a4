"""Picks the entries around a finding, and says each in a line that a person can read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dsh_tck.core import wire
from dsh_tck.core.secrets import Masker
from dsh_tck.core.transcript import Entry, describe_exit
from dsh_tck.core.wire import Json, clip, member, objects, show, string, texts_of

ROWS_BEFORE, ROWS_AFTER = 18, 5
TEXT_LIMIT = 400
_CHUNK = b'"assistant/chunk"'


@dataclass(frozen=True)
class Row:
    process: int
    """Which of the scenario's processes, from 1; 0 is a shared one that broke."""
    at: int
    seconds: float
    lane: str
    """`client`, `server`, `model`, or `session ` and its id."""
    summary: str
    text: str
    """The line itself, cut to a length."""


def describe_event(event: Json) -> str:
    event_type, data = string(member(event, "type")) or "an event with no type", member(event, "data")
    numbers = [
        f"{name} {show(data[name], 20)}" for name in ("turn", "step") if member(data, name) is not None
    ]
    detail: list[Json] = []
    if event_type == "agent/inbox/spliced":
        inserted = objects(member(data, "inserted"))
        detail = [f"inserted {show(message.get('id'), 60)}" for message in inserted[:3]] or ["claim"]
    elif event_type == "assistant/chunk":
        text = member(data, "chunk", "text")
        detail = [string(member(data, "chunk", "type")), text is not None and show(text, 40)]
    elif event_type in ("user/message", "assistant/message"):
        detail = [show("".join(texts_of(member(data, "content") or member(data, "message", "content"))), 60)]
    elif event_type in ("tool/call", "tool/result"):
        detail = [
            string(member(data, "name")),
            string(member(data, "callId") or member(data, "message", "source", "callId")),
        ]
    elif event_type.endswith(("/start", "/end")):
        detail = [
            *numbers,
            string(member(data, "reason", "kind")),
            string(member(data, "reason", "error", "code")),
        ]
    return " ".join(filter(None, [event_type, *detail]))


def _describe_frame(frame: Json, from_client: bool) -> tuple[str, str]:
    method, params = string(member(frame, "method")), member(frame, "params")
    lane = "client" if from_client else "server"
    if method is None:
        outcome = "error" if "error" in frame else "result"
        return lane, f"{outcome} for {show(frame.get('id'), 40)}: {show(frame.get(outcome), 80)}"
    session = string(member(params, "sessionId")) or string(member(params, "childSessionId"))
    if from_client:
        request_id = f"(id {show(frame['id'], 40)})" if "id" in frame else "(no id)"
        return lane, " ".join(filter(None, [method, session, request_id]))
    if session is not None:
        lane = f"session {clip(session, 40)}"
    if method == "session.event":
        return lane, describe_event(member(params, "event"))
    status = string(member(params, "status"))
    return lane, f"status {status}" if method == "session.status" else f"{method} {status or ''}".rstrip()


def row(entry: Entry, at: int, started: float, process: int, masker: Masker) -> Row:
    text = masker.text(entry.data.decode(errors="backslashreplace"))  # before a cut could halve a secret
    lane, summary = (
        {"stdin": "client", "action": "client", "model": "model"}.get(entry.channel, "server"),
        text,
    )
    if entry.channel == "exit":
        summary = describe_exit(int(text))
    elif entry.channel in ("stdin", "stdout") and type(frame := wire.parse_or_none(text.encode())) is dict:
        lane, summary = _describe_frame(frame, entry.channel == "stdin")
    seconds = round(entry.time - started, 3)
    return Row(process, at, seconds, lane, clip(summary, 140) or "(a blank line)", clip(text, TEXT_LIMIT))


def nearest(entries: Iterable[tuple[int, Entry]], count: int) -> Iterator[tuple[int, Entry]]:
    """The first `count` entries, with each run of chunks cut to two so that they do not fill the view."""
    chunks = 0
    for at, entry in entries:
        chunks = chunks + 1 if _CHUNK in entry.data[:300] else 0
        if chunks <= 2:
            yield at, entry
            count -= 1
            if not count:
                return
