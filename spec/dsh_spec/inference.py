"""Declares in a spec folder what samples of traffic hold beyond it.

Invariants: whatever is added is optional; no value of a sample is written, and no name that `is_private`;
nothing that the folder says already is changed.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dsh_spec import declared
from dsh_spec.folder import load_folder, write_changes
from dsh_spec.keywords import DIALECT, Schema, rebuilt
from dsh_spec.linking import OPEN_SETS
from dsh_spec.spec import Spec

_MEMBER_NAME = re.compile(r"(?!(.*\d){4})[a-z_$][\w$-]{0,39}", re.ASCII)
_NAME_OF_A_MAP = re.compile(
    r"(by|per)[A-Z_].*|.*(By|Per)[A-Z].*|.*([^su]s|[Mm]ap|[Ii]ndex|[Ee]nv|[Ii]nput|[Mm]etadata)"
)
"""Such as `byUser`, `labels` and `env`, whose keys are data."""
_TYPE_NAME = re.compile(r"(?!.*\.patch$)(?=.{1,100}$)[A-Za-z$_][\w$@+.-]*(/[A-Za-z$_][\w$@+.-]*)*", re.ASCII)
_MAX_DEPTH = 6
_MAX_MEMBERS = 40
"""An object with more is taken for a map."""
_WITHHELD = ""
_NAMES_ITS_TYPE = ("event", *OPEN_SETS)

Samples = Mapping[str, list[Any]]
"""By the name of the schema that each is, or would be, held to."""


def update_folder(folder: Path, samples: Samples, is_private: Callable[[str], bool]) -> list[str]:
    """Returns the names of the schemas that are new or have gained a member."""
    spec = load_folder(folder)
    inference = _Inference(spec, is_private)
    taken = {name.casefold() for name in spec.schema_names}
    for name, values in sorted(inference.new_types(samples).items()):
        kind = name.partition("/")[2]
        if _TYPE_NAME.fullmatch(kind) and not is_private(kind) and name.casefold() not in taken:
            taken.add(name.casefold())  # on macOS, two such files would be one
            inference.documents[name] = inference.document(name, values)
    inference.add_members(samples)
    return write_changes(spec.with_documents(inference.documents))


class _Inference:
    def __init__(self, spec: Spec, is_private: Callable[[str], bool]) -> None:
        self._spec, self._is_private = spec, is_private
        self.documents = dict(spec.documents)

    def _findings(self, samples: Samples) -> Iterator[declared.Undeclared]:
        for name, values in samples.items():
            for value in values:
                yield from self._spec.undeclared_parts(name, value)

    def new_types(self, samples: Samples) -> dict[str, list[Any]]:
        found = defaultdict(list, {name: samples[name] for name in samples.keys() - self.documents.keys()})
        for part in self._findings(samples):
            if part.open_set in OPEN_SETS:
                found[f"{part.open_set}/{part.name}"].append(part.value)
        return found

    def document(self, name: str, values: list[Any]) -> Schema:
        family, _, kind = name.partition("/")
        schema = self._schema(values)
        if family in _NAMES_ITS_TYPE:
            inherited = set(self._spec.envelope_members) - {"data"} if family == "event" else ()
            own = {key: value for key, value in schema["properties"].items() if key not in inherited}
            schema["properties"] = {"type": None, **own} | {"type": {"const": kind}}
        return {"$schema": DIALECT, "description": "Inferred from traffic.", **schema}

    def add_members(self, samples: Samples) -> None:
        """A table of members is the very one that its document holds, so the document changes with it."""
        tables: dict[int, Schema] = {}
        values: dict[tuple[int, str], list[Any]] = defaultdict(list)
        for part in self._findings(samples):
            if part.table is not None and self._may_be_written(part.name):
                tables[id(part.table)] = part.table
                values[id(part.table), part.name].append(part.value)
        for (table, name), seen in values.items():
            tables[table][name] = self._schema(seen, name)

    def _may_be_written(self, name: str) -> bool:
        return _MEMBER_NAME.fullmatch(name) is not None and not self._is_private(name)

    def _schema(self, values: Iterable[Any], name: str = "") -> Schema:
        from genson import SchemaBuilder

        builder = SchemaBuilder(schema_uri=None)
        for value in values:
            builder.add_object(self._without_private_names(value, name, 0))
        schema: Schema = rebuilt(builder.to_schema(), _loosened)
        return schema

    def _without_private_names(self, value: Any, own_name: str, depth: int) -> Any:
        if isinstance(value, list):
            return [self._without_private_names(item, "", depth + 1) for item in value if depth < _MAX_DEPTH]
        if not isinstance(value, dict):
            return value
        if depth >= _MAX_DEPTH or _NAME_OF_A_MAP.fullmatch(own_name):
            return {}
        names = list(filter(self._may_be_written, value))
        kept = {name: self._without_private_names(value[name], name, depth + 1) for name in names}
        return kept if len(kept) == len(value) else kept | {_WITHHELD: None}


def _loosened(schema: Schema) -> Schema:
    """Samples cannot show what is required, or that a value is always null."""
    schema.pop("required", None)
    if schema.get("type") == "null":
        return {}
    members = schema.get("properties", {})
    if len(members) > _MAX_MEMBERS:
        schema["properties"] = {name: members[name] for name in ("type",) if name in members}
    if members.pop(_WITHHELD, None) is not None or len(members) > _MAX_MEMBERS:
        schema["additionalProperties"] = True
    return schema


def skeleton(value: Any, depth: int = 0) -> Any:
    """A sample with each text and number replaced by a blank, but for the `type` that picks a schema."""
    if isinstance(value, dict):
        names = value if depth < declared.MAX_DEPTH else ()
        return {
            name: item if name == "type" and isinstance(item, str) else skeleton(item, depth + 1)
            for name, item in ((name, value[name]) for name in names)
        }
    if isinstance(value, list):
        items = (skeleton(item, depth + 1) for item in value if depth < declared.MAX_DEPTH)
        return list({repr(item): item for item in items}.values())
    if isinstance(value, str | bool):
        return type(value)()
    return None if value is None else 0.5
