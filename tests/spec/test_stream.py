import pytest

from dsh_spec import load, unpack_stream
from tests.spec.samples import official_frames, variants


def assistant_messages(revision):
    events = (frame.get("params", {}).get("event", {}) for frame in official_frames(revision))
    return [event["data"] for event in events if event.get("type") == "assistant/message"]


def test_runs_become_deltas_in_order():
    stream = [
        {"type": "reasoning-chunks", "index": 0, "texts": ["Hm"]},
        {"type": "text-chunks", "index": 1, "texts": ["a", 7, "b"]},
        {"type": "tool-call-chunks", "index": 2, "id": "call1", "args": ["{}"]},
        {"type": "audio-chunks", "texts": ["?"]},
        {"type": "chunk", "chunk": {"type": "finish"}},
    ]
    assert unpack_stream(stream) == [
        {"type": "reasoning-delta", "index": 0, "text": "Hm"},
        {"type": "text-delta", "index": 1, "text": "a"},
        {"type": "text-delta", "index": 1, "text": "b"},
        {"type": "tool-call-delta", "index": 2, "id": "call1", "argumentsDelta": "{}"},
        {"type": "finish"},
    ]


@pytest.mark.parametrize("revision", ["0.1.5", "0.2.1"])
def test_official_streams_unpack_to_valid_chunks(revision):
    spec = load(revision)
    chunks = [chunk for data in assistant_messages(revision) for chunk in unpack_stream(data["stream"])]
    assert {f"chunk/{chunk['type']}" for chunk in chunks} == {
        name for name in spec.schema_names if name.startswith("chunk/")
    }
    assert not any(spec.violations(f"chunk/{chunk['type']}", chunk) for chunk in chunks)


def test_a_damaged_stream_still_gives_only_objects():
    for record in assistant_messages("0.2.1")[0]["stream"]:
        for stream in variants([record]):
            assert all(isinstance(chunk, dict) for chunk in unpack_stream(stream))
