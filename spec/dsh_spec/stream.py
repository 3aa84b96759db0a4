"""Unpacks the `data.stream` of revision 0.1.5 and later."""

from collections.abc import Iterator
from typing import Any


def unpack_stream(stream: object) -> list[dict[str, Any]]:
    """The plain chunks in a packed stream, in order. Skips whatever it cannot read."""
    return [chunk for record in stream for chunk in _unpack(record)] if isinstance(stream, list) else []


def _unpack(record: Any) -> Iterator[dict[str, Any]]:
    match record:
        case {"type": "chunk", "chunk": dict(chunk)}:
            yield chunk
        case {"type": "text-chunks", "texts": list(pieces)}:
            yield from _deltas(record, "text-delta", "text", pieces)
        case {"type": "reasoning-chunks", "texts": list(pieces)}:
            yield from _deltas(record, "reasoning-delta", "text", pieces)
        case {"type": "tool-call-chunks", "args": list(pieces)}:
            yield from _deltas(record, "tool-call-delta", "argumentsDelta", pieces)


def _deltas(record: dict[str, Any], kind: str, member: str, pieces: list[object]) -> list[dict[str, Any]]:
    shared: dict[str, Any] = {name: record[name] for name in ("index", "id", "name") if name in record}
    return [{"type": kind, **shared, member: piece} for piece in pieces if isinstance(piece, str)]
