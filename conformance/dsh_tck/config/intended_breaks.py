"""The hand-written file of breaking changes that a maintainer means to make."""

import json
from collections.abc import Iterable
from pathlib import Path

from dsh_tck.config.toml_file import read_toml
from dsh_tck.config.validation import load_schema, validate

VERSION = 1


def read_intended_breaks(path: Path) -> dict[str, str]:
    """The reason for each, by the id of its change."""
    document = read_toml(path)
    validate(document, load_schema("intended-breaks"))
    reasons: dict[str, str] = document.data.get("breaks", {})
    return reasons


def template(change_ids: Iterable[str], *, whole_file: bool) -> list[str]:
    """Lines to paste. They are refused until their reasons are filled in."""
    head = [f"version = {VERSION}", "[breaks]"] if whole_file else []
    return head + [f'{json.dumps(change_id, ensure_ascii=False)} = ""' for change_id in change_ids]
