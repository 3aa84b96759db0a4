"""Turns the tasks of a file into prompts for one server, whose tools decide what some calls look like."""

from collections import defaultdict
from dataclasses import replace

from dsh_fake_llm import Gate, Reply, ToolCall, reply_from_data
from dsh_tck.core.prompt import ConfinedCommand, Delegation, Prompt
from dsh_tck.core.wire import Frame, Json
from dsh_tck.drive.driver import Skipped
from dsh_tck.drive.server import Server
from dsh_tck.judge.state import PromptState
from dsh_tck.scenario_file.outline import Outline, Task


class Prompts(dict[Task, Prompt]):
    def __init__(self, outline: Outline, server: Server) -> None:
        self.gates: dict[str, Gate] = defaultdict(Gate)
        self._outline, self._server, self._tools = outline, server, server.tools

    def state_of(self, task: Task) -> PromptState:
        """For a task that has been sent, or whose ancestor has."""
        prompt = self[task]
        states = (state for process in self._server.driver.judge.processes for state in process.prompts)
        return next(state for state in states if state.prompt is prompt)

    def __missing__(self, task: Task) -> Prompt:
        replies = [self._reply(task, data) for data in task.data["replies"]]
        prompt = (
            Prompt.of(task.texts, replies) if self._outline.is_marked(task) else Prompt(task.texts, replies)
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
            return ConfinedCommand(fitted.name, fitted.arguments, prints=data.get("prints", ""))
        if "delegate" in data:
            return self._delegation(self[next(child for child in task.children if child.data is data)])
        return reply_from_data({"calls": [data]}, Gate).calls[0]

    def _delegation(self, child: Prompt) -> Delegation:
        try:
            return self._tools.delegation_to(child)
        except Skipped:
            return Delegation("subagent", {"prompt": child.texts[0]}, child=child)
