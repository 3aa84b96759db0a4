"""Finds the few frames that tell a revision, without parsing the rest."""

import re
from collections.abc import Iterator
from itertools import islice

from dsh_tck.core import wire
from dsh_tck.core.wire import Json, member
from dsh_tck.judge import detection
from dsh_tck.judge.detection import Evidence
from dsh_tck.recording import layout
from dsh_tck.recording.source import Source

MAX_LOOKS = 50
ATTEMPTS = Evidence("sends assistant/attempt events", "streaming", "message-stream")
SESSION_CONTROL = Evidence("offers session control", "session-control", "present")
CONTROL_METHODS = [
    "session/resume",
    "session/wait",
    "session/working-directory/get",
    "session/working-directory/set",
]

# A slash may be escaped, so these hold only what follows it.
_STREAMING = re.compile(rb'/(?:chunk|message|attempt)"')
_TOOL_RESULT = re.compile(rb'/result"')
_CONTROL = re.compile(rb'/(?:resume|wait|get|set|change)"')
_RESULT = re.compile(rb'"result"')


def _frames_with(source: Source, pattern: re.Pattern[bytes]) -> Iterator[tuple[bool, Json]]:
    """Each with whether the client sent it."""
    for block in source.blocks():
        end = 0
        while match := pattern.search(block, end):
            end = block.find(b"\n", match.end()) + 1 or len(block)
            line = block[block.rfind(b"\n", 0, match.start()) + 1 : end]
            data = line.split(b" ", 2)[-1] if source.is_recording else line
            yield source.is_recording and line.startswith(layout.FROM_CLIENT), wire.parse_or_none(data)


def _event_type(frame: Json) -> Json:
    return member(frame, "params", "event", "type")


def _first_evidence(source: Source, pattern: re.Pattern[bytes]) -> Evidence | None:
    for from_client, frame in islice(_frames_with(source, pattern), MAX_LOOKS):
        found = ATTEMPTS if _event_type(frame) == "assistant/attempt" else detection.evidence_in(frame)
        if found and not from_client:
            return found
    return None


def _session_control(source: Source) -> Evidence | None:
    asked = []
    for from_client, frame in islice(_frames_with(source, _CONTROL), MAX_LOOKS):
        if _event_type(frame) == "working-directory/change":
            return SESSION_CONTROL
        if from_client and member(frame, "method") in CONTROL_METHODS:
            asked.append(frame.get("id"))
    answers = (frame for from_client, frame in _frames_with(source, _RESULT) if not from_client)
    is_offered = asked and any(member(f, "id") in asked and member(f, "result") is not None for f in answers)
    return SESSION_CONTROL if is_offered else None


def survey(source: Source) -> list[Evidence]:
    return [*_in_frames(source), *filter(None, [source.log and source.log.evidence])]


def _in_frames(source: Source) -> list[Evidence]:
    streaming = _first_evidence(source, _STREAMING)
    if streaming == detection.CHUNK_EVENTS:  # nothing in the frames tells these revisions apart
        return [detection.CHUNK_EVENTS]
    later = _first_evidence(source, _TOOL_RESULT) or _session_control(source)
    return [evidence for evidence in (streaming, later) if evidence]
