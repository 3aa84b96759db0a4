"""The Files API of both providers. Servers upload images there, and name them by id in a conversation.

Only what describes a file is kept, never its content.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from dsh_fake_llm.request import Api, InvalidRequest

MAX_FILES = 10_000
_MAX_PARTS = 32
_MAX_HEAD_BYTES = 4096
_MAX_FIELD_BYTES = 64


@dataclass(frozen=True)
class File:
    id: str
    name: str
    media_type: str
    size: int
    purpose: str
    created: int
    lifetime: int | None

    def described(self, api: Api) -> dict[str, Any]:
        moments = {"created_at": self.created}
        if self.lifetime is not None:
            moments["expires_at"] = self.created + self.lifetime
        common = {"id": self.id, "filename": self.name}
        if api == "chat":
            facts = {"object": "file", "bytes": self.size, "purpose": self.purpose, "status": "processed"}
            return common | facts | moments
        facts = {"type": "file", "size_bytes": self.size, "mime_type": self.media_type}
        return common | facts | {name: _as_date(moment) for name, moment in moments.items()}


class Files:
    def __init__(self) -> None:
        self.by_id: dict[str, File] = {}
        self._numbers = count(1)

    def upload(self, content_type: str, body: bytes | bytearray) -> File:
        if len(self.by_id) >= MAX_FILES:
            raise InvalidRequest(f"too many files: the fake keeps {MAX_FILES:,}; delete some")
        parts = {_parameter(head, "name"): (head, content) for head, content in _parts(content_type, body)}
        head, content = parts.pop("file", ("", memoryview(b"")))
        if not (name := _parameter(head, "filename")):
            raise InvalidRequest("the form has no part `file` with a file name")
        fields = {key: str(value[:_MAX_FIELD_BYTES], errors="replace") for key, (_, value) in parts.items()}
        seconds = fields.get("expires_after[seconds]") or fields.get("expires_in_seconds")
        if seconds and not (seconds.isdecimal() and len(seconds) < 10):
            raise InvalidRequest(f"a file's lifetime must be a number of seconds, not {seconds!r}")
        media_type = re.search(r"(?im)^content-type: *([^\s;]+)", head)
        file = File(
            id=f"file-fake-{next(self._numbers)}",
            name=name,
            media_type=media_type[1] if media_type else "application/octet-stream",
            size=len(content),
            purpose=fields.get("purpose", "user_data"),
            created=int(time.time()),
            lifetime=int(seconds) if seconds else None,
        )
        self.by_id[file.id] = file
        return file


def _parts(content_type: str, body: bytes | bytearray) -> Iterator[tuple[str, memoryview]]:
    """Each head and content. The email package would copy a file line by line, and raises on odd heads."""
    boundary = _parameter(content_type, "boundary")
    if not content_type.lower().startswith("multipart/form-data") or not boundary:
        raise InvalidRequest("a file must be sent as multipart/form-data")
    delimiter = f"\r\n--{boundary}".encode("latin-1")
    start = body.find(delimiter[2:]) + len(delimiter) - 2
    for _ in range(_MAX_PARTS):
        if body.startswith(b"--", start):
            return
        end = body.find(delimiter, start)
        gap = body.find(b"\r\n\r\n", start, min(end, start + _MAX_HEAD_BYTES))
        if end < 0 or gap < 0:
            break
        yield body[start:gap].decode(errors="replace"), memoryview(body)[gap + 4 : end]
        start = end + len(delimiter)
    raise InvalidRequest(f"the form is malformed, or has {_MAX_PARTS} parts or more")


def _parameter(header: str, name: str) -> str:
    found = re.search(rf'(?i); *{name}=(?:"([^"]*)"|([^\s;]+))', header)
    return "".join(found.groups("")) if found else ""


def _as_date(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
