"""What to test and how to judge it: a caller's arguments over the project's settings."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.baseline_file import Baseline, load_baseline
from dsh_tck.config.settings import Settings, load_settings
from dsh_tck.config.target import MAX_TIMEOUT, Target
from dsh_tck.core.errors import UsageError

Word = str | os.PathLike[str]
Command = Word | Sequence[Word]
"""A string is split as a shell would split it."""


@dataclass(frozen=True)
class Setup:
    settings: Settings
    target: Target
    spec: Spec | None
    strict: bool
    baseline: Baseline | None


def _words(command: Command) -> list[str]:
    if isinstance(command, str):
        try:
            return shlex.split(command)
        except ValueError as error:
            raise UsageError(f"the command cannot be split into words: {str(error).lower()}") from None
    return [os.fspath(word) for word in (command if isinstance(command, Sequence) else [command])]


def set_up(
    command: Command = (),
    *,
    env: Mapping[str, str] | None = None,
    revision: str | None = None,
    timeout: float | None = None,
    strict: bool | None = None,
    baseline: Word | None = None,
    headless: bool = False,
    directory: Path | None = None,
) -> Setup:
    """`directory` holds the settings."""
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT:
        raise UsageError(f"the timeout must be a number of seconds above 0 and up to {MAX_TIMEOUT}")
    settings = load_settings(directory)
    path = baseline or settings.baseline
    known = load_baseline(Path(path)) if path else None
    try:
        spec = dsh_spec.load(revision) if revision else settings.spec()
        spec = known.pinned_spec(spec) if known else spec
    except dsh_spec.SpecError as error:
        raise UsageError(str(error)) from None
    return Setup(
        settings,
        settings.target(_words(command), env or {}, timeout, headless=headless),
        spec,
        settings.strict if strict is None else strict,
        known,
    )
