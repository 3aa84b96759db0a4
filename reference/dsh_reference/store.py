"""Session logs: a header line, then one event per line.

Invariants:
- The file name is a function of the id that cannot leave the folder and differs for every id.
- The writer holds an exclusive lock for as long as the session is open.
- A line goes to the file before its frame goes to the client, so a kill can only tear the last line.
- Only such a torn line is ever removed. A log that cannot be understood is left as it is.
- What the disk refuses is kept, and written in order once there is room.
"""

import asyncio
import fcntl
import hashlib
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from dsh_reference.stdio import report
from dsh_reference.values import Json, Refusal, decode, encode, now

FORMAT = "dsh-ref-session"
VERSION = 1

_sync_threads = ThreadPoolExecutor(32)  # Enough that a slow sync holds up no other session.


class StorageError(Refusal):
    pass


def log_path(root: str, session_id: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", session_id[:48]).lstrip("-")
    digest = hashlib.sha256(encode(session_id).encode()).hexdigest()[:32]
    return os.path.join(root, f"{readable}.{digest}.jsonl".lstrip("."))


class Log:
    def __init__(self, root: str, session_id: str) -> None:
        self.path = log_path(root, session_id)
        self._header = {"format": FORMAT, "version": VERSION, "sessionId": session_id}
        self._unwritten = bytearray()
        self._unsynced_folders = [root]  # Those that get a new entry.
        while not os.path.exists(self._unsynced_folders[-1]):
            self._unsynced_folders.append(os.path.dirname(self._unsynced_folders[-1]))
        try:
            os.makedirs(root, mode=0o700, exist_ok=True)
            self._fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise self._failure("open", error.strerror) from None

    def load(self, apply: Callable[[Json], None]) -> None:
        """Takes the lock and replays the stored events, or starts a new log. Closes on failure."""
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            intact_bytes = self._replay(apply)
            os.ftruncate(self._fd, intact_bytes)
        except (OSError, ValueError) as error:
            self.close()
            cause = "another process has it open" if isinstance(error, BlockingIOError) else error
            raise self._failure("open", cause) from None
        if not intact_bytes:
            self.append(encode({**self._header, "createdAt": now()}))

    def append(self, line: str) -> None:
        """Never fails, so that a turn can always be closed. `flush` reports a failure."""
        self._unwritten += f"{line}\n".encode()
        self.try_flush()

    def try_flush(self) -> None:
        try:
            self.flush()
        except StorageError:
            return

    def flush(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(self._fd, self._unwritten)]
        except OSError as error:
            raise self._failure("write", error.strerror) from None

    async def sync(self) -> None:
        """The turn has ended by now, so a failure can only go to stderr."""
        await asyncio.get_running_loop().run_in_executor(_sync_threads, self._sync)

    def _sync(self) -> None:
        try:
            os.fsync(self._fd)
            while self._unsynced_folders:
                folder = os.open(self._unsynced_folders.pop(), os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
        except OSError as error:
            report(str(self._failure("sync", error.strerror)))

    def close(self) -> None:
        os.close(self._fd)

    def _replay(self, apply: Callable[[Json], None]) -> int:
        intact_bytes = 0
        with open(self._fd, "rb", closefd=False) as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break
                try:
                    (apply if number > 1 else self._check_header)(decode(line.decode()))
                except (ValueError, LookupError, TypeError) as error:
                    raise ValueError(f"line {number} is unreadable: {error}") from None
                intact_bytes += len(line)
        return intact_bytes

    def _check_header(self, header: Json) -> None:
        for name, expected in self._header.items():
            if header[name] != expected:
                raise ValueError(f"its {name} is {header[name]!r}, and this dsh-ref expects {expected!r}")

    def _failure(self, action: str, cause: object) -> StorageError:
        return StorageError(f"cannot {action} the session log {self.path}: {cause}")
