"""Printing that outlives its reader."""

import io
import sys
from typing import Any, TextIO


class _Forgiving(io.FileIO):
    """Any other error, such as a full disk, is raised once: not again by the flush on exit."""

    _has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except OSError as error:
            self._has_failed = True
            if not isinstance(error, BrokenPipeError):
                raise
            return len(data)


def _reopened(stream: TextIO) -> TextIO:
    raw = _Forgiving(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True)


def outlive_readers() -> None:
    """After `| head`, a command still has files to write and an exit code to give."""
    sys.stdout, sys.stderr = _reopened(sys.stdout), sys.stderr and _reopened(sys.stderr)
