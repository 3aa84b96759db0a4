"""Keeps on disk what a long file would otherwise pile up in memory."""

import sqlite3
from collections.abc import Iterable

CACHE_KIB = 500


def _key(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class DiskStore:
    """Bytes by key, in a temporary file that has no name. It costs nothing while it is empty."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None

    def put(self, items: Iterable[tuple[str, bytes]]) -> None:
        if self._database is None:
            self._database = sqlite3.connect("")
            self._database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            self._database.execute("CREATE TABLE store (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID")
        rows = sorted((_key(key), value) for key, value in items)
        self._database.executemany("REPLACE INTO store VALUES (?, ?)", rows)

    def get(self, key: str) -> bytes | None:
        if self._database is None:
            return None
        row = self._database.execute("SELECT value FROM store WHERE key = ?", (_key(key),)).fetchone()
        return None if row is None else bytes(row[0])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()


class StoredIds(set[str]):
    """A set for `add` and `in`, which remembers what `move_to_disk` has moved out of memory."""

    def __init__(self) -> None:
        self.store = DiskStore()

    def __contains__(self, item: object) -> bool:
        return super().__contains__(item) or self.store.get(str(item)) is not None

    def move_to_disk(self) -> None:
        self.store.put((item, b"") for item in self)
        self.clear()
