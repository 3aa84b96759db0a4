"""A file to check, read in blocks of whole lines, as often as needed, in constant memory."""

import codecs
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from dsh_tck.core import transcript_file, wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.lines import Channel, Line
from dsh_tck.core.wire import MAX_LINE_BYTES
from dsh_tck.recording import layout, session_log

BLOCK_BYTES = 2**18
MAX_UNPACKED_BYTES = 2**31
UNKNOWN_FORMAT = "is in an unknown format: it is no recording or session log, and holds no frame of a server"
_HEAD_BYTES, _PREFIX_BYTES = 1024, 32
_WHOLE_WITHOUT_ITS_END = re.compile(rb"= [\d.]+ -?\d+|! [\d.]+ (SIG(KILL|TERM|INT)|std(in|out) closed)")
"""A last line whose line feed an editor has dropped. Any other may have been torn."""
CHANNEL_OF_MARK: dict[bytes, Channel] = {
    layout.FROM_SERVER: "stdout",
    layout.FROM_CLIENT: "stdin",
    layout.FROM_SERVER + layout.UNENDED: "stdout-rest",
    layout.FROM_CLIENT + layout.UNENDED: "stdin",  # a server may take it for a line when stdin ends
    layout.ACTION: "action",
    layout.EXIT: "exit",
}


def _too_long(name: str, number: int) -> UsageError:
    return UsageError(f"{name}:{number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


def damaged_log(name: str, number: int) -> UsageError:
    return UsageError(f"{name}:{number}: the session log is damaged: the line is not JSON")


def _blocks(name: str, file: IO[bytes]) -> Iterator[bytes]:
    """Each ends with a line feed, except perhaps the last."""
    lines = 0
    while block := file.read(BLOCK_BYTES):
        lines += block.count(b"\n")
        if not block.endswith(b"\n"):
            room = MAX_LINE_BYTES + _PREFIX_BYTES - (len(block) - block.rfind(b"\n"))
            rest = file.readline(room + 1)
            if len(rest) > room:
                raise _too_long(name, lines + 1)
            block += rest
            lines += 1
        yield block


class Source:
    """A recording, a transcript, a session log, or else a capture of stdout. Lines count from 1."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name, self._file = name, file
        self.is_torn = False
        """Known once `numbered_lines` has come to the end."""
        file.seek(0)
        head = file.read(_HEAD_BYTES)
        self._start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        start = head[self._start :].lstrip().partition(b"\n")[0][:100]
        self.is_recording = start.startswith(layout.MAGIC)
        self.is_transcript = start.startswith(transcript_file.MAGIC)
        file.seek(head.index(start))
        self.log = session_log.header_in(file.readline(session_log.MAX_HEADER_BYTES), name)
        self.header_line = head[: head.index(start)].count(b"\n") + 1 if self.is_recording or self.log else 0
        # In a recording, the header tells whether a carriage return is the server's or an editor's.
        self._has_crlf = not self.is_recording or start.endswith(b"\r")
        if self.is_recording:
            self._check_header(start.rstrip())
        elif b"\0" in start:
            raise UsageError(
                f"{name} is not UTF-8 text; if it is UTF-16, or compressed but not by zstd, convert it"
            )

    def _check_header(self, header: bytes) -> None:
        if header != layout.HEADER:
            version = header.removeprefix(layout.MAGIC).decode(errors="replace")
            raise UsageError(
                f"{self.name} is a recording of version {version}, and this kit reads {layout.VERSION}"
            )

    def too_long(self, number: int) -> UsageError:
        return _too_long(self.name, number)

    def blocks(self) -> Iterator[bytes]:
        """One reading at a time. Those of a log hold frames."""
        self._file.seek(self._start)
        blocks, log = _blocks(self.name, self._file), self.log
        return (session_log.as_frames(block, log.session) for block in blocks) if log else blocks

    def lines(self) -> Iterator[bytes]:
        """Of a transcript, where one line may hold a whole model request."""
        self._file.seek(self._start)
        return iter(self._file)

    def batches(self) -> Iterator[tuple[int, list[bytes], bytes]]:
        """The number of a line, the whole lines from there on, and what follows the last line feed."""
        number = 1
        for block in self.blocks():
            if self._has_crlf and b"\r" in block:
                block = block.replace(b"\r\n", b"\n")
            *lines, unended = block.split(b"\n")
            if self.is_recording and _WHOLE_WITHOUT_ITS_END.fullmatch(unended):
                lines, unended = [*lines, unended], b""
            if number <= self.header_line:
                number, lines = self.header_line + 1, lines[self.header_line :]
            yield number, lines, unended
            number += len(lines)

    def numbered_lines(self) -> Iterator[tuple[int, bytes]]:
        """Less the blank ones, and a last one that is torn."""
        for first, lines, unended in self.batches():
            if unended and not self.is_recording and wire.parse_or_none(unended) is not None:
                lines.append(unended)
            elif unended.strip():
                self.is_torn = True
            yield from ((at, line) for at, line in enumerate(lines, first) if line and not line.isspace())

    def entry(self, number: int, line: bytes) -> tuple[float, Line]:
        """With its time."""
        if not self.is_recording:
            return 0, Line("stdout", line)
        try:
            mark, seconds, data = line.split(b" ", 2)
            if mark == layout.EXIT:
                int(data)
            return float(seconds), Line(CHANNEL_OF_MARK[mark], data)
        except (KeyError, ValueError):
            raise UsageError(
                f"{self.name}:{number}: the recording is damaged: a line must be MARK SECONDS BYTES"
            ) from None


@contextmanager
def open_source(name: str) -> Iterator[Source]:
    """`-` is stdin. What can be read only once, or is compressed, goes to a temporary file."""
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
        name = "stdin" if name == "-" else name
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            file.writelines(_blocks(name, pipe))
        file.seek(0)
        if file.read(len(session_log.ZSTD_MAGIC)) == session_log.ZSTD_MAGIC:
            packed, file = file, stack.enter_context(tempfile.TemporaryFile())
            _unpack(name, packed, file)
        yield Source(name, file)


def _unpack(name: str, packed: IO[bytes], file: IO[bytes]) -> None:
    from zstandard import ZstdError

    packed.seek(0)
    try:
        for block in _blocks(name, session_log.unpacked(packed)):
            file.write(block)
            if file.tell() > MAX_UNPACKED_BYTES:
                raise UsageError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
    except ZstdError as error:
        raise UsageError(f"{name} is damaged: {error}") from None
