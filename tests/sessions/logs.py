"""Makes up logs in the layout of the official releases."""

import json

import zstandard

from tests.recordings.traffic import TIME, session_traffic


def events(turns=1, deltas=3):
    frames = (frame for _, frame in session_traffic(["s"] * turns, deltas))
    return [frame["params"]["event"] for frame in frames if frame.get("method") == "session.event"]


def packed(plain):
    """With the run of three deltas as one record, and sources as a range."""
    start = next(n for n, event in enumerate(plain) if event["type"] == "assistant/chunk")
    data = {"turn": 1, "step": 1, "index": 0, "dt": [0, 0], "texts": ["word "] * 3}
    run = {"type": "text-chunks", "seq0": start, "time0": TIME, "data": data}
    message = plain[start + 3] | {"sourceEventSeqs": [[start, start + 2]]}
    return [*plain[:start], run, message, *plain[start + 4 :]]


def write_log(root, session, records, name="session.jsonl.zstd", **header):
    """Each line is a Zstandard frame of its own."""
    head = {"type": "session", "version": 0, "id": session, "createdAt": TIME, **header}
    lines = [json.dumps(record).encode() + b"\n" for record in (head, *records)]
    path = root / "sessions" / "--project--" / session / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(zstandard.compress, lines) if name.endswith(".zstd") else lines))
    return path
