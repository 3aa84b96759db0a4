"""Writes a spec as a folder of plain JSON, and reads one back after a maintainer has edited it.

Every exported schema is self-contained, so a shared definition exists in its own file and as a copy in
each schema that uses it. A copy is stamped with a checksum. On reading, an untouched copy gives way to
the file that it came from, so an edit there holds everywhere; an edited copy holds where it stands.
"""

import dataclasses
import json
import re
import zlib
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from dsh_spec.builtin import revisions
from dsh_spec.files import SpecError, check_keys, read_table, schema_files
from dsh_spec.keywords import Schema
from dsh_spec.layout import check_is_no_copy, check_names, check_nothing_is_passed_over
from dsh_spec.linking import with_dispatchers
from dsh_spec.requirements import Requirement, by_id, place
from dsh_spec.schema_rules import check_document, check_linked
from dsh_spec.spec import Spec
from dsh_spec.writing import replacing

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
    }
    checksums = {relative: _checksum(content) for relative, content in {**files, MANIFEST: manifest}.items()}
    try:
        with replacing() as replacement:
            for relative in _replaceable(folder, spec, checksums):
                if relative not in checksums:
                    replacement.remove(folder / relative)
            if spec.folder == folder.resolve():  # What was made by hand has to stay recognizable as that.
                checksums = _read_manifest(folder).get("checksums", {})
            # The manifest comes last: until then, each file fits the old checksums or the new.
            for relative, content in {**files, MANIFEST: manifest | {"checksums": checksums}}.items():
                replacement.write(folder / relative, json.dumps(content, indent=2) + "\n")
    except OSError as error:
        raise SpecError(f"cannot export to {error.filename or folder}: {error.strerror}") from error


def write_changes(spec: Spec) -> list[str]:
    """Writes to the spec's own folder the schemas that differ from it, and returns their names.

    Copies of them in other files follow. A file that has nothing new is not touched.
    """
    assert spec.folder is not None
    before, changed = load_folder(spec.folder), []
    with replacing() as replacement:
        for name, document in spec.documents.items():
            path, fresh = spec.folder / SCHEMAS / f"{name}.json", _stamped(spec, name).get("$defs", {})
            is_changed = document != before.documents.get(name)
            has_copies = (
                path.exists() and read_table(path).get("$defs", {}) != before.documents[name]["$defs"]
            )
            if is_changed or (has_copies and fresh != _stamped(before, name).get("$defs", {})):
                content = {key: value for key, value in document.items() if key != "$defs"}
                if definitions := fresh | document.get("$defs", {}):
                    content["$defs"] = definitions
                text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
                replacement.write(path, text.encode(errors="backslashreplace").decode())
            if is_changed:
                changed.append(name)
    return sorted(changed)


def _replaceable(folder: Path, spec: Spec, new: Mapping[str, str]) -> list[str]:
    """The files of an earlier export, whole or not. Hand-made ones pass if the spec was read from them."""
    old = {}
    if (folder / MANIFEST).exists():
        manifest = _read_manifest(folder)
        old = manifest.pop("checksums", {})
        if MANIFEST not in old and manifest["revision"] in revisions():  # a manifest need not list itself
            old[MANIFEST] = _checksum(manifest)
    elif folder.exists() and {p.name for p in folder.iterdir() if p.name[0] != "."} - {SCHEMAS, REQUIREMENTS}:
        raise SpecError(f"{folder} is not empty and holds no {MANIFEST}: export to a new folder")
    schemas = (f"{SCHEMAS}/{name}.json" for name, _ in schema_files(folder / SCHEMAS))
    present = [*schemas, *(name for name in (REQUIREMENTS, MANIFEST) if (folder / name).exists())]
    for relative in present if spec.folder != folder.resolve() else ():
        content = read_table(folder / relative)
        content.pop("checksums", None)
        if _checksum(content) not in (old.get(relative), new.get(relative)):
            cause = "was added or edited by hand: remove it, or export to a new folder"
            raise SpecError(f"{folder / relative} {cause}")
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


def _checksum(content: Schema) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def load_folder(folder: Path) -> Spec:
    manifest = _read_manifest(folder)
    paths = dict(schema_files(folder / SCHEMAS))
    check_names(paths, folder / SCHEMAS)
    check_nothing_is_passed_over(paths, folder / SCHEMAS)
    documents = {name: read_table(path) for name, path in paths.items()}
    origins = with_dispatchers(documents)
    for name, document in documents.items():
        check_document(document, paths[name])
        check_is_no_copy(document, name, paths)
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
    if stamp is None or stamp["origin"] not in origins:
        return False
    content = {keyword: value for keyword, value in definition.items() if keyword != "$comment"}
    return stamp["checksum"] == _checksum(content)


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
        names = tuple(map(str, entry.get("revisions", [revision])))
        party = "headless" if entry.get("area") == "headless" else "server"
        fields: dict[str, Any] = {**defaults, "needs": None, "party": party, **entry, "revisions": names}
        yield where, Requirement(**fields)
