"""Where the files of a spec folder belong. An edit that the kit passed over would leave a gate green."""

import re
from collections.abc import Mapping
from pathlib import Path

from dsh_spec.files import SpecError
from dsh_spec.keywords import Schema
from dsh_spec.linking import OPEN_SETS

_FAMILIES = (
    *("jsonrpc", "params", "result", "server-params", "client-result"),
    *("notification", "event", "common", *OPEN_SETS),
)
_ENVELOPES = ("jsonrpc/request", "jsonrpc/notification", "jsonrpc/response")
_NAME = re.compile(rf"({'|'.join(_FAMILIES)})/[\w$@+./-]+", re.ASCII)
_DATA_SUFFIXES = (".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml", ".patch")


def check_names(paths: Mapping[str, Path], root: Path) -> None:
    for name, path in paths.items():
        if not _NAME.fullmatch(name):
            raise SpecError(
                f"{path}: a schema has a plain ASCII name with no spaces, in one of {', '.join(_FAMILIES)}"
            )
    for name in _ENVELOPES:
        if name not in paths:
            raise SpecError(f"{root / name}.json is missing")


def check_nothing_is_passed_over(paths: Mapping[str, Path], root: Path) -> None:
    for name, path in paths.items():
        if name.endswith(".patch") and (patched := paths.get(name.removesuffix(".patch"))):
            raise SpecError(f"{path}: a spec folder takes no patches; make the change in {patched.name}")
    for path in _data_files(root, "**/[!.]*"):
        if path.suffix != ".json":
            raise SpecError(f"{path} would not be read: a schema's name ends in .json")
    for path in _data_files(root.parent, "*.patch.json"):
        raise SpecError(f"{path}: a spec folder takes no patches; make the change in the file itself")
    for name in (*_FAMILIES, "requirements"):
        for path in _data_files(root.parent, f"{name}/**/[!.]*"):
            place = root / name if name in _FAMILIES else "requirements.json"
            raise SpecError(f"{path} would not be read: what it holds belongs in {place}")


def _data_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(p for p in folder.glob(pattern) if p.suffix.lower() in _DATA_SUFFIXES and p.is_file())


def check_is_no_copy(document: Schema, name: str, paths: Mapping[str, Path]) -> None:
    """The path says which type a schema is for, so an edited copy would pass for a new type."""
    family, _, own_type = name.partition("/")
    member = document.get("properties", {}).get("type")
    demanded = member.get("const", own_type) if isinstance(member, dict) else own_type
    if family != "common" and demanded != own_type and (original := paths.get(f"{family}/{demanded}")):
        raise SpecError(
            f"{paths[name]} would be the schema of a new type {own_type}, but demands the type {demanded};"
            f" change that, or make the change in {original.name}"
        )
