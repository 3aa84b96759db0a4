"""Writes a spec as a folder of plain JSON, and reads one back after a maintainer has edited it.

Every exported schema is self-contained, so a shared definition exists in its own file and as a copy in
each schema that uses it. A copy is stamped with a checksum. On reading, an untouched copy gives way to
the file that it came from, so an edit there holds everywhere; an edited copy holds where it stands.
"""

import dataclasses
import json
import re
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from dsh_spec.files import SpecError, check_keys, read_table, schema_files
from dsh_spec.keywords import Schema
from dsh_spec.linking import with_dispatchers
from dsh_spec.requirements import Requirement, by_id, place
from dsh_spec.schema_rules import check_document, check_linked, check_names
from dsh_spec.spec import Spec

FORMAT = 1
MANIFEST = "manifest.json"
REQUIREMENTS = "requirements.json"
SCHEMAS = "schemas"

_STAMP = re.compile(r"Copy of (?P<origin>\S+) \((?P<checksum>[0-9a-f]{8})\)")


def export(spec: Spec, folder: Path) -> None:
    """Writes the spec into a new or empty folder, or over an earlier export. No hand-made work is lost."""
    files = {f"{SCHEMAS}/{name}.json": _stamped(spec, name) for name in spec.schema_names}
    files[REQUIREMENTS] = {"requirements": [_exported(entry) for entry in spec.requirements.values()]}
    manifest = {
        "format": FORMAT,
        "revision": spec.revision,
        "releases": spec.releases,
        "traits": dict(spec.traits),
        "checksums": {relative: _checksum(content) for relative, content in files.items()},
    }
    try:
        for stale in _replaceable(folder, spec):
            stale.unlink()
        for relative, content in {MANIFEST: manifest, **files}.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise SpecError(f"cannot export to {error.filename or folder}: {error.strerror}") from error


def _replaceable(folder: Path, spec: Spec) -> list[Path]:
    """The files of an earlier export. Hand-made ones pass only if the spec was read from them."""
    if not (folder / MANIFEST).exists():
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise SpecError(f"{folder} is not empty and holds no {MANIFEST}: export to a new folder")
        return []
    checksums = _read_manifest(folder).get("checksums", {})
    present = [*(path for _, path in schema_files(folder / SCHEMAS)), *folder.glob(REQUIREMENTS)]
    if spec.folder != folder.resolve():
        for path in present:
            if checksums.get(path.relative_to(folder).as_posix()) != _checksum(read_table(path)):
                raise SpecError(f"{path} was added or edited by hand: remove it, or export to a new folder")
    return present


def _exported(requirement: Requirement) -> dict[str, Any]:
    return {key: value for key, value in dataclasses.asdict(requirement).items() if value is not None}


def _stamped(spec: Spec, name: str) -> Schema:
    schema = spec.schema(name)
    for key, origin in spec.linked(name).origins.items():
        if isinstance(definition := schema["$defs"][key], dict):
            definition.pop("$comment", None)
            stamp = f"Copy of {origin} ({_checksum(definition)}). An edit here holds for this file only."
            schema["$defs"][key] = {"$comment": stamp, **definition}
    return schema


def _checksum(definition: Schema) -> str:
    content = {keyword: value for keyword, value in definition.items() if keyword != "$comment"}
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def load_folder(folder: Path) -> Spec:
    manifest = _read_manifest(folder)
    paths = dict(schema_files(folder / SCHEMAS))
    check_names(paths, folder / SCHEMAS)
    documents = {name: read_table(path) for name, path in paths.items()}
    origins = with_dispatchers(documents)
    for name, document in documents.items():
        check_document(document, paths[name])
        definitions = document.pop("$defs", {}).items()
        document["$defs"] = {key: value for key, value in definitions if not _is_untouched(value, origins)}
    requirements = by_id(_read_requirements(folder / REQUIREMENTS, manifest["revision"]))
    releases = tuple(manifest["releases"])
    spec = Spec(manifest["revision"], releases, manifest["traits"], requirements, documents, folder.resolve())
    try:
        linked = {name: spec.linked(name) for name in paths}
    except SpecError as error:
        raise SpecError(f"{folder / SCHEMAS}: {error}") from error
    # Smallest first, so that a fault is laid at the file that has it and not at one that uses it.
    for name in sorted(linked, key=lambda name: len(linked[name].origins)):
        check_linked(linked[name].schema, paths[name])
    return spec


def _is_untouched(definition: Any, origins: Container[str]) -> bool:
    """Whether this is a copy, as exported, of something that still exists."""
    stamp = _STAMP.match(definition.get("$comment", "")) if isinstance(definition, dict) else None
    return stamp is not None and stamp["origin"] in origins and stamp["checksum"] == _checksum(definition)


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.exists():
        raise SpecError(f"{folder} is not a spec folder: it has no {MANIFEST}")
    manifest = read_table(path)
    if manifest.get("format") != FORMAT:
        raise SpecError(f"{path}: 'format' is {manifest.get('format')!r}, and this version reads {FORMAT}")
    required = {"format": int, "revision": str, "releases": list, "traits": dict}
    check_keys(str(path), manifest, required, {"checksums": dict})
    if not all(isinstance(text, str) for text in [*manifest["releases"], *manifest["traits"].values()]):
        raise SpecError(f"{path}: each release and each trait must be a string")
    return manifest


def _read_requirements(path: Path, revision: str) -> Iterator[tuple[str, Requirement]]:
    table = read_table(path)
    check_keys(str(path), table, {"requirements": list}, {})
    required = dict.fromkeys(("id", "level", "statement"), str)
    defaults = {
        "impact": "other",
        "area": "other",
        "area_title": "Other",
        "why": "",
        "right": "",
        "wrong": "",
    }
    for number, entry in enumerate(table["requirements"], 1):
        where = place(path, number, entry)
        check_keys(
            where, entry, required, dict.fromkeys((*defaults, "needs", "party"), str) | {"revisions": list}
        )
        revisions = tuple(map(str, entry.get("revisions", [revision])))
        party = "headless" if entry.get("area") == "headless" else "server"
        fields: dict[str, Any] = {**defaults, "needs": None, "party": party, **entry, "revisions": revisions}
        yield where, Requirement(**fields)
