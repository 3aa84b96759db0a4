"""A file's own requests, and its answers to those of the server."""

from dataclasses import dataclass

from dsh_tck.core.wire import Frame, Json, show
from dsh_tck.drive.driver import exercised
from dsh_tck.drive.server import Server
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.scenario_file.expectations import Expectations
from dsh_tck.scenario_file.outline import Outline
from dsh_tck.scenario_file.patterns import includes
from dsh_tck.scenario_file.requirements import ASKED, RESPONSE
from dsh_tck.scenarios.declared import added_methods
from dsh_tck.scenarios.registry import OF_A_METHOD


@dataclass
class _Answer:
    index: int
    step: Frame
    is_used: bool = False


class Calls:
    def __init__(self, outline: Outline, server: Server, expectations: Expectations) -> None:
        self._outline, self._server, self._expectations = outline, server, expectations
        self._pending: dict[int, Call] = {}
        """By the index of the step."""
        self._answers: list[_Answer] = []
        self.resumed: set[str | None] = set()
        """The sessions that this process has reopened."""

    def _check(self, schema: str, value: Json, index: int, key: str) -> None:
        for fault in self._server.spec.violations(schema, value):
            cause = f"{schema} wants {fault.expected}, and this is {fault.actual}"
            raise self._outline.document.error(("steps", index, key, *fault.path), cause)

    async def send(self, index: int) -> None:
        step = self._outline.steps[index]
        method, params = step["call"], step.get("params", {})
        if "error" not in step:
            self._check(f"params/{method}", params, index, "params")
        self._pending[index] = self._server.request(method, params, malformed=True)
        if step.get("until") != "sent":
            await self._judge(index)

    async def judge_pending(self) -> None:
        for index in list(self._pending):
            await self._judge(index)

    async def _judge(self, index: int) -> None:
        step, call = self._outline.steps[index], await self._server.answered(self._pending.pop(index))
        if "error" in step:
            key, holds = "error", call.refused and includes(call.error, step["error"])
        else:
            key, holds = "result", call.accepted and includes(call.result, step.get("result", call.result))
        expected = f"{key} {show(step[key])}" if step.get(key, {}) != {} else f"any {key}"
        actual = f"the error {show(call.error)}" if call.refused else f"the result {show(call.result)}"
        expected = f"for {call.method}, {expected}"
        self._expectations.expect(RESPONSE, holds, ("steps", index, key), expected, actual, call.answered_at)
        if call.accepted and call.method == "session/resume":
            self.resumed.add(call.session)
        if call.accepted and call.method in added_methods(self._server.spec):
            exercised(OF_A_METHOD + call.method)

    def prepare_answer(self, index: int) -> None:
        step = self._outline.steps[index]
        if "error" not in step:
            self._check(f"client-result/{step['when_asked']}", step.get("result", {}), index, "result")
        self._answers.append(_Answer(index, step))

    def answer_to(self, request: Frame) -> Frame | None:
        """Each is used once, for the first request that it fits."""
        for answer in self._answers:
            step, params = answer.step, request.get("params", {})
            fits = step["when_asked"] == request["method"] and includes(params, step.get("params", params))
            if fits and not answer.is_used:
                answer.is_used = True
                return {"error": step["error"]} if "error" in step else {"result": step.get("result", {})}
        return None

    def check_answers_were_used(self) -> None:
        processes = self._server.driver.judge.processes
        asked = [[r["method"], r.get("params")] for p in processes for r in p.rules.server_requests]
        for answer in self._answers:
            members = f" with {show(answer.step['params'])}" if "params" in answer.step else ""
            expected = f"a request {answer.step['when_asked']}{members}"
            actual = f"only {show(asked, 400)}" if asked else "no request from the server"
            self._expectations.expect(ASKED, answer.is_used, ("steps", answer.index), expected, actual, None)
