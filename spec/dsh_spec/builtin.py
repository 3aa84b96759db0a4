"""The revisions that ship in the package. Each is a layer of changes on the one that it extends."""

import functools
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from dsh_spec.files import SpecError, check_keys, read_table, schema_files
from dsh_spec.keywords import OPTIONAL, Schema
from dsh_spec.requirements import Requirement, read_catalogue
from dsh_spec.spec import Spec

DATA = Path(__file__).with_name("data")


class Layers(NamedTuple):
    """A revision with everything that it inherits."""

    releases: tuple[str, ...]
    documents: dict[str, Schema]


@functools.cache
def revisions() -> tuple[str, ...]:
    """The names of the built-in revisions, oldest first."""
    names = (path.parent.name for path in DATA.glob("revisions/*/revision.toml"))
    return tuple(sorted(names, key=lambda name: [int(part) for part in name.split(".")]))


@functools.cache
def catalogue() -> Mapping[str, Requirement]:
    """The requirements of all revisions, by id."""
    return MappingProxyType(read_catalogue(DATA / "requirements", revisions()))


@functools.cache
def load_revision(name: str) -> Spec:
    layers = read_layers(DATA / "revisions" / name)
    requirements = {key: entry for key, entry in catalogue().items() if name in entry.revisions}
    return Spec(name, layers.releases, traits(name), requirements, layers.documents)


@functools.cache
def traits(name: str) -> Mapping[str, str]:
    """What tells a revision from the others, without the cost of loading its schemas."""
    table = read_table(DATA / "revisions" / name / "revision.toml")
    return MappingProxyType(
        {**(traits(table["extends"]) if "extends" in table else {}), **table.get("traits", {})}
    )


def read_layers(folder: Path) -> Layers:
    path = folder / "revision.toml"
    table = read_table(path)
    optional = {"extends": str, "removes": list, "traits": dict, "optional-events": dict}
    check_keys(str(path), table, {"releases": list}, optional)
    base = read_layers(folder.with_name(table["extends"])) if "extends" in table else Layers((), {})
    documents = base.documents
    for name in table.get("removes", []):
        if documents.pop(name, None) is None:
            raise SpecError(f"{path}: removes {name}, which it does not inherit")
    for event_type, members in table.get("optional-events", {}).items():
        documents[f"event/{event_type}"] = _optional_event(event_type, members)
    for name, file in schema_files(folder):
        target = name.removesuffix(".patch")
        if target == name:
            documents[name] = read_table(file)
        elif target in documents:
            documents[target] = _merge_patch(documents[target], read_table(file))
        else:
            raise SpecError(f"{file}: patches {target}, which the revision does not inherit")
    return Layers(tuple(table["releases"]), documents)


def _optional_event(event_type: str, members: list[str]) -> Schema:
    """It gives names alone, since any server is free to send an event of this type in a shape of its own."""
    example = {"type": event_type, "seq": 7, "time": 1767225600000, "data": {}}
    return {
        "description": "Official runtimes send it. A server need not, and its members are free.",
        OPTIONAL: True,
        "properties": {"type": {"const": event_type}, "data": {"properties": {name: {} for name in members}}},
        "examples": [example],
        "invalidExamples": [example | {"type": "another/event"}],
    }


def _merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386: objects merge, null removes, anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {key: _merge_patch(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if patch.get(key, True) is not None}
