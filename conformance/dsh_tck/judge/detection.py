"""Tells revisions apart by behaviour. Only what a server does counts, never what it lacks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import dsh_spec
from dsh_tck.core.wire import Json, member, objects
from dsh_tck.judge.rules.content import tool_result_block


@dataclass(frozen=True)
class Evidence:
    text: str
    trait: str
    value: str

    @property
    def revisions(self) -> list[str]:
        return [name for name in dsh_spec.revisions() if dsh_spec.traits(name).get(self.trait) == self.value]


CHUNK_EVENTS = Evidence("streams assistant/chunk events", "streaming", "chunk-events")
MESSAGE_STREAM = Evidence("packs its chunks into assistant/message", "streaming", "message-stream")
USER_ROLE = Evidence("wraps tool results in a user message", "tool-result", "user-role")
TOOL_ROLE = Evidence("gives tool results the role tool", "tool-result", "tool-role")
CHECKS_EFFORT = Evidence("checks reasoningEffort", "reasoning-effort", "checked")
SESSION_CONTROL = Evidence("answers session/wait", "session-control", "present")
STDIN_TASK = Evidence("reads a task from stdin", "session-control", "present")


def evidence_in(frame: Json) -> Evidence | None:
    event = member(frame, "params", "event")
    event_type, message = member(event, "type"), member(event, "data", "message")
    if event_type == "assistant/chunk":
        return CHUNK_EVENTS
    if event_type == "assistant/message" and objects(member(event, "data", "stream")):
        return MESSAGE_STREAM
    if event_type == "tool/result" and member(message, "role") in ("tool", "user"):
        is_wrapped = tool_result_block(message) is not message
        return USER_ROLE if is_wrapped else TOOL_ROLE if message["role"] == "tool" else None
    return None


@dataclass(frozen=True)
class Detection:
    source: Literal["given", "detected", "assumed"]
    nearest: str
    """The revision that the behaviour fits best. With no evidence, the one that is judged."""
    evidence: list[str]
    differences: list[str]
    """The evidence that does not fit the revision that is judged."""


def detect(found: Iterable[Evidence], given: str | None = None) -> Detection:
    """The nearest revision is the one that most evidence fits; of several, the given or else the oldest."""
    evidence = sorted(set(found), key=lambda item: (item.trait, item.text))
    candidates = sorted(dsh_spec.revisions(), key=lambda name: name != given)
    nearest = max(candidates, key=lambda name: sum(name in item.revisions for item in evidence))
    judged = given or nearest
    differences = [
        f"{item.text}, like {' and '.join(item.revisions)}"
        for item in evidence
        if judged not in item.revisions and judged in candidates
    ]
    source: Literal["given", "detected", "assumed"] = (
        "given" if given else "detected" if evidence else "assumed"
    )
    return Detection(source, nearest if evidence else judged, [item.text for item in evidence], differences)
