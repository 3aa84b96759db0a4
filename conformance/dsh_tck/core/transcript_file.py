"""The stored form of a run's transcripts: a header, then a line of JSON for each entry.

A line `{"transcript": ...}` starts each transcript, and `{"end": ...}` closes the file. A record is written
as `{"Type": {members}}`, and a JSON object inside one as `{"object": {...}}`, so that no text of a server can
pass for a record.
"""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from dsh_fake_llm import Gate, Message, Reply, Request, Status, Tool, ToolCall, Usage
from dsh_tck.core.errors import UsageError
from dsh_tck.core.lines import Channel, Line
from dsh_tck.core.prompt import Command, ConfinedCommand, Delegation, InvalidCall, Prompt
from dsh_tck.core.secrets import Masker
from dsh_tck.core.transcript import Entry, Happening, Wait, scripted_text
from dsh_tck.core.wire import Json

MAGIC, VERSION = b"dsh-tck transcript ", 1

_PARTS = (Prompt, Reply, Status, Usage, Request, Message, Tool)
_CALLS = (ToolCall, Command, ConfinedCommand, InvalidCall, Delegation)
_RECORDS = {kind.__name__: kind for kind in (*get_args(Happening), *get_args(Wait), *_PARTS, *_CALLS)}
# Members that hold only the kit's own words, which no secret may garble.
_KIT_WORDS = frozenset(
    {"kind", "state", "status", "origin", "leeway", "manner", "outcome", "party", "after", "api", "role"}
    | {"requirement", "requirements", "excuse", "not_waited_for"}
)


class Transcript(NamedTuple):
    entries: Sequence[Entry]
    is_control: bool = False
    """It was played only to tell a stimulus from a general fault, and is in no report."""


@dataclasses.dataclass(frozen=True)
class End:
    """What a run knows beside its transcripts."""

    suite: str
    scenarios: Sequence[Sequence[Json]]
    """In order, played or not: the id, summary, requirements, status, reason and repeat command of each."""
    notes: Sequence[str]
    objections: Sequence[str]
    interrupted_by: str | None


def header(revision: str) -> bytes:
    return b"%b%d %b\n" % (MAGIC, VERSION, revision.encode())


def revision_in(line: bytes, name: str) -> str:
    version, _, revision = line.removeprefix(MAGIC).decode(errors="replace").strip().partition(" ")
    if version != str(VERSION):
        raise UsageError(f"{name} is a transcript of version {version}, and this kit reads {VERSION}")
    return revision


def dump(transcript: Transcript, masker: Masker) -> Iterator[bytes]:
    masker = masker.sparing(scripted_text(transcript.entries))  # or a reply's deltas might no longer add up
    yield _line({"transcript": "control" if transcript.is_control else "reported"})
    for time, what, scenario in transcript.entries:
        yield _line([time - transcript.entries[0].time, scenario, _encoded(what, masker)])


def dump_end(end: End) -> bytes:
    return _line({"end": dataclasses.asdict(end)})


def load(lines: Iterable[bytes], name: str) -> Iterator[Transcript | End]:
    """Takes the lines that follow the header, and holds one transcript at a time."""
    entries: list[Entry] = []
    is_control = False
    for number, line in enumerate(lines, 2):
        try:
            data = json.loads(line) if line.strip() else None
            if isinstance(data, dict):
                if entries:
                    yield Transcript(entries, is_control)
                if "end" in data:
                    yield End(**data["end"])
                    return
                entries, is_control = [], data["transcript"] == "control"
            elif data is not None:
                time, scenario, encoded = data
                what = _checked(_decoded(encoded), Happening)
                entries.append(Entry(_checked(time, float), what, _checked(scenario, str)))
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            raise UsageError(f"{name}:{number}: the transcript is damaged or cut short") from None
    raise UsageError(f"{name}: the transcript is cut short: it lacks its last line")


def _line(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _encoded(value: object, masker: Masker) -> Json:
    if isinstance(value, str):
        return masker.text(value)
    if isinstance(value, Line):
        return {"Line": [value.channel, masker.line(value.data.decode(errors="surrogateescape"))]}
    if isinstance(value, Gate):
        return None  # the model's entries show where a reply was held
    if dataclasses.is_dataclass(value):
        members = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        given = {
            field.name: item if field.name in _KIT_WORDS else _encoded(item, masker)
            for field, item in members
            if item != field.default
        }
        return {type(value).__name__: given}
    if isinstance(value, Mapping):
        return {"object": {key: _encoded(item, masker) for key, item in value.items()}}
    if isinstance(value, Sequence):
        return [_encoded(item, masker) for item in value]
    return value


def _decoded(value: Json) -> Json:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "Line":
        return Line(_checked(content[0], Channel), content[1].encode(errors="surrogateescape"))
    members = {key: _decoded(item) for key, item in content.items()}
    if kind == "object":
        return members
    types = _types_of(kind)
    return _RECORDS[kind](**{key: _checked(item, types[key]) for key, item in members.items()})


@cache
def _types_of(kind: str) -> Mapping[str, object]:
    return get_type_hints(_RECORDS[kind])


def _checked(value: Json, annotation: object) -> Json:
    if not _fits(value, annotation):
        raise TypeError(annotation)
    return value


def _fits(value: Json, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        if annotation is float:
            return isinstance(value, int | float) and math.isfinite(value)
        return annotation is Any or isinstance(value, annotation)
    if origin is Literal:
        return value in arguments
    if origin in (Union, UnionType):
        return any(_fits(value, argument) for argument in arguments)
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
