"""Reads the files that users keep."""

import io
import json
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
