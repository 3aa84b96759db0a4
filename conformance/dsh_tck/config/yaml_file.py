"""Reads the YAML files that people write, and writes ones that read back the same.

Invariants: the result is JSON data that the schema accepts; every error names the file, the line and
the cause; a bare word is either the text as written or the value that JSON writes the same way;
time and memory are bounded whatever the file holds.
"""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml
from jsonschema import Draft202012Validator, ValidationError

from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Json, joined, show

MAX_BYTES = 1 << 20
MAX_DEPTH = 48
MAX_VALUES = 50_000
MAX_CHARACTERS = 16 << 20

Where = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[-+][0-9]+)?")
_LOOKS_TYPED = re.compile(r"(?i)yes|no|on|off|[-+]?(\.?[0-9][0-9_.:]*(e[-+]?[0-9]+)?|0[xob]\w+|\.inf|\.nan)")
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}


@dataclass(frozen=True)
class Document:
    name: str
    data: Json
    lines: Mapping[Where, int]

    def line(self, where: Where) -> int:
        return next((self.lines[where[:n]] for n in range(len(where), -1, -1) if where[:n] in self.lines), 1)

    def place(self, where: Where) -> str:
        return f"{self.name}:{self.line(where)}"

    def error(self, where: Where, cause: str) -> UsageError:
        return UsageError(f"{self.place(where)}: {cause}")


def read_yaml(path: Path, schema: Mapping[str, Json]) -> Document:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), schema)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def parse_yaml(content: bytes, name: str, schema: Mapping[str, Json]) -> Document:
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name}: the file is larger than {MAX_BYTES >> 20} MiB")
    reader = _Reader(name, content)
    document = Document(name, reader.read(), reader.lines)
    validator = Draft202012Validator(schema)
    faults = [_explain(error) for error in validator.iter_errors(document.data)]
    if faults:
        # Another version may differ in anything, and a misspelt key explains a missing one.
        _, where, cause = min(faults, key=lambda fault: (fault[0], document.line(fault[1])))
        raise document.error(where, cause)
    _refuse_doubtful_words(document, reader.doubtful, validator)
    return document


def dump_yaml(data: Json) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _bare_value(word: str) -> Json:
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    if _JSON_NUMBER.fullmatch(word) and json.dumps(number := json.loads(word)) == word:
        return number
    return word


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
            hint = "; a colon is followed by a no-break space" * (":\xa0".encode() in self._content)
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
            value = _bare_value(event.value)
            if isinstance(value, str) and _LOOKS_TYPED.fullmatch(value):
                self.doubtful.append(where)
            return value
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


def _refuse_doubtful_words(
    document: Document, doubtful: list[Where], validator: Draft202012Validator
) -> None:
    """Where the schema takes a number as well as text, a bare `010` or `no` could mean either."""
    if not doubtful:
        return
    probe, words = json.loads(json.dumps({"": document.data})), {}
    for where in doubtful:
        holder, key = probe, ""
        for step in where:
            holder, key = holder[key], step  # type: ignore[assignment]
        words[where], holder[key] = holder[key], 1
    must_be_text = {tuple(error.absolute_path) for error in validator.iter_errors(probe[""])}
    for where, word in words.items():
        if not any(where[:n] in must_be_text for n in range(len(where) + 1)):
            raise document.error(
                where, f'{word} is ambiguous here: write "{word}" for the text, or the value as JSON does'
            )


def _explain(error: ValidationError) -> tuple[int, Where, str]:
    """How much the error explains (0 is most), where it is, and its cause."""
    where: Where = tuple(error.absolute_path)
    schema: Json = error.schema
    wanted: Json = error.validator_value
    value: Json = error.instance
    key = next((step for step in reversed(where) if isinstance(step, str)), "the file")
    subject = f"an item of {key}" if where and isinstance(where[-1], int) else key
    match error.validator:
        case "const" if where == ("version",):
            if not isinstance(value, int | float):
                return 0, where, f"version must be the bare number {wanted}, not {show(value, 60)}"
            return 0, where, f"version {show(value)} is not supported; this kit reads version {wanted}"
        case "additionalProperties":
            known = list(schema.get("properties", ()))
            unknown = next(name for name in value if name not in known)
            close = difflib.get_close_matches(unknown.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"known here: {', '.join(known)}"
            if ": " not in unknown and "string" in schema.get("type", ()) and not close:
                hint += '. Quote a text that holds ": "'
            return 1, (*where, unknown), f"unknown key {show(unknown)}; {hint}"
        case "type":
            types = [wanted] if isinstance(wanted, str) else wanted
            cause = f"{subject} must be {' or '.join(map(_TYPE_WORDS.__getitem__, types))}"
            if value is None:
                return 2, where, f"{cause}, but is empty or null"
            hint = "; put it in quotes" * ("string" in types and not isinstance(value, str))
            return 2, where, f"{cause}, not {show(value, 60)}{hint}"
        case "required":
            return 3, where, f"{subject} needs {next(name for name in wanted if name not in value)}"
        case "enum":
            choices = ", ".join(map(str, wanted))
            return 2, where, f"{subject} must be one of {choices}, not {show(value, 60)}"
        case "minItems" | "minLength" | "minProperties" if wanted == 1:
            return 2, where, f"{subject} must not be empty"
    return 2, where, f"{subject}: {schema.get('errorMessage') or error.message[:200]}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.Node:
        is_bare = text.isascii() and text.isprintable() and _bare_value(text) == text
        style = None if is_bare and not _LOOKS_TYPED.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Json]) -> yaml.Node:
        is_flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, is_flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
