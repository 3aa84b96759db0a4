"""What a transcript keeps of stderr, which has no limit."""

import codecs
from collections.abc import Iterator

from dsh_tck.core.lines import Line
from dsh_tck.core.secrets import CUT, DUMMY_KEY
from dsh_tck.core.transcript import UndecodableStderr

TAIL_BYTES = 4096
_KEY = DUMMY_KEY.encode()


def _tail_of(stderr: bytes) -> bytes:
    """The cut is marked, so that what it leaves of a secret is masked."""
    return stderr if len(stderr) <= TAIL_BYTES else CUT.encode() + stderr[-TAIL_BYTES:]


class Stderr:
    """Its end, the first place that shows the key, and the first byte that is not UTF-8."""

    def __init__(self) -> None:
        self.tail = b""
        self._has_shown_the_key = False
        self._decoder: codecs.IncrementalDecoder | None = codecs.getincrementaldecoder("utf-8")()

    def take(self, data: bytes) -> Iterator[Line | UndecodableStderr]:
        text = self.tail + data
        self.tail = _tail_of(text)
        if not self._has_shown_the_key and (end := text.find(_KEY) + len(_KEY)) >= len(_KEY):
            self._has_shown_the_key = True
            yield Line("stderr", _tail_of(text[:end]))
        try:
            if self._decoder is not None:
                self._decoder.decode(data)
        except UnicodeDecodeError as error:
            self._decoder = None
            yield UndecodableStderr(f"the byte 0x{error.object[error.start]:02X}")
