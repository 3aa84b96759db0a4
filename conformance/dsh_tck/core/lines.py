"""What crosses a process's pipes, and what is done to it. The tap starts with this, so it imports little."""

from typing import Literal, NamedTuple

Channel = Literal["stdin", "stdout", "stdout-rest", "stderr", "action", "exit"]

# The data of an "action". A signal is named as in `signal.Signals`, such as b"SIGTERM".
STDIN_CLOSED = b"stdin closed"
PIPES_CLOSED = b"stdin, stdout and stderr closed"
KILLED = b"SIGKILL"


class Line(NamedTuple):
    """stdin, stdout: a line without its line feed. stdout-rest: what followed the last line feed.

    stderr: its end so far. action: what the client did to the process.
    exit: the exit code in decimal, negative for a signal.
    """

    channel: Channel
    data: bytes


def describe_exit(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"death by signal {-code}"
