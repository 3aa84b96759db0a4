"""The plainest turn, which comes first and shows what the run needs to know; and a probe for the revision.

The probe runs in a process of its own and its findings are dropped: the suite has a scenario for
each thing that it tries.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from dsh_fake_llm import Gate, Reply, Shape
from dsh_tck.core.prompt import PLAIN_TEXT, Prompt
from dsh_tck.core.secrets import is_credential
from dsh_tck.core.text import listed
from dsh_tck.core.transcript import frames_in
from dsh_tck.drive.context import Facts, RunContext
from dsh_tck.drive.driver import Stopped, Untested
from dsh_tck.drive.oneshot import Oneshot
from dsh_tck.drive.requests import UNKNOWN_METHOD
from dsh_tck.drive.server import Server
from dsh_tck.drive.tools import discover
from dsh_tck.judge import detection
from dsh_tck.judge.detection import Evidence
from dsh_tck.judge.outcome import PREFLIGHT
from dsh_tck.running.play import Play, playing
from dsh_tck.scenarios import Scenario
from dsh_tck.scenarios.verifiers import UNKNOWN_TOOL

NO_REQUEST = "no model request arrived"
HOW_TO_POINT_AT_THE_FAKE = (
    "No model request reached the fake LLM. The kit sets DEEPSEEK_BASE_URL and DEEPSEEK_API_KEY; if the"
    " server is configured otherwise, pass the URL with --env NAME={llm_url}, or put {llm_url} in an"
    " argument."
)
ONE_AT_A_TIME = (
    "Of two processes that ran at once, only one got through the handshake. If the server takes a lock or a"
    " fixed port, run with -j 1."
)
HELLO = Reply(["Hello, ", "world."])


def _numbered(reply: Reply) -> Prompt:
    return replace(Prompt.of([PLAIN_TEXT], [reply]), is_numbered=True)


async def _first_turn(server: Server) -> None:
    gate, session = Gate(), server.session()
    prompt = session.submit(_numbered(replace(HELLO, hold=gate)))
    await session.reached(gate)
    await session.acknowledged(prompt)
    await session.settled()
    if prompt.turn is None or prompt.turn.outcome == "error":
        raise Untested("the first turn failed")


async def _first_task(command: Oneshot) -> None:
    await command.run_task(_numbered(HELLO))


FIRST_TURN = Scenario(PREFLIGHT, "Runs the plainest turn, on which all others depend.", (), _first_turn)
FIRST_TASK = Scenario(
    PREFLIGHT, "Runs the plainest task, on which all others depend.", (), _first_task, "headless"
)
FIRST_OF_PARTY = {"server": FIRST_TURN, "headless": FIRST_TASK}


def facts_of(play: Play) -> Facts:
    """What the preflight showed, once its steps are over."""
    context, program = play.driver.context, play.driver.program
    facts = replace(context.facts, not_waited_for=frozenset(play.driver.given_up))
    if not program.state.prompts:
        return replace(facts, unusable_because="the handshake failed")
    prompt, (status, _) = program.state.prompts[0], play.judge.scenarios[PREFLIGHT].standing
    doubt = play.judge.scenarios[PREFLIGHT].doubt
    if prompt.exchanges and not doubt:
        script, request = next(iter(program.scripts)), prompt.exchanges[0].request
        others = (e.request for e in prompt.requests if e.kind == "scripted" and e not in prompt.exchanges)
        side = tuple(Shape.of(other, script) for other in others)
        facts = replace(
            facts,
            offered=request.tools,
            tools=discover(request.tools, context.target),
            shapes=replace(facts.shapes, conversation=Shape.of(request, script), side=side),
            streams_deltas=prompt.turn is not None and any(m.streamed_text for m in prompt.turn.messages),
        )
    if status == "pass":
        return facts
    reason = doubt or ("the first turn failed" if program.state.arrivals else NO_REQUEST)
    return replace(
        facts, no_turns_because=reason, unusable_because=reason if play.scenario is FIRST_TASK else None
    )


def evidence_of(play: Play) -> set[Evidence]:
    frames = islice(frames_in(play.judge.entries), 1000)
    return {evidence for _, frame in frames if (evidence := detection.evidence_in(frame))}


@dataclass
class Probe:
    """Looks for what only some revisions do."""

    evidence: set[Evidence] = field(default_factory=set)
    had_a_handshake: bool = True
    answers_unknown_methods: bool = True

    async def run(self, context: RunContext, party: str) -> None:
        async with playing(context, FIRST_OF_PARTY[party]) as play:
            sandbox = context.sandbox(needs_shell=False)
            if party == "headless":
                await play.attempt(lambda: self._of_command(Oneshot(play.driver, sandbox)))
            else:
                await play.server.start(sandbox)
                await play.attempt(lambda: self._of_server(play))

    async def _of_server(self, play: Play) -> None:
        server, self.had_a_handshake = play.server, False
        try:
            await self._handshake(server)
        except Stopped:
            await server.restart()
            await server.initialize()
        self.had_a_handshake, session = True, server.session()
        ended = await play.attempt(lambda: session.run(Reply(calls=[UNKNOWN_TOOL]), HELLO))
        self.evidence |= evidence_of(play)
        if ended.status == "stopped":
            await server.restart()
            await server.initialize()
        self.answers_unknown_methods = False
        refuses_unknown_methods = (await server.call(UNKNOWN_METHOD)).refused
        self.answers_unknown_methods = True
        call = await server.call("session/wait", {"sessionId": session.id}, malformed=True)
        if call.accepted and refuses_unknown_methods:
            self.evidence.add(detection.SESSION_CONTROL)

    async def _handshake(self, server: Server) -> None:
        for effort in ("", "high"):  # a server that refuses every unknown member refuses the good value too
            call = await server.call(
                "initialize", server.initialize_params(reasoningEffort=effort), malformed=True
            )
            if call.accepted:
                if effort:
                    self.evidence.add(detection.CHECKS_EFFORT)
                return
        raise Stopped

    async def _of_command(self, command: Oneshot) -> None:
        task = _numbered(HELLO)
        await command.start(["-"], task, stdin=task.text + "\n")
        await command.finished("headless.stdin-task")
        if command.task.exchanges:
            self.evidence.add(detection.STDIN_TASK)


def advice(context: RunContext, probe: Probe, play: Play) -> Iterator[str]:
    """What may be wrong with the set-up, rather than with the server."""
    facts, stderr = context.facts, play.driver.program.state.stderr.decode(errors="replace")
    if facts.no_turns_because == NO_REQUEST:
        yield HOW_TO_POINT_AT_THE_FAKE
    if doubt := play.judge.scenarios[PREFLIGHT].doubt:
        yield f"No turn can be judged: {doubt}."
    if not probe.had_a_handshake and not facts.unusable_because:
        yield ONE_AT_A_TIME
    credentials = {name for name, value in os.environ.items() if is_credential(name, value)}
    withheld = sorted(
        name for name in credentials - {*context.target.env, "DEEPSEEK_API_KEY"} if name in stderr
    )
    if withheld and (facts.unusable_because or facts.no_turns_because):
        yield f"Withheld from the server as credentials: {listed(withheld)}. --env NAME passes one on."
