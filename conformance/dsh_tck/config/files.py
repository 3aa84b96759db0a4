"""Writes files that users keep."""

import os
import shutil
from pathlib import Path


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
