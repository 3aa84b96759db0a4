"""Shares equal JSON values between requests, each of which repeats the tools and the whole history."""

import hashlib
import marshal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_ENTRY_BYTES = 800  # the key, the entry and a typical result of `read`
_MARSHAL_WITHOUT_REFERENCES = 2  # later versions depend on reference counts, so equal values may differ


class Pool:
    def __init__(self) -> None:
        self.size = 0
        self._entries: dict[tuple[object, bytes], tuple[Any, Any]] = {}

    def share(self, value: Any, read: Callable[[Any], T]) -> tuple[Any, T]:
        """The first value seen that equals this one, and what `read` made of it."""
        key = read, hashlib.sha256(marshal.dumps(value, _MARSHAL_WITHOUT_REFERENCES)).digest()
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = value, read(value)
            self.size += _ENTRY_BYTES + footprint(value)
        return entry


def footprint(value: object) -> int:
    """The bytes that a JSON value takes in memory."""
    total, pending = 0, [value]
    while pending:
        item = pending.pop()
        total += sys.getsizeof(item)
        if isinstance(item, dict):
            pending += item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return total
