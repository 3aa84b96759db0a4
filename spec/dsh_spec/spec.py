"""One revision of the protocol, ready to judge frames."""

import copy
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType

from dsh_spec import declared
from dsh_spec.files import SpecError
from dsh_spec.frames import EVENT_METHOD, declaring, frame_schema
from dsh_spec.keywords import OPTIONAL, Schema
from dsh_spec.linking import Linked, family, link, with_dispatchers
from dsh_spec.requirements import Requirement
from dsh_spec.validation import Check, Judge, Violation, fast_check

_ENVELOPE = f"notification/{EVENT_METHOD}"


class Spec:
    """The schemas, traits and requirements of a revision. Validators are built on first use."""

    def __init__(
        self,
        revision: str,
        releases: tuple[str, ...],
        traits: Mapping[str, str],
        requirements: Mapping[str, Requirement],
        documents: Mapping[str, Schema],
        folder: Path | None = None,
    ) -> None:
        self.revision = revision
        self.releases = releases
        self.traits: Mapping[str, str] = MappingProxyType(traits)
        self.requirements: Mapping[str, Requirement] = MappingProxyType(requirements)
        self.folder = folder
        self.schema_names = tuple(sorted(documents))
        self.methods = frozenset(family(documents, "params"))
        self.notifications = frozenset(family(documents, "notification"))
        self.events = frozenset(family(documents, "event"))
        self.optional_events = frozenset(e for e in self.events if documents[f"event/{e}"].get(OPTIONAL))
        """Those that a client cannot count on. The others are the core events."""
        self.server_requests = frozenset(family(documents, "server-params"))
        self.documents = documents
        self._documents = with_dispatchers(documents)
        self._linked: dict[str, Linked] = {}
        self._judges: dict[str, Judge] = {}
        self._closed_checks: dict[str, Check] = {}
        self._frame_check = functools.lru_cache(maxsize=1024)(self._build_frame_check)

    def __repr__(self) -> str:
        return f"<Spec {self.revision}>"

    def with_documents(self, documents: Mapping[str, Schema]) -> "Spec":
        return Spec(self.revision, self.releases, self.traits, self.requirements, documents, self.folder)

    def schema(self, name: str) -> Schema:
        """A self-contained schema, which the caller may change."""
        return copy.deepcopy(self.linked(name).schema)

    def linked(self, name: str) -> Linked:
        """The shared original of `schema(name)`, with the origin of each definition in it."""
        if name not in self._linked:
            if name not in self._documents:
                raise SpecError(f"revision {self.revision} has no schema {name}")
            self._linked[name] = link(name, self._documents)
        return self._linked[name]

    def violations(self, name: str, value: object) -> list[Violation]:
        """Where the value departs from the schema. What the spec has no schema for is free."""
        if name not in self._documents:
            return []
        if name not in self._judges:
            self._judges[name] = Judge(self.linked(name).schema)
        return self._judges[name].violations(value)

    def undeclared(self, name: str, value: object) -> set[str]:
        """Members (`data.content[].lang`) and types (`data.content[].type=video`) that are not declared."""
        return declared.paths_of(self.undeclared_parts(name, value))

    def undeclared_parts(self, name: str, value: object) -> Iterator[declared.Undeclared]:
        """The members of a declared event are left to `event/<type>`, so that none is reported twice."""
        if name not in self._documents:
            return iter(())
        match value:
            case {"event": {"type": str(event_type)}, **params} if name == _ENVELOPE:
                value = {**params, "event": {}} if event_type in self.events else value
        exempt = self.envelope_members if name.startswith("event/") else ()
        return declared.parts(self.linked(name).schema, value, exempt)

    def closed_check(self, name: str) -> Check:
        """A fast check, where True means that neither `violations` nor `undeclared` finds anything."""
        if name not in self._closed_checks:
            schema = self.linked(name).schema if name in self._documents else {}
            self._closed_checks[name] = fast_check(declared.closed(schema))
        return self._closed_checks[name]

    def notification_check(self, method: str, event_type: str | None) -> Check:
        """A fast check of a whole frame. True means valid; after False, ask `violations`."""
        return self._frame_check(method, event_type if event_type in self.events else None, False)

    def closed_notification_check(self, method: str, event_type: str | None) -> Check:
        """Like `notification_check`, but True also means that `undeclared` finds nothing in any part."""
        return self._frame_check(method, event_type if event_type in self.events else None, True)

    @functools.cached_property
    def envelope_members(self) -> list[str]:
        """The members that every event may have, whatever its type."""
        if EVENT_METHOD not in self.notifications:
            return []
        return declared.member_names(self.linked(_ENVELOPE).schema, ("event",))

    def _build_frame_check(self, method: str, core_event: str | None, is_closed: bool) -> Check:
        names = {"envelope": "jsonrpc/notification"}
        if method in self.notifications:
            names["params"] = f"notification/{method}"
            if method == EVENT_METHOD and core_event is not None:
                names["event"] = f"event/{core_event}"
        parts = {part: self.linked(name).schema for part, name in names.items()}
        if is_closed:
            if "event" in parts:
                parts["params"] = declaring(
                    parts["params"], declared.member_names(parts["event"]), ("event",)
                )
                parts["event"] = declaring(parts["event"], self.envelope_members)
            parts = {part: declared.closed(schema) for part, schema in parts.items()}
        return fast_check(frame_schema(method, parts, self.events))
