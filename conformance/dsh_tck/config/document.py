"""The data of a user's file, and how an error points into it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Json

Where = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


@dataclass(frozen=True)
class Document:
    name: str
    data: Json
    lines: Mapping[Where, int] = field(default_factory=dict)

    object_word: ClassVar[str] = "a mapping"
    may_hold_secrets: ClassVar[bool] = False

    def line(self, where: Where) -> int:
        return next((self.lines[where[:n]] for n in range(len(where), -1, -1) if where[:n] in self.lines), 1)

    def place(self, where: Where) -> str:
        return f"{self.name}:{self.line(where)}"

    def error(self, where: Where, cause: str) -> UsageError:
        return UsageError(f"{self.place(where)}: {cause}")
