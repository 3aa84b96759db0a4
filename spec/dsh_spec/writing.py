"""Replaces files in one step. The kit's outputs go through it too."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO


class Replacement:
    """Changes to several files, none of which shows before all are written."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self._steps: list[tuple[Path | None, Path]] = []

    @contextmanager
    def open(self, path: Path) -> Iterator[IO[bytes]]:
        """A draft beside the file. The file keeps its mode, and a link to it stays a link."""
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        draft = target.with_name(f".dsh-tck-{os.urandom(6).hex()}")
        try:
            with draft.open("xb") as file:
                self._undo.callback(draft.unlink, missing_ok=True)
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            if error.filename in (None, str(draft)):
                error.filename = str(path)
            raise
        self._steps.append((draft, target))

    def write(self, path: Path, text: str) -> None:
        """Makes the folders that lead to it."""
        for folder in reversed([folder for folder in path.parents if not folder.exists()]):
            folder.mkdir()
            self._undo.callback(_remove_if_empty, folder)
        with self.open(path) as file:
            file.write(text.encode())

    def remove(self, path: Path) -> None:
        self._steps.append((None, path))

    def _commit(self) -> None:
        for draft, target in self._steps:
            if draft is None:
                target.unlink()
            else:
                draft.replace(target)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def replacing() -> Iterator[Replacement]:
    """The changes are made on leaving, in order. After an error, such as a full disk, the old state stays."""
    with ExitStack() as undo:
        replacement = Replacement(undo)
        yield replacement
        replacement._commit()
        undo.pop_all()
