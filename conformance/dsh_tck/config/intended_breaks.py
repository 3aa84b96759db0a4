"""The hand-written file of breaking changes that a maintainer means to make."""

import json
from collections.abc import Iterable
from pathlib import Path

from dsh_spec.files import check_keys, read_table
from dsh_tck.core.errors import UsageError

VERSION = 1


def read_intended_breaks(path: Path) -> dict[str, str]:
    """The reason for each, by the id of its change."""
    table = read_table(path, "toml")
    if table.get("version") != VERSION:
        found = f"version is {table['version']!r}" if "version" in table else "there is no version"
        raise UsageError(f"{path}: {found}; this kit reads a file that starts with: version = {VERSION}")
    check_keys(str(path), table, {"version": int}, {"breaks": dict})
    reasons: dict[str, str] = table.get("breaks", {})
    for change_id, reason in reasons.items():
        if not isinstance(reason, str) or not reason.strip():
            raise UsageError(
                f'{path}: {change_id} needs a reason, as in: "{change_id}" = "why it is worth it"'
            )
    return reasons


def template(change_ids: Iterable[str], *, whole_file: bool) -> list[str]:
    """Lines to paste. They are refused until their reasons are filled in."""
    head = [f"version = {VERSION}", "[breaks]"] if whole_file else []
    return head + [f'{json.dumps(change_id, ensure_ascii=False)} = ""' for change_id in change_ids]
