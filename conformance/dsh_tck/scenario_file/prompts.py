"""Turns the tasks of a file into prompts for one server, whose tools decide what some calls look like."""

from collections import defaultdict
from dataclasses import dataclass, replace

from dsh_fake_llm import Gate, Reply, Script, ToolCall, reply_from_data
from dsh_tck.core.wire import Frame, Json
from dsh_tck.drive.case import Skipped
from dsh_tck.drive.prompt import Delegation, Prompt
from dsh_tck.drive.tools import Tools
from dsh_tck.scenario_file.outline import Outline, Task


@dataclass(frozen=True)
class Shell(ToolCall):
    """A command that may well be refused, since a user's scenario is confined."""

    prints: str = ""


class Prompts(dict[Task, Prompt]):
    def __init__(self, outline: Outline, tools: Tools) -> None:
        self.gates: dict[str, Gate] = defaultdict(Gate)
        self._outline, self._tools = outline, tools

    def __missing__(self, task: Task) -> Prompt:
        replies = [self._reply(task, data) for data in task.data["replies"]]
        is_marked = self._outline.is_marked(task)
        prompt = (
            Prompt.of(task.texts, replies)
            if is_marked
            else Prompt(task.texts, Script(task.texts[0], replies))
        )
        return self.setdefault(task, prompt)

    def _reply(self, task: Task, data: Json) -> Reply:
        if isinstance(data, str):
            return Reply(data)
        reply = reply_from_data(data | {"calls": []}, self.gates.__getitem__)
        return replace(reply, calls=[self._call(task, call) for call in data.get("calls", ())])

    def _call(self, task: Task, data: Frame) -> ToolCall:
        if "shell" in data:
            try:
                fitted: ToolCall = self._tools.shell(data["shell"])
            except Skipped:
                fitted = ToolCall("bash", {"command": data["shell"]})
            return Shell(fitted.name, fitted.arguments, prints=data.get("prints", ""))
        if "delegate" in data:
            return self._delegation(self[next(child for child in task.children if child.data is data)])
        return reply_from_data({"calls": [data]}, Gate).calls[0]

    def _delegation(self, child: Prompt) -> Delegation:
        try:
            return self._tools.delegation_to(child)
        except Skipped:
            return Delegation("subagent", {"prompt": child.texts[0]}, child=child)
