"""Reads the TOML files that people write."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from dsh_tck.config.document import Document, Where
from dsh_tck.config.files import read_text
from dsh_tck.core.errors import UsageError


@dataclass(frozen=True)
class TomlDocument(Document):
    root: Where = ()
    """The table of the file that `data` is."""

    object_word = "a table"
    may_hold_secrets = True

    def place(self, where: Where) -> str:
        """tomllib gives no lines, so the place is the table that holds the last key."""
        last_key = max((n for n, step in enumerate(where) if isinstance(step, str)), default=0)
        table = (*self.root, *where[:last_key])
        if not table:
            return self.name
        header = ".".join(step for step in table if isinstance(step, str))
        if isinstance(table[-1], int):
            return f"{self.name}: [[{header}]] number {table[-1] + 1}"
        return f"{self.name}: [{header}]"


def read_toml(path: Path) -> TomlDocument:
    try:
        return TomlDocument(str(path), tomllib.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
