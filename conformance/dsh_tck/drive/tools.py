"""Finds the shell and subagent tools in a model request, and writes calls that fit their schemas.

Only `bash` and `subagent` with the official arguments, or the tools that the settings name, are ever called.
"""

import re
import shlex
from collections.abc import Iterable

from dsh_fake_llm import Reply, Tool, ToolCall
from dsh_tck.config.target import Target
from dsh_tck.core.prompt import PLAIN_TEXT, Command, Delegation, InvalidCall, Prompt
from dsh_tck.core.wire import Json, clip, member
from dsh_tck.drive.context import RunContext
from dsh_tck.drive.driver import Skipped

NO_NESTING = "the server's children do not delegate"
_OFFICIAL_NAME = {"shell": "bash", "subagent": "subagent"}
# The first is the official one. The others count only for a tool that the settings name.
_MAIN_ARGUMENTS = {"shell": ("command", "cmd", "script"), "subagent": ("prompt", "task")}
_LOOKALIKE = {  # only ever for a hint
    "shell": r"(?i)(?:^|[_.-])(?:bash|sh|shell|terminal|exec|(?:run|execute)_?command)(?:$|[_.-])",
    "subagent": r"(?i)sub[_-]?agent|^(?:task|agent|delegate|delegate_task|spawn_agent)$",
}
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


def _main_argument(capability: str, tool: Tool, target: Target) -> str | None:
    """The one that takes the command or the child's prompt. None if more than one could."""
    if capability in target.tool_arguments:
        return target.tool_arguments[capability]
    usual = [name for name in _MAIN_ARGUMENTS[capability] if name in _properties(tool)]
    others = [name for name in _required(tool) or _properties(tool) if name != "description"]
    if usual or not others:
        return (usual or _MAIN_ARGUMENTS[capability])[0]
    return None if others[1:] else others[0]


def _takes_the_official_arguments(capability: str, tool: Tool) -> bool:
    name = _MAIN_ARGUMENTS[capability][0]
    is_text = name in _properties(tool) and member(_properties(tool), name, "type") in ("string", None)
    return is_text and set(_required(tool)) <= {name, "description"}


def discover(offered: Iterable[Tool], target: Target) -> dict[str, Tool]:
    """The tool of each capability that the kit is sure how to call."""
    by_name, found = {tool.name: tool for tool in offered}, {}
    for capability, official in _OFFICIAL_NAME.items():
        name = target.tools.get(capability, official)
        if name is None or name not in by_name:
            continue
        is_vouched_for = capability in target.tools or _takes_the_official_arguments(
            capability, by_name[name]
        )
        if is_vouched_for and _main_argument(capability, by_name[name], target):
            found[capability] = by_name[name]
    return found


def offers_the_named_tool(capability: str, context: RunContext) -> bool:
    return any(tool.name == context.target.tools.get(capability) for tool in context.facts.offered or ())


def why_missing(capability: str, context: RunContext) -> str:
    if offers_the_named_tool(capability, context):
        return (
            f"the kit cannot tell the main argument of the {capability} tool; set tools.{capability}-argument"
        )
    reason = f"the server offers no {capability} tool"
    lookalikes = [t.name for t in context.facts.offered or () if re.search(_LOOKALIKE[capability], t.name)]
    if capability in context.target.tools or not lookalikes:
        return reason
    name = clip(lookalikes[0], 60)
    return f'{reason} that the kit knows; set tools.{capability} to "{name}" if that is one, or to false'


def _filler(schema: Json) -> Json:
    if isinstance(choices := member(schema, "enum"), list) and choices:
        return choices[0]
    if member(schema, "default") is not None:
        return schema["default"]
    return _FILLER_OF_TYPE.get(str(member(schema, "type")), "A conformance check")


class Tools:
    def __init__(self, context: RunContext) -> None:
        self._context = context

    def _tool(self, capability: str) -> Tool:
        if capability not in self._context.facts.tools:
            raise Skipped(why_missing(capability, self._context))
        return self._context.facts.tools[capability]

    def _arguments(self, capability: str, main: Json) -> dict[str, Json]:
        tool = self._tool(capability)
        name, properties = _main_argument(capability, tool, self._context.target) or "", _properties(tool)
        if capability == "shell" and isinstance(main, str) and member(properties, name, "type") == "array":
            main = ["sh", "-c", main]
        # Some servers want a description although their schema does not require it.
        others = [*_required(tool), *({"description"} & properties.keys())]
        return {other: _filler(properties.get(other)) for other in others} | {name: main}

    def shell(self, command: str, *, prints: str = "") -> Command:
        return Command(self._tool("shell").name, self._arguments("shell", command), prints=prints)

    def unjudged(self, command: str) -> ToolCall:
        """A call to the shell whose result may be an error or not."""
        return ToolCall(self._tool("shell").name, self._arguments("shell", command))

    def echo(self, word: str) -> Command:
        """The output is not in the command, so a server that merely quotes the call does not pass."""
        return self.shell(f"printf '%s-%s\\n' out {shlex.quote(word)}", prints=f"out-{word}")

    def where(self) -> Command:
        return self.shell("printf '%s [%s]\\n' in \"$(pwd -P)\"", prints="in [")

    def shell_with(self, command: Json = None) -> InvalidCall:
        """A call whose command has the wrong type or, by default, is missing."""
        arguments = {} if command is None else self._arguments("shell", command)
        return InvalidCall(self._tool("shell").name, arguments)

    def any_name(self) -> str:
        """A tool that the server offers, if it offers one that is safe to call."""
        return next((tool.name for tool in self._context.facts.tools.values()), "tck_no_such_tool")

    def delegate(self, *replies: Reply) -> Delegation:
        return self.delegation_to(Prompt.of([PLAIN_TEXT], replies))

    def delegation_to(self, child: Prompt) -> Delegation:
        return Delegation(self._tool("subagent").name, self._arguments("subagent", child.text), child=child)
