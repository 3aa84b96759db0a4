"""The built-in snapshots. Gates decide every race, so each has one trace on a given server."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dsh_fake_llm import Gate, Reply, Status, Usage
from dsh_tck.core.prompt import MARKER, Prompt
from dsh_tck.drive.server import Session
from dsh_tck.scenarios import Scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL

FIRST, SECOND, THIRD, TASK = (f"{name} {MARKER}" for name in ("First.", "Second.", "Third.", "The task."))
DONE = Reply("Done.")
BUILT_IN: list[Scenario] = []

Body = Callable[[Session], Awaitable[None]]


def snapshot(name: str, needs: str = "") -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        scenario = Scenario(name, body.__doc__ or "", (), lambda server: body(server.session()), "shared")
        BUILT_IN.append(replace(scenario, needs=frozenset(needs.split()), unconfined=True, runs_turns=True))
        return body

    return register


@snapshot("plain-turn")
async def plain_turn(session: Session) -> None:
    """One prompt and a streamed answer."""
    await session.run(Reply(["Hello, ", "world."], usage=Usage(10, 2)), text=FIRST)


@snapshot("two-turns")
async def two_turns(session: Session) -> None:
    """A second prompt after the session has gone idle."""
    await session.run(Reply("One."), text=FIRST)
    await session.run(Reply("Two."), text=SECOND)


@snapshot("reasoning")
async def reasoning(session: Session) -> None:
    """The model reasons, then answers."""
    await session.run(Reply(["The ", "answer."], reasoning=["A ", "thought."]), text=FIRST)


@snapshot("tool-call", needs="shell")
async def tool_call(session: Session) -> None:
    """The model speaks and runs a command."""
    await session.run(Reply("Let me look.", calls=[session.tools.echo("one")]), DONE, text=FIRST)


@snapshot("two-tool-calls", needs="shell")
async def two_tool_calls(session: Session) -> None:
    """One reply runs two commands."""
    await session.run(Reply(calls=[session.tools.echo("one"), session.tools.echo("two")]), DONE, text=FIRST)


@snapshot("unknown-tool")
async def unknown_tool(session: Session) -> None:
    """The model calls a tool that does not exist."""
    await session.run(Reply(calls=[UNKNOWN_TOOL]), DONE, text=FIRST)


@snapshot("queue")
async def queue(session: Session) -> None:
    """Two prompts arrive while the model holds the first reply."""
    gate = Gate()
    await session.send(Reply("One.", hold=gate), text=FIRST)
    await session.reached(gate)
    for reply, text in ((Reply("Two."), SECOND), (Reply("Three."), THIRD)):
        await session.acknowledged(await session.send(reply, text=text))
        await session.server.round_trip()
    await session.settled()


@snapshot("failure")
async def failure(session: Session) -> None:
    """The model refuses a request, and the next turn works."""
    await session.run(REFUSAL, text=FIRST)
    await session.run(DONE, text=SECOND)


@snapshot("retry")
async def retry(session: Session) -> None:
    """The model answers 503, then well."""
    await session.run(Reply(fault=Status(503, "Overloaded.")), DONE, text=FIRST)


@snapshot("broken-stream")
async def broken_stream(session: Session) -> None:
    """The model's stream ends in mid-sentence."""
    await session.run(Reply("Doomed wo", fault="truncate"), DONE, text=FIRST)


@snapshot("length-stop")
async def length_stop(session: Session) -> None:
    """The reply hits the token cap."""
    await session.run(Reply("Cut o", length=True), text=FIRST)


@snapshot("two-sessions")
async def two_sessions(session: Session) -> None:
    """A second session runs a turn while the model holds the first one's reply."""
    gate = Gate()
    await session.send(Reply("Slow.", hold=gate), text=FIRST)
    await session.reached(gate)
    await session.server.session().run(Reply("Quick."), text=SECOND)
    await session.settled()


async def _delegate(session: Session, reply: Reply) -> None:
    await session.run(
        Reply(calls=[session.tools.delegation_to(Prompt.of([TASK], [reply]))]), DONE, text=FIRST
    )
    await session.server.round_trip()  # the child's end may yet wake the parent
    await session.settled()


@snapshot("child", needs="subagent")
async def child(session: Session) -> None:
    """The model delegates once."""
    await _delegate(session, Reply("The child's answer."))


@snapshot("child-fails", needs="subagent")
async def child_fails(session: Session) -> None:
    """The model refuses the child's request."""
    await _delegate(session, REFUSAL)
