"""A project's settings, from `dsh-tck.toml` or `[tool.dsh-tck]` in `pyproject.toml`."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.target import DEFAULT_TIMEOUT, MAX_TIMEOUT, Target
from dsh_tck.config.toml_table import Table, read_table
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Json

FILE_NAME, VERSION = "dsh-tck.toml", 1
TOOLS = ("shell", "subagent")
NESTED_SUBAGENT = "nested-subagent"
CAPABILITIES = (*TOOLS, NESTED_SUBAGENT)
KEYS = (
    *("version", "command", "headless-command", "env", "pass-env", "revision", "spec", "provider", "model"),
    *("initialize", "timeout", "jobs", "strict", "tools", "files", "capabilities", "baseline"),
)


@dataclass(frozen=True)
class Settings:
    server: Target = field(default_factory=lambda: Target(()))
    """As the file describes it. Use `target`, which applies the overrides."""
    headless_command: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    revision: str | None = None
    spec_folder: Path | None = None
    strict: bool = False
    capabilities: tuple[str, ...] = ()
    """Those that must not be skipped."""
    baseline: Path | None = None

    def target(
        self,
        command: Sequence[str] = (),
        env: Mapping[str, str] = {},
        timeout: float | None = None,
        *,
        headless: bool = False,
    ) -> Target:
        """The arguments override the settings. A command that is given starts in the current directory."""
        configured = self.headless_command if headless else self.server.command
        if not command and not configured:
            raise UsageError(
                "name the server's command after --, as in: dsh-tck run -- ./server;"
                f" or set {'headless-command' if headless else 'command'} in {FILE_NAME}"
            )
        passed = {name: os.environ[name] for name in self.pass_env if name in os.environ}
        return replace(
            self.server,
            command=tuple(command) or configured,
            directory=None if command else self.server.directory,
            env={**self.server.env, **passed, **env},
            timeout=timeout or self.server.timeout,
        )

    def spec(self) -> Spec | None:
        """None: the revision is to be detected."""
        choice = self.spec_folder or self.revision
        return dsh_spec.load(choice) if choice else None


def parse_env(pairs: Sequence[str]) -> dict[str, str]:
    env = {}
    for pair in pairs:
        name, has_value, value = pair.partition("=")
        if not name or (not has_value and name not in os.environ):
            raise UsageError(f"--env {pair}: give NAME=VALUE, or the NAME of a variable that is set")
        env[name] = value if has_value else os.environ[name]
    return env


def load_settings(directory: Path | None = None) -> Settings:
    """The settings in `directory`, by default the current one. With no file there, the defaults."""
    folder = directory or Path()
    own, project = folder / FILE_NAME, folder / "pyproject.toml"
    tool = read_table(project).table("tool") if project.is_file() else Table({}, "")
    if "dsh_tck" in tool.values:
        tool.refuse("dsh_tck", "is not read; did you mean [tool.dsh-tck]?")
    if own.exists() and "dsh-tck" in tool.values:
        raise UsageError(f"both {own} and [tool.dsh-tck] in {project} hold settings; keep one")
    return _settings(read_table(own) if own.exists() else tool.table("dsh-tck"), folder)


def _settings(table: Table, folder: Path) -> Settings:
    table.check_version(VERSION)
    if "tool" in table.values:
        table.refuse(
            "tool", f"is not a known key; did you mean tools? In {FILE_NAME}, drop the [tool.dsh-tck] header"
        )
    table.allow(KEYS)
    for key, value in table.values.items():
        if value == "":
            table.refuse(key, "is empty; give it a value or leave it out")
    revision, spec = table.get("revision", str), table.get("spec", str)
    if revision is not None and revision not in dsh_spec.revisions():
        table.refuse("revision", f"must be one of {', '.join(dsh_spec.revisions())}")
    if revision and spec:
        table.refuse("spec", "cannot go with revision: a spec folder names its revision")
    jobs, baseline = table.get("jobs", int), table.get("baseline", str)
    if jobs is not None and jobs < 1:
        table.refuse("jobs", "must be at least 1")
    for capability in table.texts("capabilities"):
        table.check_choice("capabilities", capability, CAPABILITIES)
    return Settings(
        server=replace(_server(table, folder), jobs=jobs),
        headless_command=_command(table, "headless-command"),
        pass_env=table.texts("pass-env"),
        revision=revision,
        spec_folder=folder / spec if spec else None,
        strict=bool(table.get("strict", bool)),
        capabilities=table.texts("capabilities"),
        baseline=folder / baseline if baseline else None,
    )


def _server(table: Table, folder: Path) -> Target:
    timeout, tools = table.get("timeout", float), table.table("tools")
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT:
        table.refuse("timeout", f"must be a number of seconds above 0 and up to {MAX_TIMEOUT}")
    tools.allow(TOOLS)
    return Target(
        command=_command(table, "command"),
        env=_env(table.table("env")),
        directory=folder.resolve(),
        provider=table.get("provider", str) or Target.provider,
        model=table.get("model", str) or Target.model,
        initialize=_initialize(table.table("initialize")),
        timeout=timeout or DEFAULT_TIMEOUT,
        tools={capability: tools.require(capability, str) for capability in tools.values},
        files=_files(table.table("files")),
    )


def _command(table: Table, key: str) -> tuple[str, ...]:
    line = table.values.get(key)
    try:
        words = tuple(shlex.split(line)) if isinstance(line, str) else table.texts(key)
    except ValueError as error:
        table.refuse(key, f"cannot be split into words: {str(error).lower()}")
    if any("\0" in word for word in words):
        table.refuse(key, "cannot hold a NUL character")
    return words


def _env(table: Table) -> dict[str, str]:
    for name in table.values.keys() & set(KEYS):
        table.refuse(name, "is a setting; move it above the [env] header")
    env = {
        name: str(value) if type(value) is int else table.require(name, str)
        for name, value in table.values.items()
    }
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            table.refuse(name, "cannot be an environment variable")
    return env


def _initialize(table: Table) -> dict[str, Json]:
    for name, value in table.values.items():
        if name in ("cwd", "provider", "model"):
            table.refuse(name, "is the kit's to choose" if name == "cwd" else "is a top-level setting")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            table.refuse(name, "has no JSON form; put dates, inf and nan in quotes")
    return dict(table.values)


def _files(table: Table) -> dict[str, str]:
    paths = {name: PurePosixPath(name) for name in table.values}
    folders = {PurePosixPath("sessions"), *(parent for path in paths.values() for parent in path.parents)}
    for name, path in paths.items():
        if path.is_absolute() or ".." in path.parts or name.startswith("~") or "\0" in name:
            table.refuse(name, "must be a relative path inside the throwaway home")
        if path in folders or not path.parts:
            table.refuse(name, "is a folder of the throwaway home, so it cannot be a file")
        if isinstance(table.values[name], dict):
            table.refuse(name, 'must be text; a file name with a dot needs quotes: "config.yml" = "..."')
    return {name: table.require(name, str) for name in paths}
