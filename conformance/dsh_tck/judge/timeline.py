"""Picks the entries around a finding, and says each in a line that a person can read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dsh_tck.core import wire
from dsh_tck.core.findings import Finding
from dsh_tck.core.lines import Line, describe_exit
from dsh_tck.core.prompt import describe_reply
from dsh_tck.core.secrets import Masker
from dsh_tck.core.transcript import (
    Entry,
    Flooded,
    GaveUp,
    ModelReply,
    ModelRequest,
    Observation,
    Reading,
    StdoutClosed,
    UndecodableStderr,
)
from dsh_tck.core.wire import Json, clip, member, objects, show, string, texts_of
from dsh_tck.judge.state import ProcessState

ROWS_BEFORE, ROWS_AFTER = 18, 5
MAX_FINDINGS_IN_FULL = 8
TEXT_LIMIT = 400
_CHUNK = b'"assistant/chunk"'


@dataclass(frozen=True)
class Row:
    process: int
    """As in a finding."""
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


def line_row(line: Line, at: int, seconds: float, process: int, masker: Masker) -> Row:
    text = masker.text(line.data.decode(errors="backslashreplace"))  # before a cut could halve a secret
    lane, summary = "client" if line.channel in ("stdin", "action") else "server", text
    if line.channel == "exit":
        summary = describe_exit(int(line.data))
    elif line.channel == "stderr":
        summary = f"on stderr: {text}"
    elif line.channel in ("stdin", "stdout") and type(frame := wire.parse_or_none(text.encode())) is dict:
        lane, summary = _describe_frame(frame, line.channel == "stdin")
    return Row(
        process, at, round(seconds, 3), lane, clip(summary, 140) or "(a blank line)", clip(text, TEXT_LIMIT)
    )


def _describe(entries: Sequence[Entry], at: int) -> tuple[str, str]:
    """The lane and the words for an entry that is no line."""
    match what := entries[at].what:
        case ModelRequest(kind="scripted"):
            return "model", f"request (step {what.step}, attempt {what.attempt})"
        case ModelRequest():
            return "model", f"request ({what.kind}) {what.problem}".rstrip()
        case ModelReply(state="sent") if isinstance(request := entries[what.request].what, ModelRequest):
            return "model", f"reply: {describe_reply(request.reply)}"
        case ModelReply():
            return "model", "reply held at a gate" if what.state == "held" else "the server hung up"
        case GaveUp():
            return "client", f"gave up waiting: {what.how_long}"
        case Observation():
            return "client", f"saw: {what.actual}"
        case Flooded():
            return "client", "stopped reading"
        case Reading():
            return "client", "stopped reading for a while" if what.is_paused else "read on"
        case UndecodableStderr():
            return "server", f"on stderr: {what.text}"
        case StdoutClosed():
            return "server", "stdout closed"
    return "client", "checked what had happened"


def _row(entries: Sequence[Entry], at: int, process: ProcessState, masker: Masker) -> Row:
    time, what, _ = entries[at]
    seconds = time - entries[process.started_at].time
    if not isinstance(what, Line):
        lane, words = _describe(entries, at)
        text = masker.text(words)
        return Row(process.number, at, round(seconds, 3), lane, clip(text, 140), clip(text, TEXT_LIMIT))
    row = line_row(what, at, seconds, process.number, masker)
    if what.channel == "stdin" and process.unwritten_from is not None and at >= process.unwritten_from:
        return replace(row, summary=f"not delivered, since the server stopped reading: {row.summary}")
    return row


def nearest(items: Iterable[tuple[int, object]], count: int) -> Iterator[int]:
    """The first `count`, with each run of chunks cut to two so that they do not fill the view."""
    chunks = 0
    for at, what in items:
        chunks = chunks + 1 if isinstance(what, Line) and _CHUNK in what.data[:300] else 0
        if not count:
            return
        if chunks <= 2:
            yield at
            count -= 1


def _is_traffic(what: object) -> bool:
    if isinstance(what, Line):
        return what.channel != "stderr"
    return isinstance(what, ModelRequest | ModelReply | GaveUp | Reading)


def excerpt(
    entries: Sequence[Entry],
    subjects: Sequence[object],
    processes: Sequence[ProcessState],
    scenario: str,
    findings: Sequence[Finding],
    masker: Masker,
) -> list[Row]:
    """The rows around each finding. Of a shared process, only those that concern the scenario."""

    def relevant(process: ProcessState, indexes: range) -> Iterator[tuple[int, object]]:
        for at in indexes:
            owner = entries[at].scenario or process.owner_of(subjects[at])
            if _is_traffic(entries[at].what) and (not process.is_shared or scenario in (process.host, owner)):
                yield at, entries[at].what

    picked: dict[int, ProcessState] = {}
    for rank, finding in enumerate(findings):
        process, later = processes[finding.process - 1], processes[finding.process :]
        picked[finding.at] = process
        if rank < MAX_FINDINGS_IN_FULL:
            before = relevant(process, range(finding.at - 1, process.started_at, -1))
            after = relevant(process, range(finding.at + 1, later[0].started_at if later else len(entries)))
            picked |= dict.fromkeys([*nearest(before, ROWS_BEFORE - 1), *nearest(after, ROWS_AFTER)], process)
    return [_row(entries, at, picked[at], masker) for at in sorted(picked)]
