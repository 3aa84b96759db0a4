"""Finds the logs of a session's descendants, which are files of their own."""

import bisect
import codecs
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import MAX_LINE_BYTES, member, objects, string, texts_of, whole
from dsh_tck.recording.session_log import REFERENCE_FORMAT, ZSTD_MAGIC, Header, header_in, unpacked

LONGEST_START = 10_000
"""In milliseconds, from a call to the creation of its child's log."""
_UUID_LENGTH = 36


class Log(NamedTuple):
    path: Path
    header: Header


class Relatives:
    """Reads the start of each log in a place once, however many of them a user names."""

    def __init__(self) -> None:
        self._places: dict[tuple[Path, str], _Place] = {}

    def descendants(self, root: Log) -> Iterator[tuple[Path, str]]:
        """Each with the id of its parent."""
        key = _place_of(root.path)
        place = self._places[key] = self._places.get(key) or _Place(*key)
        family, known = [root], {root.header.session}
        for parent in family:
            for child in place.children_of(parent):
                if child.header.session not in known:
                    known.add(child.header.session)
                    family.append(child)
                    yield child.path, parent.header.session


def _place_of(path: Path) -> tuple[Path, str]:
    """A folder and a pattern. Official releases store `sessions/--PROJECT--/ID/session.*`."""
    folder = path.parent.resolve()
    if not path.name.startswith("session."):
        return folder, "*.jsonl*"
    is_in_a_project = folder.parent.name.startswith("--") and folder.parent.parent.name == "sessions"
    return (folder.parent.parent, "*/*/session.*") if is_in_a_project else (folder.parent, "*/session.*")


class _Place:
    def __init__(self, folder: Path, pattern: str) -> None:
        self._by_parent: dict[str, list[Log]] = defaultdict(list)
        self._by_prompt: dict[str, list[Log]] = defaultdict(list)
        """`dsh-ref` stores no parent, but it creates a child's log as soon as it has announced the call."""
        # Of several versions of one log, the latest sorts last.
        latest = {log.header.session: (log, first) for log, first in _logs_in(folder, pattern)}
        for log, first in sorted(latest.values(), key=lambda pair: pair[0].header.created_at):
            if log.header.parent is not None:
                self._by_parent[log.header.parent].append(log)
            elif log.header.format == REFERENCE_FORMAT and len(log.header.session) == _UUID_LENGTH:
                self._by_prompt[_prompt_in(first)].append(log)

    def children_of(self, parent: Log) -> Iterator[Log]:
        if parent.header.format != REFERENCE_FORMAT:
            yield from self._by_parent[parent.header.session]
            return
        for time, prompt in _delegations(parent.path):
            logs = self._by_prompt[prompt]
            index = bisect.bisect_left(logs, time, key=lambda log: log.header.created_at)
            if index < len(logs) and logs[index].header.created_at <= time + LONGEST_START:
                yield logs.pop(index)


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        text = unpacked(file) if file.peek(4).startswith(ZSTD_MAGIC) else file
        lines = iter(lambda: text.readline(MAX_LINE_BYTES), b"")
        yield from (line.removeprefix(codecs.BOM_UTF8) for line in lines if line.strip())


def _logs_in(folder: Path, pattern: str) -> Iterator[tuple[Log, bytes]]:
    """Each with its first event. What cannot be read may be any file, and is not one that was named."""
    from zstandard import ZstdError

    for path in sorted(filter(Path.is_file, folder.glob(pattern))):
        with suppress(OSError, ZstdError, UsageError):
            first = list(islice(_lines(path), 2))
            if len(first) == 2 and (header := header_in(first[0], str(path))):
                yield Log(path, header), first[1]


def _delegations(path: Path) -> Iterator[tuple[int, str]]:
    for event in (wire.parse_or_none(line) for line in _lines(path) if b'"subagent"' in line):
        arguments = wire.parse_or_none(
            str(member(event, "data", "arguments")).encode(errors="backslashreplace")
        )
        time, prompt = whole(member(event, "time")), string(member(arguments, "prompt"))
        if member(event, "type") == "tool/call" and time is not None and prompt is not None:
            yield time, prompt


def _prompt_in(receipt: bytes) -> str:
    messages = objects(member(wire.parse_or_none(receipt), "data", "inserted"))
    return "".join(text for message in messages for text in texts_of(message.get("content")))
