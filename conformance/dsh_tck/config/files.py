"""Reads and writes files that users keep."""

import io
import json
import os
import shutil
from pathlib import Path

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


def replace_text(path: Path, text: str) -> None:
    """At every moment the file is whole: the old one or the new."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
