"""Finds the shell and subagent tools in a model request, and writes calls that fit their schemas."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from dsh_fake_llm import Reply, Tool
from dsh_tck.core.wire import Json, member
from dsh_tck.drive.case import Case, Debt, Skipped
from dsh_tck.drive.prompt import PLAIN_TEXT, Command, Delegation, InvalidCall, Prompt
from dsh_tck.drive.system import read_some

CAPABILITIES = ("shell", "subagent")
NO_NESTING = "the server's children do not delegate"
_USUAL_NAME = {"shell": "bash", "subagent": "subagent"}
_LIKELY_NAME = {
    "shell": re.compile(
        r"(?:^|[_.-])(?:bash|sh|shell|terminal|exec|(?:run|execute)_?command)(?:$|[_.-])", re.I
    ),
    "subagent": re.compile(r"sub[_-]?agent|^(?:task|agent|delegate|delegate_task|spawn_agent)$", re.I),
}
_MAIN_ARGUMENT = {"shell": ("command", "cmd", "script"), "subagent": ("prompt", "task")}
_FILLER_OF_TYPE: dict[str, Json] = {
    "integer": 30000,
    "number": 30000,
    "boolean": False,
    "array": [],
    "object": {},
}


def _properties(tool: Tool) -> dict[str, Json]:
    properties = member(dict(tool.parameters), "properties")
    return properties if isinstance(properties, dict) else {}


def _required(tool: Tool) -> list[str]:
    names = tool.parameters.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _main_argument(capability: str, tool: Tool) -> str | None:
    return next((name for name in _MAIN_ARGUMENT[capability] if name in _properties(tool)), None)


def discover(offered: Iterable[Tool], names: Mapping[str, str]) -> dict[str, Tool]:
    """The tool of each capability. `names` are the user's, and override the search."""
    by_name, found = {tool.name: tool for tool in offered}, {}
    for capability in CAPABILITIES:
        likely = (t for t in by_name.values() if _LIKELY_NAME[capability].search(t.name))
        tool = by_name.get(names.get(capability, _USUAL_NAME[capability]))
        if tool is None and capability not in names:
            tool = next((t for t in likely if _main_argument(capability, t)), None)
        if tool is not None:
            found[capability] = tool
    return found


def _filler(schema: Json) -> Json:
    if isinstance(choices := member(schema, "enum"), list) and choices:
        return choices[0]
    if member(schema, "default") is not None:
        return schema["default"]
    return _FILLER_OF_TYPE.get(str(member(schema, "type")), "A conformance check")


class Tools:
    def __init__(self, case: Case) -> None:
        self._case = case

    def _tool(self, capability: str) -> Tool:
        if capability not in self._case.bench.facts.tools:
            raise Skipped(f"the server offers no {capability} tool")
        return self._case.bench.facts.tools[capability]

    def _arguments(self, capability: str, main: Json) -> dict[str, Json]:
        tool = self._tool(capability)
        required, properties = _required(tool), _properties(tool)
        name = _main_argument(capability, tool) or next(iter(required), _MAIN_ARGUMENT[capability][0])
        if capability == "shell" and isinstance(main, str) and member(properties, name, "type") == "array":
            main = ["sh", "-c", main]
        # Some servers want a description although their schema does not require it.
        others = [*required, *({"description"} & properties.keys())]
        return {other: _filler(properties.get(other)) for other in others} | {name: main}

    def shell(self, command: str, *, prints: str = "") -> Command:
        return Command(self._tool("shell").name, self._arguments("shell", command), prints=prints)

    def echo(self, word: str) -> Command:
        """The output is not in the command, so a server that merely quotes the call does not pass."""
        return self.shell(f"printf '%s-%s\\n' out {shlex.quote(word)}", prints=f"out-{word}")

    def where(self) -> Command:
        return self.shell("printf '%s [%s]\\n' in \"$(pwd -P)\"", prints="in [")

    def shell_with(self, command: Json = None) -> InvalidCall:
        """A call whose command has the wrong type or, by default, is missing."""
        return InvalidCall(
            self._tool("shell").name, {} if command is None else self._arguments("shell", command)
        )

    def any_name(self) -> str:
        """A tool that the server offers, if it offers one that is safe to call."""
        return next((tool.name for tool in self._case.bench.facts.tools.values()), "tck_no_such_tool")

    def delegate(self, *replies: Reply) -> Delegation:
        return self.delegation_to(Prompt.of([PLAIN_TEXT], replies))

    def delegation_to(self, child: Prompt) -> Delegation:
        return Delegation(
            self._tool("subagent").name, self._arguments("subagent", child.texts[0]), child=child
        )


class HeldCommand:
    """A command that runs until it is released, and whose end shows on a named pipe.

    A pipe works where a process id does not: in a sandbox or a container with its own ids.
    """

    def __init__(self, case: Case, folder: Path) -> None:
        self._case = case
        self.is_running = self.has_ended = False
        folder.mkdir()
        alive, release = folder / "alive", folder / "release"
        os.mkfifo(alive)
        os.mkfifo(release)
        self._alive = os.open(alive, os.O_RDONLY | os.O_NONBLOCK)
        # The kit's own ends keep each pipe from reading as closed before the command has opened it.
        self._placeholder = open(alive, "wb")  # noqa: SIM115
        self._release = open(release, "r+b", buffering=0)  # noqa: SIM115
        redirections = f"3>{shlex.quote(str(alive))} <{shlex.quote(str(release))}"
        self.call = Tools(case).shell(f"sh -c 'echo up >&3; exec cat' {redirections}")
        case.tasks.start_soon(self._watch)

    async def _watch(self) -> None:
        try:
            await read_some(self._alive)
            self._placeholder.close()
            self.is_running = True
            self._case.stir()
            while await read_some(self._alive):
                pass
            self.has_ended = True
            self._case.stir()
        finally:
            os.close(self._alive)
            self._placeholder.close()
            self._release.close()

    def release(self) -> None:
        self._release.close()

    async def ended(self) -> None:
        """Expects that the server took the command with it."""
        debt = Debt(
            "exit.no-tool-left", "the tool's process to end with the server", soft=True, outlives_process=True
        )
        await self._case.wait(lambda: () if self.has_ended else (debt,))
        self._case.exercise(debt.requirement)
