"""Reads and writes files that users keep."""

import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from dsh_tck.core.errors import UsageError


def read_text(path: Path) -> str:
    """Windows editors add a BOM, and PowerShell's `>` writes UTF-16."""
    try:
        content = path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """At every moment the file is whole: the old one or the new."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def open_output(path: Path, start: bytes) -> AbstractContextManager[IO[bytes]]:
    """Replaces only an empty file, or an earlier output of this kind, which begins with `start`."""
    if path.exists():
        if not path.is_file():
            raise UsageError(f"{path} is not a regular file")
        with path.open("rb") as file:
            if file.read(len(start)) not in (b"", start):
                raise UsageError(f"{path} holds something else; name another file, or remove it")
    return replacing(path)
