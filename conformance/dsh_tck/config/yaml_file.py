"""Reads the YAML files that people write.

Invariants: the result is JSON data that the schema accepts; every error names the file, the line and
the cause; a bare word is either the text as written or the value that JSON writes the same way;
time and memory are bounded whatever the file holds.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from dsh_tck.config.document import Document, Where
from dsh_tck.config.validation import Schema, schema_errors, validate
from dsh_tck.config.yaml_words import bare_value, is_doubtful
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Json, joined, show

MAX_BYTES = 1 << 20
MAX_DEPTH = 48
MAX_VALUES = 50_000
MAX_CHARACTERS = 16 << 20


def read_yaml(path: Path, schema: Schema) -> Document:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), schema)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def parse_yaml(content: bytes, name: str, schema: Schema) -> Document:
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name}: the file is larger than {MAX_BYTES >> 20} MiB")
    reader = _Reader(name, content)
    document = Document(name, reader.read(), reader.lines)
    validate(document, schema)
    _refuse_doubtful_words(document, reader.doubtful, schema)
    return document


class _Reader:
    """Builds values from the parser's events. An alias is replayed, so its size counts each time."""

    def __init__(self, name: str, content: bytes) -> None:
        self.lines: dict[Where, int] = {}
        self.doubtful: list[Where] = []
        """Bare words that other YAML readers take for a boolean or a number."""
        self._name, self._content = name, content
        self._seen: list[yaml.Event] = []
        self._anchors: dict[str, slice] = {}
        self._characters = 0

    def read(self) -> Json:
        try:
            events = self._expanded(yaml.parse(self._content, yaml.SafeLoader))
            first = next(events, None)
            if first is None:
                raise UsageError(f"{self._name}:1: the file is empty")
            value = self._value(first, events, ())
            for extra in events:
                if not (isinstance(extra, yaml.ScalarEvent) and not extra.value):
                    raise self._error(extra, "a second document starts here; a file holds one")
            return value
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            since = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
            context = f" ({error.context}{since})" if error.context else ""
            hint = "; a colon is followed by a no-break space" if ":\xa0".encode() in self._content else ""
            raise UsageError(f"{self._name}:{line}: not YAML: {error.problem}{context}{hint}") from None
        except yaml.reader.ReaderError as error:
            is_undecodable = error.encoding != "unicode"
            before = self._content if is_undecodable else self._content.decode(errors="replace")
            line = len(before[: error.position + 1].splitlines())
            cause = "save the file as UTF-8" if is_undecodable else "write it as an escape in double quotes"
            raise UsageError(f"{self._name}:{line}: {error.reason}: {cause}") from None
        except (ValueError, OverflowError):
            line = _line(self._seen[-1]) if self._seen else 1
            raise UsageError(f"{self._name}:{line}: an escape or a directive is out of range") from None

    def _error(self, event: yaml.Event, cause: str) -> UsageError:
        return UsageError(f"{self._name}:{_line(event)}: {cause}")

    def _expanded(self, events: Iterator[yaml.Event]) -> Iterator[yaml.Event]:
        opened: list[tuple[str | None, int]] = []
        for event in events:
            start, batch = len(self._seen), [event]
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in self._anchors:
                    raise self._error(
                        event, f"*{event.anchor} names no finished anchor; quote it if it is text"
                    )
                batch = self._seen[self._anchors[event.anchor]]
            elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
                if event.tag is not None:
                    raise self._error(event, f"the tag {event.tag} is not supported; quote it if it is text")
                opened.append((event.anchor, start))
            elif not isinstance(event, yaml.CollectionEndEvent):
                continue
            self._seen += batch
            self._characters += sum(len(e.value) for e in batch if isinstance(e, yaml.ScalarEvent))
            if len(self._seen) > 2 * MAX_VALUES or self._characters > MAX_CHARACTERS:
                limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB of text"
                raise self._error(event, f"with its aliases written out, the file has more than {limits}")
            if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                if anchor is not None:
                    self._anchors[anchor] = slice(start, len(self._seen))
            yield from batch

    def _value(self, event: yaml.Event, events: Iterator[yaml.Event], where: Where) -> Json:
        self.lines.setdefault(where, _line(event))
        if len(where) > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.ScalarEvent):
            if event.style:
                return joined([event.value])
            if is_doubtful(event.value):
                self.doubtful.append(where)
            return bare_value(event.value)
        items: list[Json] = []
        members: dict[str, Json] = {}
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            if isinstance(event, yaml.SequenceStartEvent):
                items.append(self._value(inner, events, (*where, len(items))))
                continue
            if not isinstance(inner, yaml.ScalarEvent):
                raise self._error(inner, "a key must be text; quote a text that starts with { or [")
            key = (*where, inner.value)
            if inner.value in members:
                raise self._error(
                    inner, f"{show(inner.value)} is given twice, first on line {self.lines[key]}"
                )
            if inner.value == "<<" and not inner.style:
                raise self._error(
                    inner, "merging with << is not supported; an alias may stand for a whole value"
                )
            self.lines[key] = _line(inner)
            members[inner.value] = self._value(next(events), events, key)
        return items if isinstance(event, yaml.SequenceStartEvent) else members


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _refuse_doubtful_words(document: Document, doubtful: list[Where], schema: Schema) -> None:
    """Where the schema takes a number as well as text, a bare `010` or `no` could mean either."""
    if not doubtful:
        return
    probe, words = json.loads(json.dumps({"": document.data})), {}
    for where in doubtful:
        holder, key = probe, ""
        for step in where:
            holder, key = holder[key], step  # type: ignore[assignment]
        words[where], holder[key] = holder[key], 1
    must_be_text = {tuple(error.absolute_path) for error in schema_errors(probe[""], schema)}
    for where, word in words.items():
        if not any(where[:n] in must_be_text for n in range(len(where) + 1)):
            raise document.error(
                where, f'{word} is ambiguous here: write "{word}" for the text, or the value as JSON does'
            )
