"""Finds the logs of a session's descendants, which are files of their own."""

import codecs
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import MAX_LINE_BYTES, Json, member, objects, string, texts_of, whole
from dsh_tck.recording.session_log import REFERENCE_FORMAT, ZSTD_MAGIC, Header, header_in, unpacked

LONGEST_START = 10_000
"""In milliseconds, from a call to the creation of its child's log."""


class Log(NamedTuple):
    path: Path
    header: Header


def descendants(root: Log) -> Iterator[tuple[Path, str]]:
    """Each with the id of its parent."""
    others = {
        log.header.session: log for log in _logs_near(root.path) if log.header.format == root.header.format
    }
    others.pop(root.header.session, None)
    family = [root]
    for parent in family:
        is_named = root.header.format != REFERENCE_FORMAT
        candidates = sorted(others.values(), key=lambda log: log.header.created_at)
        named = [log for log in candidates if log.header.parent == parent.header.session]
        for child in named if is_named else _started_by(parent, candidates):
            family.append(others.pop(child.header.session))
            yield child.path, parent.header.session


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        text = unpacked(file) if file.peek(4).startswith(ZSTD_MAGIC) else file
        lines = iter(lambda: text.readline(MAX_LINE_BYTES), b"")
        yield from (line.removeprefix(codecs.BOM_UTF8) for line in lines if line.strip())


def _logs_near(path: Path) -> Iterator[Log]:
    """Official releases store `PROJECT/ID/session*`. Of versions of one log, the latest comes last."""
    from zstandard import ZstdError

    folder = path.parent if path.parent.name else path.parent.resolve()
    paths = [*folder.glob("*.jsonl*")]
    if path.name.startswith("session."):
        project = folder.resolve().parent
        is_one_of_many = project.name.startswith("--") and project.parent.name == "sessions"
        paths += project.parent.glob("*/*/session.*") if is_one_of_many else project.glob("*/session.*")
    for other in sorted(filter(Path.is_file, paths)):
        with suppress(
            OSError, ZstdError, UsageError
        ):  # it may be any file, and is not the one that was named
            first = list(islice(_lines(other), 2))
            if len(first) == 2 and (header := header_in(first[0], str(other))):
                yield Log(other, header)


def _started_by(parent: Log, candidates: list[Log]) -> Iterator[Log]:
    """`dsh-ref` stores no parent, but it creates a child's log as soon as it has announced the call."""
    calls = defaultdict(list)
    for event in (wire.parse_or_none(line) for line in _lines(parent.path) if b'"subagent"' in line):
        if member(event, "type") == "tool/call" and (time := whole(event.get("time"))):
            arguments = wire.parse_or_none(str(member(event, "data", "arguments")).encode(errors="replace"))
            calls[string(member(arguments, "prompt"))].append(time)
    times = [time for each in calls.values() for time in each]
    for log in candidates:
        if any(0 <= log.header.created_at - time <= LONGEST_START for time in times):
            own = calls[_first_prompt(wire.parse_or_none(next(islice(_lines(log.path), 1, None))))]
            if started := [time for time in own if 0 <= log.header.created_at - time <= LONGEST_START]:
                own.remove(started[0])
                yield log


def _first_prompt(receipt: Json) -> str:
    messages = objects(member(receipt, "data", "inserted"))
    return "".join(text for message in messages for text in texts_of(message.get("content")))
