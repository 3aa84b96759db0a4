"""The server under test, and how to start and address it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dsh_tck.config.secret_files import named_in_file
from dsh_tck.core.secrets import Masker, named_in_value
from dsh_tck.core.wire import Json

DEFAULT_TIMEOUT, MAX_TIMEOUT = 20.0, 86400


@dataclass(frozen=True)
class Target:
    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    directory: Path | None = None
    """Where the command starts. None: the current directory."""
    provider: str = "deepseek-official"
    model: str = "deepseek-v4-flash"
    initialize: Mapping[str, Json] = field(default_factory=dict)
    """Further members for every valid `initialize`."""
    timeout: float = DEFAULT_TIMEOUT
    """How many seconds of silence count as a hang."""
    jobs: int | None = None
    """How many of its processes may run at once. None: as many as suits the machine."""
    tools: Mapping[str, str | None] = field(default_factory=dict)
    """The name of the `shell` or `subagent` tool, where the user gives it. None: there is no such tool."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of files to place in the throwaway home, by relative path."""
    side_requests: tuple[str, ...] = ()
    """A model request is a side request if its model is one of these, or its system or user text has one."""
    tool_arguments: Mapping[str, str] = field(default_factory=dict)
    """The argument that takes the command or the child's prompt, where the user gives it."""
    official_client: bool = True
    """Whether the official clients are meant to start it."""
    overridden: tuple[str, ...] = field(default=(), compare=False)
    """The commands and `NAME=VALUE` of the settings, whose secrets are masked even if they are not in use."""

    def mentions(self, text: str) -> bool:
        """Whether the user has put this in the server's command, its variables or its files."""
        return any(text in part for part in (*self.command, *self.env.values(), *self.files.values()))

    @cached_property
    def masker(self) -> Masker:
        in_files = (pair for name, text in self.files.items() for pair in named_in_file(name, text))
        named = [*named_in_value(dict(self.initialize)), *in_files]
        words = [*self.command, "--", *self.overridden]
        return Masker(self.env, words, named, inherited=os.environ)
