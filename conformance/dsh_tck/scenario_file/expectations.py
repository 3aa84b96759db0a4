"""What a file itself expects, beyond the rules and the oracle."""

from collections.abc import Sequence
from itertools import combinations

from dsh_tck.config.document import Where
from dsh_tck.core.prompt import ConfinedCommand, describe_reply
from dsh_tck.core.wire import contrast, show
from dsh_tck.drive.driver import expect_that
from dsh_tck.drive.server import Server
from dsh_tck.judge.oracle.answers import own_messages
from dsh_tck.judge.state import PromptState
from dsh_tck.scenario_file import patterns
from dsh_tck.scenario_file.outline import MAIN_SESSION, Outline, Task
from dsh_tck.scenario_file.prompts import Prompts
from dsh_tck.scenario_file.requirements import ANSWER, ORDER, REPLY_USED, TOOL_OFFERED


class Expectations:
    def __init__(self, outline: Outline, server: Server, prompts: Prompts) -> None:
        self._outline, self._server, self._prompts = outline, server, prompts

    def expect(
        self, requirement: str, holds: bool, where: Where, expected: str, actual: str, at: int | None
    ) -> None:
        expected = f"{expected} ({self._outline.document.place(where)})"
        for name in self._outline.tests or [requirement]:
            expect_that(name, holds, expected, actual, at)

    def check_arrival_order(self, prompts: Sequence[PromptState]) -> None:
        """The rules know the order of receipts. That of arrival is certain after a response."""
        ran = [(prompt.call, prompt.turn) for prompt in prompts if prompt.call and prompt.turn]
        for (call, turn), (later_call, later_turn) in combinations(ran, 2):
            if call.answered_at is not None and call.answered_at < later_call.at:
                expected, actual = "turns in the order of their prompts", "a later prompt ran first"
                expect_that("prompt.fifo", turn.at <= later_turn.at, expected, actual, later_turn.at)

    def check_tools(self, task: Task) -> None:
        if "unoffered-tools" in self._outline.allows:
            return
        prompt = self._prompts.state_of(task)
        issued = {id(scripted): (exchange, use) for exchange, scripted, _, use in prompt.issued_calls()}
        scripted = (call for reply in prompt.prompt.replies for call in reply.calls)
        for (_, where, _), call in zip(task.calls(), scripted, strict=True):
            if id(call) in issued:
                exchange, use = issued[id(call)]
                offered = [tool.name for tool in exchange.request.tools]
                expected, at = f"a tool named {show(call.name)}", use.at if use else None
                self.expect(TOOL_OFFERED, call.name in offered, where, expected, show(offered, 400), at)

    def check_result(self, task: Task) -> None:
        """For a task whose session has gone idle."""
        prompt = self._prompts.state_of(task)
        turn = prompt.turn
        at = turn.ended_at if turn else None
        # A turn that the oracle has faulted explains its own leftovers.
        if "unused-replies" not in self._outline.allows and prompt.is_sound:
            scripts = self._server.driver.program.scripts
            served = next(script.served for script, number in scripts.items() if number == prompt.number)
            for position, reply in enumerate(prompt.prompt.replies):
                is_used, where = position in served, (*task.where, "replies", position)
                expected = f"a request for the reply with {describe_reply(reply)}"
                actual = f"the turn ended with {turn.outcome} before it" if turn else "the prompt never ran"
                self.expect(REPLY_USED, is_used, where, expected, actual, at)
        messages = own_messages(self._server.driver.program.state, prompt)
        seen = {"answer": turn and (messages[-1].text if messages else ""), "outcome": turn and turn.outcome}
        for key, value in seen.items():
            if key in task.data:
                expected, actual = contrast(task.data[key], value)
                holds, actual = value == task.data[key], actual if turn else "no turn"
                self.expect(ANSWER, holds, (*task.where, key), f"the {key} {expected}", actual, at)
        self._check_output(task)

    def _check_output(self, task: Task) -> None:
        prompt = self._prompts.state_of(task)
        results = {id(scripted): use and use.result for _, scripted, _, use in prompt.issued_calls()}
        scripted = (call for reply in prompt.prompt.replies for call in reply.calls)
        for (_, where, _), call in zip(task.calls(), scripted, strict=True):
            if isinstance(call, ConfinedCommand) and call.prints:
                result = results.get(id(call))
                holds = bool(result and not result.is_error and call.prints in result.text)
                actual = f"{'the error ' * result.is_error}{show(result.text)}" if result else "no result"
                expected = f"output that holds {show(call.prints)}"
                self.expect(
                    ANSWER, holds, (*where, "prints"), expected, actual, result.at if result else None
                )

    def check_order(self) -> None:
        children = {task.data["name"]: task for task in self._outline.all_tasks() if "name" in task.data}
        for index, pattern in enumerate(self._outline.patterns):
            name = pattern.get("session", MAIN_SESSION)
            session = self._prompts.state_of(children[name]).session if name in children else name
            frames = list(patterns.frames_of(self._server.driver.judge.entries, session)) if session else []
            for mode in filter(pattern.__contains__, patterns.MODES):
                miss = patterns.miss(mode, pattern[mode], frames)
                expected = f"in {name}, {mode.replace('_', ' ')}: {show(pattern[mode], 400)}"
                self.expect(ORDER, miss is None, ("expect", index, mode), expected, *(miss or ("", None)))
