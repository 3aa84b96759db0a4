"""The format of a recording: a header line, then `MARK SECONDS BYTES` on each line.

The bytes are as they travelled. Only a line feed ends a line, and it belongs to the traffic if the mark
is `FROM_CLIENT` or `FROM_SERVER`.
"""

MAGIC = b"dsh-tck recording "
VERSION = 1
HEADER = b"%b%d" % (MAGIC, VERSION)

FROM_CLIENT, FROM_SERVER = b">", b"<"
UNENDED = b"~"
"""Added to either, for bytes that no line feed followed."""
ACTION = b"!"
EXIT = b"="

STDOUT_CLOSED = b"stdout closed"
"""The action of a client that stops reading."""


def prefix(mark: bytes, seconds: float) -> bytes:
    return b"%b %.3f " % (mark, seconds)
