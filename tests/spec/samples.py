"""Frames to test with, and ways to damage them.

`official_frames/` holds one frame of each shape that the official releases were seen to send, with the
prose blanked. The id of each response is the method that it answers.
"""

import json
from pathlib import Path

import dsh_spec

ODD_VALUES = (None, True, -1, 0, 1, 1.5, 2**53, "", "append", "error", [], [1], {}, {"type": "text"})


def official_frames(revision):
    lines = (Path(__file__).with_name("official_frames") / f"{revision}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def event_frame(event):
    return {"jsonrpc": "2.0", "method": "session.event", "params": {"sessionId": "s1", "event": event}}


def example(name, revision="0.1.0"):
    return dsh_spec.load(revision).schema(name)["examples"][0]


def route(frame):
    """The method and event type by which a caller picks a notification's check."""
    event = frame["params"].get("event")
    return frame["method"], event["type"] if event else None


def parts(frame, method, event_type):
    """Each schema that applies to a notification, with the value that it applies to."""
    yield "jsonrpc/notification", frame
    params = frame.get("params") if isinstance(frame, dict) else None
    yield f"notification/{method}", params
    if isinstance(params, dict) and isinstance(params.get("event"), dict):
        yield f"event/{event_type}", params["event"]


def variants(value, replacements=ODD_VALUES):
    """The value with one thing changed: a part replaced or dropped, or a member added."""
    yield from replacements
    if isinstance(value, dict):
        yield value | {"novel": 1}
        for name, member in value.items():
            yield {key: kept for key, kept in value.items() if key != name}
            yield from (value | {name: changed} for changed in variants(member, replacements))
    elif isinstance(value, list) and value:
        yield from ([changed, *value[1:]] for changed in variants(value[0], replacements))
