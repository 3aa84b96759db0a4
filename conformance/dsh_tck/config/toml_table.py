"""Reads a hand-written TOML table, with errors that name the file, the key and the fix."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from dsh_tck.core.errors import UsageError

Value = TypeVar("Value")
_NAME_OF_TYPE = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def suggestion(name: str, known: Collection[str]) -> str:
    alike = difflib.get_close_matches(name.lower(), known, 1)
    return f"did you mean {alike[0]}?" if alike else f"known are {', '.join(known)}"


@dataclass(frozen=True)
class Table:
    values: Mapping[str, Any]
    where: str
    """What goes before a key in an error."""

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise UsageError(f"{self.where}{key} {problem}")

    def allow(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                self.refuse(key, f"is not a known key; {suggestion(key, known)}")

    def get(self, key: str, kind: type[Value]) -> Value | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind and (type(value), kind) != (int, float):
            self.refuse(key, f"must be {_NAME_OF_TYPE[kind]}")
        return value

    def require(self, key: str, kind: type[Value]) -> Value:
        value = self.get(key, kind)
        if value is None:
            self.refuse(key, "is missing")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.get(key, list) or []
        if not all(isinstance(item, str) for item in items):
            self.refuse(key, "must be a list of texts in quotes")
        return tuple(items)

    def table(self, key: str) -> "Table":
        return Table(self.get(key, dict) or {}, f"{self.where}{key}.")

    def tables(self, key: str) -> list["Table"]:
        items = self.values.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.refuse(key, f"must be written as [[{key}]] tables")
        return [Table(item, f"{self.where}[[{key}]] number {n}: ") for n, item in enumerate(items, 1)]

    def check_choice(self, key: str, value: str | None, known: Collection[str]) -> None:
        if value is not None and value not in known:
            self.refuse(key, f"cannot be {value!r}; {suggestion(value, known)}")

    def check_version(self, version: int) -> None:
        found = self.get("version", int)
        if found not in (None, version):
            self.refuse("version", f"is {found}, but this dsh-tck reads version {version}; upgrade it")


def read_table(path: Path) -> Table:
    try:
        return Table(tomllib.loads(path.read_text(encoding="utf-8-sig")), f"{path}: ")
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
