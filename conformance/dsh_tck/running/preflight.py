"""The plainest turn, which comes first and sets what the run knows; and a probe for the revision.

The probe runs in a process of its own and its findings are dropped: the suite has a scenario for
each thing that it tries.
"""

import os
from collections.abc import Iterator

from dsh_fake_llm import Gate, Reply
from dsh_tck.core import wire
from dsh_tck.core.secrets import is_credential
from dsh_tck.core.text import listed
from dsh_tck.drive.bench import Bench
from dsh_tck.drive.case import Stopped, Untested
from dsh_tck.drive.launch import Launch
from dsh_tck.drive.oneshot import Oneshot
from dsh_tck.drive.prompt import PLAIN_TEXT, Prompt
from dsh_tck.drive.server import UNKNOWN_METHOD, Server
from dsh_tck.drive.tools import discover
from dsh_tck.judge import detection
from dsh_tck.judge.detection import Evidence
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


def _learn_from(bench: Bench, prompt: Prompt) -> None:
    if prompt.exchanges:
        bench.facts.reached_model = True
        bench.facts.offers_tools = bool(prompt.exchanges[0].request.tools)
        bench.facts.tools = discover(prompt.exchanges[0].request.tools, bench.target.tools)


async def _first_turn(server: Server) -> None:
    bench, gate, session = server.case.bench, Gate(), server.session()
    prompt = await session.send(Reply(HELLO.text, hold=gate))
    await session.reached(gate)
    await session.acknowledged(prompt)
    await session.settled()
    _learn_from(bench, prompt)
    if prompt.turn is None or prompt.turn.outcome == "error":
        raise Untested("the first turn failed")
    bench.facts.streams_deltas = any(message.streamed_text for message in prompt.turn.messages)


async def _first_task(command: Oneshot) -> None:
    task, _ = await command.run(HELLO)
    _learn_from(command.case.bench, task)


FIRST_TURN = Scenario("preflight", "Runs the plainest turn, on which all others depend.", (), _first_turn)
FIRST_TASK = Scenario(
    "preflight", "Runs the plainest task, on which all others depend.", (), _first_task, "headless"
)


async def first_steps(play: Play) -> Server | None:
    """Plays the preflight and sets the facts. Returns the server if it can still be shut down."""
    bench, server = play.case.bench, None
    sandbox = bench.sandbox(needs_shell=False)
    if play.scenario.process == "headless":
        await play.body(Oneshot(play.case, sandbox))
    else:
        server = await Server.start(play.case, sandbox)
        if not await play.attempt(server.initialize):
            bench.facts.unusable_because = "the handshake failed"
            return None
        await play.body(server)
    bench.facts.forgiven |= play.case.forgiven
    if play.outcome.status != "pass":
        was_asked = any(launch.llm.exchanges for launch in play.case.launches)
        bench.facts.no_turns_because = "the first turn failed" if was_asked else NO_REQUEST
        if server is None:
            bench.facts.unusable_because = bench.facts.no_turns_because
    return None if play.was_stopped else server


def advice(bench: Bench, stderr: str) -> Iterator[str]:
    """What may be wrong with the set-up, rather than with the server."""
    facts = bench.facts
    if facts.no_turns_because == NO_REQUEST:
        yield HOW_TO_POINT_AT_THE_FAKE
    if facts.probe_failed and not facts.unusable_because:
        yield ONE_AT_A_TIME
    credentials = {name for name, value in os.environ.items() if is_credential(name, value)}
    withheld = sorted(
        name for name in credentials - {*bench.target.env, "DEEPSEEK_API_KEY"} if name in stderr
    )
    if withheld and (facts.unusable_because or facts.no_turns_because):
        yield f"Withheld from the server as credentials: {listed(withheld)}. --env NAME passes one on."


def evidence_of(launch: Launch) -> set[Evidence]:
    frames = (wire.parse_or_none(entry.data) for entry in launch.entries[:1000] if entry.channel == "stdout")
    return set(filter(None, map(detection.evidence_in, frames)))


async def _probe_handshake(server: Server, found: set[Evidence]) -> None:
    call = await server.call("initialize", server.initialize_params(reasoningEffort=""), malformed=True)
    # A server that refuses every unknown member refuses the good value too.
    if call.refused:
        call = await server.call(
            "initialize", server.initialize_params(reasoningEffort="high"), malformed=True
        )
        if call.accepted:
            found.add(detection.CHECKS_EFFORT)
    if call.refused:
        raise Stopped
    server.connection.handshake = call


async def _probe_methods(server: Server, session_id: str, found: set[Evidence]) -> None:
    try:
        is_picky = (await server.call(UNKNOWN_METHOD)).refused
    except Stopped:
        server.case.bench.facts.answers_unknown_methods = False
        raise
    call = await server.call("session/wait", {"sessionId": session_id}, malformed=True)
    if call.accepted and is_picky:
        found.add(detection.SESSION_CONTROL)


async def _probe_server(play: Play, found: set[Evidence]) -> None:
    server = await Server.start(play.case, play.case.bench.sandbox(needs_shell=False))

    async def afresh() -> bool:
        await server.restart()
        return await play.attempt(server.initialize)

    if not await play.attempt(lambda: _probe_handshake(server, found)) and not await afresh():
        play.case.bench.facts.probe_failed = True
        return
    session = server.session()
    has_run = await play.attempt(lambda: session.run(Reply(calls=[UNKNOWN_TOOL]), HELLO))
    found |= evidence_of(server.connection)
    if has_run or not play.was_stopped or await afresh():
        await play.attempt(lambda: _probe_methods(server, session.id, found))


async def _probe_command(command: Oneshot, found: set[Evidence]) -> None:
    task = Prompt.of([PLAIN_TEXT], [HELLO])
    await command.start(["-"], task, stdin=task.texts[0] + "\n")
    await command.finished("headless.stdin-task")
    if task.exchanges:
        found.add(detection.STDIN_TASK)


async def probe(bench: Bench, found: set[Evidence], *, headless: bool) -> None:
    """Adds to `found` what only some revisions do."""
    async with playing(bench, FIRST_TASK if headless else FIRST_TURN) as play:
        if headless:
            command = Oneshot(play.case, bench.sandbox(needs_shell=False))
            await play.attempt(lambda: _probe_command(command, found))
        else:
            await _probe_server(play, found)
