"""`--update-spec`: gathers what traffic holds beyond a spec folder, and writes it there."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import dsh_spec
from dsh_spec import Spec
from dsh_spec.inference import skeleton, update_folder
from dsh_spec.keywords import walk
from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.lines import Line
from dsh_tck.core.secrets import Masker, named_in_value
from dsh_tck.core.transcript import Entry
from dsh_tck.core.wire import Frame, Json, member, show, string
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.shapes import METHOD_OF_MEMBER, Shapes

MAX_SAMPLES = 1000
"""Of schemas, and of different shapes for each."""
_CONVERSATION = ("agent/inbox/spliced", "user/message", "assistant/message", "tool/call", "tool/result")
_WORD = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)


class Discoveries:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._samples: dict[str, dict[str, Json]] = defaultdict(dict)
        self._prompts = Shapes(spec, Ledger())
        self._words: set[str] = set()
        """Of what users, models and tools have said. A member that is named by one may be a map's key."""

    def add_transcript(self, entries: Sequence[Entry]) -> None:
        """What the built-in scenarios say is no user's text."""
        is_a_users = any(entry.scenario.startswith("file.") for entry in entries)
        self.add((entry.what for entry in entries if isinstance(entry.what, Line)), is_a_users=is_a_users)

    def add(self, lines: Iterable[Line], *, is_a_users: bool = True) -> None:
        asked: dict[str, Json] = {}
        for line in lines:
            if type(frame := wire.parse_or_none(line.data)) is not dict:
                continue
            method, params = string(frame.get("method")), frame.get("params")
            if line.channel == "stdin" and method:
                asked[show(frame.get("id"))] = method
                if method == "session/prompt":
                    self._prompts.prompt(params)
            elif line.channel != "stdout":
                continue
            elif method is None:
                self._add_response(asked.pop(show(frame.get("id")), None), frame)
            elif frame.get("id") is not None:
                self._add("jsonrpc/request", frame)
                self._add(f"server-params/{method}", params)
            else:
                self._add_notification(method, params, frame)
                if is_a_users and member(params, "event", "type") in _CONVERSATION:
                    self._words.update(
                        w for text in _said_in(member(params, "event")) for w in _WORD.findall(text)
                    )

    def _add_response(self, method: Json, frame: Frame) -> None:
        result = frame.get("result")
        if method is None:  # a capture shows no request
            method = next((m for name, m in METHOD_OF_MEMBER.items() if member(result, name)), None)
        self._add("jsonrpc/response", frame)
        if method in self._spec.methods and "result" in frame:
            self._add(f"result/{method}", result)

    def _add_notification(self, method: str, params: Json, frame: Frame) -> None:
        event = member(params, "event") if method == "session.event" else None
        event_type = string(member(event, "type"))
        is_declared = event_type in self._spec.events
        if is_declared and self._spec.closed_notification_check(method, event_type)(frame):
            return
        self._add("jsonrpc/notification", frame)
        self._add(f"notification/{method}", params if event_type is None else params | {"event": {}})
        if event_type is not None:
            self._add(f"event/{event_type}", event)

    def _add(self, name: str, value: Json) -> None:
        if name in self._spec.documents and not self._spec.undeclared(name, value):
            return
        if len(self._samples[name]) < MAX_SAMPLES:
            sample = skeleton({} if value is None else value)
            self._samples[name].setdefault(repr(sample), sample)
        if len(self._samples) > MAX_SAMPLES:
            raise UsageError(f"--update-spec: over {MAX_SAMPLES:,} types are new, which is past the limit")

    def write(self, masker: Masker) -> tuple[list[str], set[str]]:
        """Returns the schemas that have changed, and what is still not declared."""
        assert self._spec.folder is not None
        private = (self._words - _names_in(self._spec)) | self._prompts.clients_own
        samples = {name: list(found.values()) for name, found in self._samples.items()}
        changed = update_folder(self._spec.folder, samples, lambda n: n in private or masker.text(n) != n)
        shapes = Shapes(dsh_spec.load(self._spec.folder), Ledger())
        for name, values in samples.items():
            for value in values:
                shapes.note_undeclared(name, value)
        return changed, shapes.undeclared


def _said_in(event: Json) -> Iterator[str]:
    said = ("_text", "_arguments")
    return (text for name, text in named_in_value(event.get("data")) if name.endswith(said))


def _names_in(spec: Spec) -> set[str]:
    """These are public, whoever else has used the word."""
    return {
        name
        for document in spec.documents.values()
        for s in walk(document)
        for name in s.get("properties", ())
    }
