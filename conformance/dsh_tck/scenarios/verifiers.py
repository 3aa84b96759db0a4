"""Steps and checks that many scenarios share."""

import re
from dataclasses import replace
from pathlib import Path

import anyio

from dsh_fake_llm import Gate, Reply, Status, ToolCall
from dsh_tck.core.transcript import ExpectedResponse
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Untested, current_driver, expect_that
from dsh_tck.drive.held_command import HeldCommand
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.oracle.tool_calls import is_in_result
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.state import PromptState

INVALID_PARAMS = -32602
PATIENCE_FOR_LONG_OUTPUT = 3
"""A shell on a pseudo-terminal takes many seconds for a megabyte."""
UNKNOWN_TOOL = ToolCall("tck_no_such_tool", {"why": "Every server can run a step with this call."})
DONE = Reply("Done.")
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAIAAAASFvFNAAAAEElEQVR42mP4z8AAQQxwFgBB0gX7b/EWxwAAAABJRU5ErkJggg=="
JPEG = (
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////"
    "////////////////////wAALCAAEAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAP/EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAI"
    "AQEAAD8AP//Z"
)
IMAGES = [
    {"type": "image", "data": data, "mimeType": f"image/{kind}"}
    for kind, data in (("png", PNG), ("jpeg", JPEG))
]
REFUSAL = Reply(fault=Status(400, "The request was not understood."))


def at_once(code: int, times: int = 1) -> Reply:
    """A status that asks for no delay, which spares servers that honour that their back-off."""
    return Reply(fault=Status(code, "Try again.", {"Retry-After": "0"}), times=times)


def expect_refused(requirement: str, call: Call, what: str) -> bool:
    current_driver.get().record(ExpectedResponse(requirement, call.at, what, "error"))
    return call.refused


def expect_accepted(requirement: str, call: Call, what: str) -> bool:
    current_driver.get().record(ExpectedResponse(requirement, call.at, what, "result"))
    return call.accepted


def expect_code(requirement: str, call: Call, code: int, what: str) -> None:
    current_driver.get().record(ExpectedResponse(requirement, call.at, what, "error", code))


def must_accept(requirement: str, call: Call, what: str) -> None:
    """A refusal shows something only on a server that accepts the valid twin of the request."""
    if not expect_accepted(requirement, call, what):
        raise Untested(f"{what} was refused")


async def hold_turn(session: Session, reply: Reply | None = None) -> tuple[PromptState, Gate]:
    """Starts a turn and returns while the model holds its reply."""
    gate = Gate()
    prompt = await session.send(replace(reply or Reply("Held."), hold=gate))
    await session.reached(gate)
    return prompt, gate


async def hold_tool(session: Session) -> HeldCommand:
    """Starts a turn and returns while its shell command runs."""
    command = session.server.held_command()
    await session.send(Reply(calls=[command.call]), Reply("The command has ended."))
    await session.until(lambda: command.is_running, "running the command")
    return command


async def queue(session: Session, *replies: Reply) -> None:
    """Sends one prompt for each reply, and returns when the server has them all."""
    for prompt in [await session.send(reply) for reply in replies]:
        await session.acknowledged(prompt)
    await session.server.round_trip()


async def let_time_pass(seconds: float, unless: Gate | None = None) -> None:
    """For a stimulus that is a stretch of time. A slow machine can hide a fault, but not make one."""
    with anyio.move_on_after(seconds):
        await (unless or Gate()).reached()


async def start_again(server: Server, **changes: str) -> None:
    """Kills the process if it still runs."""
    await server.restart()
    await server.initialize(**changes)


def has_completed(prompt: PromptState) -> bool:
    return prompt.turn is not None and prompt.turn.outcome == "completed"


def was_told(prompt: PromptState, text: str) -> bool:
    """Whether the model got this text in the prompt's turn."""
    return any(text in message.text for exchange in prompt.exchanges for message in exchange.request.messages)


def result_text(prompt: PromptState) -> str:
    """What the first tool call of a settled prompt gave."""
    result = prompt.turn.tools[0].result if prompt.turn and prompt.turn.tools else None
    if result is None or result.is_error:
        raise Untested("the shell command did not run")
    return result.text


async def inherits_stdin(session: Session) -> bool:
    prompt = await session.run(Reply(calls=[session.tools.shell("ls -lLi /dev/stdin; true")]), DONE)
    return re.search(rf"\b{session.server.driver.program.stdin_identity} p", result_text(prompt)) is not None


async def expect_directory(requirement: str, session: Session, directory: Path) -> None:
    prompt = await session.run(Reply(calls=[session.tools.where()]), Reply("So that is where."))
    expect_ran_in(requirement, prompt, directory)


async def expect_directory_of_a_child(requirement: str, session: Session, directory: Path) -> bool:
    """Whether the child could be asked."""
    where = session.tools.where()
    child = session.tools.delegate(Reply(calls=[where]), Reply("So that is where."))
    await session.run(Reply(calls=[child]), Reply("The child knows."))
    prompt = session.server.child_of(child)
    # Which tools a child gets is the server's choice.
    has_a_shell = any(tool.name == where.name for e in prompt.exchanges for tool in e.request.tools)
    if not (has_a_shell and prompt.turn is not None and prompt.turn.tools):
        return False
    expect_ran_in(requirement, prompt, directory)
    return True


def expect_ran_in(requirement: str, prompt: PromptState, directory: Path) -> None:
    output = result_text(prompt)
    if "in [" in output:  # else the output is lost, which has been reported
        is_there = is_in_result(f"in [{directory}]", output)
        expect_that(requirement, is_there, f"a command that runs in {directory}", show(output))
