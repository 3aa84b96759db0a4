"""Writes an output to a path that the user named.

Invariant: it replaces only an empty file or an earlier output of its kind, in one step. A device or a pipe is
just written.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from dsh_spec.writing import replacing
from dsh_tck.core.errors import UsageError
from dsh_tck.core.streams import descriptor_of, is_stream

_HEAD_BYTES = 4096


class Kind(NamedTuple):
    name: str
    start: str
    """A pattern for the start of such a file, as any release has written it."""


JSON_REPORT = Kind("a JSON report", r'\{\s*"format":\s*"dsh-tck-report"')
JUNIT_REPORT = Kind("a JUnit report", r'<\?xml[^>]*>\s*<testsuites[^>]* name="dsh-tck"')
MARKDOWN_REPORT = Kind("a Markdown summary", r"## [✅❌] (?:[A-Z ]+ (?:to|on) revision|GATE [A-Z]+ against) ")
HTML_REPORT = Kind("an HTML report", r"<!DOCTYPE html>.*<title>[^<]* · dsh-tck</title>")
CONVERSATION_PAGE = HTML_REPORT._replace(name="an HTML page")
IMPORTED_SCENARIO = Kind("an imported scenario", r"# Imported by dsh-tck\.")
TRANSCRIPT = Kind("a transcript", r"dsh-tck transcript ")


def check_output(path: Path, kind: Kind) -> None:
    if path.is_file() and not is_stream(path):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
        if head and not re.match(kind.start, head.lstrip(), re.DOTALL):
            raise UsageError(
                f"{path} holds something other than {kind.name} of dsh-tck; name another file, or remove it"
            )


@contextmanager
def open_output(path: Path, kind: Kind) -> Iterator[IO[bytes]]:
    if is_stream(path):
        descriptor = descriptor_of(path)
        with path.open("wb") if descriptor is None else open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    check_output(path, kind)
    with replacing() as replacement:
        with replacement.open(path) as file:
            yield file
        check_output(path, kind)  # writing may have taken a whole run
