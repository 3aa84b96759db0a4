"""A project's settings, from `dsh-tck.toml` or `[tool.dsh-tck]` in `pyproject.toml`."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import dsh_spec
from dsh_tck.config.document import Document
from dsh_tck.config.target import DEFAULT_TIMEOUT, Target
from dsh_tck.config.toml_file import TomlDocument, read_toml
from dsh_tck.config.validation import load_schema, validate
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Json, member

FILE_NAME = "dsh-tck.toml"
_NEARLY_THE_NAME = re.compile(r"dsh[-_. ]?tck", re.IGNORECASE)
_NEARLY_THE_FILE_NAME = re.compile(rf"\.?{_NEARLY_THE_NAME.pattern}\.(to?ml|ini|cfg)(\.txt)?", re.IGNORECASE)
TOOLS = ("shell", "subagent")
NESTED_SUBAGENT = "nested-subagent"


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
            self._with_env({**passed, **env}),
            command=tuple(command) or configured,
            directory=None if command else self.server.directory,
            timeout=timeout or self.server.timeout,
        )

    def recorded_target(self) -> Target:
        """A server that the kit did not start, which may have had any of the user's variables."""
        return self._with_env(os.environ)

    def _with_env(self, env: Mapping[str, str]) -> Target:
        pairs = (f"{name}={value}" for name, value in self.server.env.items())
        overridden = (*self.server.command, "--", *self.headless_command, "--", *pairs)
        return replace(self.server, env={**self.server.env, **env}, overridden=overridden)


def tool_needed_for(capability: str) -> str:
    return "subagent" if capability == NESTED_SUBAGENT else capability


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
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder} to read the settings from")
    own, project = folder / FILE_NAME, folder / "pyproject.toml"
    document = _section_of(project)
    if own.exists():
        if document is not None:
            raise UsageError(f"both {own} and [tool.dsh-tck] in {project} hold settings; keep one")
        document = read_toml(own)
    if document is None:
        for path in folder.glob("*"):
            if _NEARLY_THE_FILE_NAME.fullmatch(path.name):
                raise UsageError(f"{path} is not read; did you mean {FILE_NAME}?")
        return Settings(Target((), directory=folder.resolve()))
    validate(document, load_schema("settings"))
    return _settings(document, folder)


def _section_of(pyproject: Path) -> Document | None:
    if not pyproject.is_file():
        return None
    whole = read_toml(pyproject)
    tables = {"": whole.data, "tool.": whole.data.get("tool"), "tools.": whole.data.get("tools")}
    for prefix, table in tables.items():
        for name in table if isinstance(table, dict) else ():
            if _NEARLY_THE_NAME.fullmatch(name) and prefix + name != "tool.dsh-tck":
                raise whole.error((), f"[{prefix}{name}] is not read; did you mean [tool.dsh-tck]?")
    section = member(whole.data, "tool", "dsh-tck")
    if section is None:
        return None
    if not isinstance(section, dict):
        raise whole.error((), "tool.dsh-tck must be a table")
    return TomlDocument(whole.name, section, root=("tool", "dsh-tck"))


def _settings(document: Document, folder: Path) -> Settings:
    data = document.data
    if "revision" in data and data["revision"] not in dsh_spec.revisions():
        raise document.error(("revision",), f"revision must be one of {', '.join(dsh_spec.revisions())}")
    if "revision" in data and "spec" in data:
        raise document.error(("spec",), "spec cannot go with revision: a spec folder names its revision")
    return Settings(
        server=_server(document, folder),
        headless_command=_command(document, "headless-command"),
        pass_env=tuple(data.get("pass-env", ())),
        revision=data.get("revision"),
        spec_folder=folder / data["spec"] if "spec" in data else None,
        strict=data.get("strict", False),
        capabilities=tuple(data.get("capabilities", ())),
        baseline=folder / data["baseline"] if "baseline" in data else None,
    )


def _server(document: Document, folder: Path) -> Target:
    data = document.data
    return Target(
        command=_command(document, "command"),
        env=_env(document),
        directory=folder.resolve(),
        provider=data.get("provider", Target.provider),
        model=data.get("model", Target.model),
        initialize=_initialize(document),
        timeout=data.get("timeout", DEFAULT_TIMEOUT),
        jobs=int(data["jobs"]) if "jobs" in data else None,
        tools=_tools(document),
        files=_files(document),
        tool_arguments={tool: name for tool in TOOLS if (name := member(data, "tools", f"{tool}-argument"))},
        side_requests=tuple(data.get("side-requests", ())),
        official_client=data.get("official-client", True),
    )


def _command(document: Document, key: str) -> tuple[str, ...]:
    command = document.data.get(key, ())
    try:
        return tuple(shlex.split(command) if isinstance(command, str) else command)
    except ValueError as error:
        raise document.error((key,), f"{key} cannot be split into words: {str(error).lower()}") from None


def _env(document: Document) -> dict[str, str]:
    env = document.data.get("env", {})
    for name, value in env.items():
        if isinstance(value, float):  # to a schema, 3.00 is a whole number
            raise document.error(("env", name), f"{name} must be text or a whole number; put it in quotes")
    return {name: str(value) for name, value in env.items()}


def _initialize(document: Document) -> dict[str, Json]:
    members: dict[str, Json] = document.data.get("initialize", {})
    for name, value in members.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            cause = f"{name} has no JSON form; put dates, inf and nan in quotes"
            raise document.error(("initialize", name), cause) from None
    return members


def _tools(document: Document) -> dict[str, str | None]:
    tools = document.data.get("tools", {})
    for capability in document.data.get("capabilities", ()):
        tool = tool_needed_for(capability)
        if tools.get(tool) is False:
            cause = f"capabilities requires {capability}, but tools.{tool} is false; drop one of them"
            raise document.error(("capabilities",), cause)
    return {tool: None if name is False else name for tool, name in tools.items() if tool in TOOLS}


def _files(document: Document) -> dict[str, str]:
    files: dict[str, str] = document.data.get("files", {})
    paths = {name: PurePosixPath(name) for name in files}
    folders = {PurePosixPath("sessions"), *(parent for path in paths.values() for parent in path.parents)}
    for name, path in paths.items():
        where = ("files", name)
        if path.is_absolute() or ".." in path.parts or name.startswith("~") or "\0" in name:
            raise document.error(where, f"{name} must be a relative path inside the throwaway home")
        if path in folders or not path.parts:
            raise document.error(where, f"{name} is a folder of the throwaway home, so it cannot be a file")
    return files
