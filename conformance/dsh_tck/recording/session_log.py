"""The stored log of a session, as `dsh-ref` or an official release writes it: a header, then events."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

from dsh_spec import unpack_stream
from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Frame, Json, member, show, string, whole
from dsh_tck.judge.detection import Evidence

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_HEADER_BYTES = 2**16
REFERENCE_FORMAT = "dsh-ref-session"
_PACKED = ("text-chunks", "reasoning-chunks", "tool-call-chunks")
_EVIDENCE_OF_VERSION = {
    (REFERENCE_FORMAT, 1): None,
    ("session", 0): Evidence("stores logs of version 0", "streaming", "chunk-events"),
    ("session", 3): Evidence("stores logs of version 3", "streaming", "message-stream"),
    ("session", 4): Evidence("stores logs of version 4", "session-control", "present"),
}


class Header(NamedTuple):
    format: str
    session: str
    parent: str | None
    """`dsh-ref` stores none."""
    created_at: int
    evidence: Evidence | None


def header_in(line: bytes, name: str) -> Header | None:
    """None if the line starts no session log."""
    data = wire.parse_or_none(line)
    kind = string(member(data, "format")) or string(member(data, "type"))
    if kind not in (REFERENCE_FORMAT, "session"):
        return None
    version, session = whole(data.get("version")), string(data.get("sessionId", data.get("id")))
    if (kind, version) not in _EVIDENCE_OF_VERSION or version is None or session is None:
        known = ", ".join(str(number) for other, number in _EVIDENCE_OF_VERSION if other == kind)
        cause = f"its header is {show(data, 120)}, and this kit reads the versions {known}"
        raise UsageError(f"{name} is a session log in an unknown format: {cause}")
    parent, created_at = string(data.get("parentSession")), whole(data.get("createdAt")) or 0
    return Header(kind, session, parent, created_at, _EVIDENCE_OF_VERSION[kind, version])


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """A compressed log is a series of Zstandard frames. One that a kill has torn ends it."""
    import zstandard

    return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))


def as_frames(block: bytes, session: str) -> bytes:
    """Each line as the notification that carried it, so that a log reads like a capture."""
    start = b'{"jsonrpc":"2.0","method":"session.event","params":{"sessionId":%b,"event":' % wire.encode(
        session
    )
    return b"\n".join(b"%b%b}}" % (start, line) if line.strip() else b"" for line in block.split(b"\n"))


def as_sent(event: Json) -> Iterator[Frame]:
    """The events that a stored record stands for. Official logs pack runs of deltas, and of numbers."""
    data, first = member(event, "data"), whole(member(event, "seq0"))
    if member(event, "type") in _PACKED and first is not None and type(data) is dict:
        place = {name: data.get(name) for name in ("turn", "step")}
        for seq, chunk in enumerate(unpack_stream([data | {"type": event["type"]}]), first):
            yield {
                "type": "assistant/chunk",
                "seq": seq,
                "time": event.get("time0"),
                "data": place | {"chunk": chunk},
            }
    elif type(sources := member(event, "sourceEventSeqs")) is list:
        ends = [seq for item in sources for seq in (item if type(item) is list else [item])]
        yield event | {"sourceEventSeqs": ends}  # the ends of a range are all that a rule needs
    else:
        yield event
