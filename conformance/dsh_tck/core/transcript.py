"""Everything that crosses a server's boundary, in the order in which the kit saw it."""

from typing import Literal, NamedTuple

Channel = Literal["stdin", "stdout", "stdout-rest", "model", "action", "exit"]

# The data of an "action" entry. A signal is named as in `signal.Signals`, such as b"SIGTERM".
STDIN_CLOSED = b"stdin closed"
KILLED = b"SIGKILL"


class Entry(NamedTuple):
    """One line or happening.

    stdin, stdout: a line without its line feed. stdout-rest: what followed the last line feed.
    model: a description of a request or reply. action: what the client did to the process.
    exit: the exit code in decimal, negative for a signal.
    """

    channel: Channel
    time: float
    data: bytes


def describe_exit(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"death by signal {-code}"
