"""The arguments of the API, as the options that they stand for."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsh_tck.config.setup import Options
from dsh_tck.core.errors import UsageError

Word = str | os.PathLike[str]
Command = Word | Sequence[Word]
"""A string is split as a shell would split it."""


def words_of(command: Command) -> list[str]:
    if isinstance(command, str):
        try:
            return shlex.split(command)
        except ValueError as error:
            raise UsageError(f"the command cannot be split into words: {str(error).lower()}") from None
    return [os.fspath(word) for word in (command if isinstance(command, Sequence) else [command])]


def options_of(
    command: Command,
    env: Mapping[str, str] | None,
    revision: str | None,
    timeout: float | None,
    strict: bool | None,
    baseline: Word | None,
) -> Options:
    pairs = [f"{name}={value}" for name, value in (env or {}).items()]
    path = Path(baseline) if baseline else None
    return Options(words_of(command), pairs, revision=revision, timeout=timeout, strict=strict, baseline=path)
