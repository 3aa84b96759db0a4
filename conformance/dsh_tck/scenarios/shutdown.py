"""The ways in which a server ends: `shutdown`, the end of stdin, and signals."""

import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial

from dsh_fake_llm import Gate, Reply, Status, ToolCall
from dsh_tck.core.lines import describe_exit
from dsh_tck.core.transcript import ForSession, ForSign
from dsh_tck.drive.driver import expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.missing import STARTING
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import hold_tool, hold_turn, let_time_pass, queue

ORDERLY = ("shutdown.answered", "shutdown.exits", "shutdown.exit-code")
WRAPPER_HINT = " (a wrapper script must `exec` the server)"


async def shut_down(server: Server, state: str) -> None:
    await server.shutdown(state)


async def close_stdin(server: Server, state: str) -> None:
    if (code := await server.close_stdin(state)) is not None:
        expect_that("exit.eof-code", code == 0, "exit code 0", describe_exit(code))


async def terminate(server: Server, state: str) -> None:
    if (code := await server.send_signal(signal.SIGTERM, state)) is not None:
        expect_that(
            "exit.on-sigterm", code == 0, "exit code 0", describe_exit(code) + WRAPPER_HINT * (code < 0)
        )


async def interrupt(server: Server, state: str) -> None:
    if (code := await server.send_signal(signal.SIGINT, state)) is not None:
        # A shell reports death by SIGINT as 130 too.
        expect_that("exit.on-sigint", code in (130, -signal.SIGINT), "exit code 130", describe_exit(code))


Ending = Callable[[Server, str], Awaitable[None]]


async def end_in_mid_turn(session: Session, end: Ending, reply: Reply | None = None) -> None:
    prompt, _ = await hold_turn(session, reply)
    await end(session.server, "model")
    await expect_hang_up(session.server, prompt)
    if (turn := session.observed.lifecycle.last_turn) is not None:
        expected, actual = "no completed for a turn whose reply was cut off", turn.ending
        expect_that("model.failure-is-error", turn.outcome != "completed", expected, actual, turn.ended_at)


def expect_no_new_request(server: Server, count_before: int) -> None:
    count = sum(len(prompt.exchanges) for prompt in server.driver.program.state.prompts)
    expected, actual = "no further model request", f"{count - count_before} more"
    expect_that("shutdown.starts-nothing", count <= count_before, expected, actual)


async def expect_hang_up(server: Server, prompt: PromptState) -> None:
    if server.exit_code is not None:
        wait = ForSign("exit.hangs-up", "the model connection to close")
        await server.driver.wait(wait, lambda: prompt.reply_state != "held", outlives_process=True)


@scenario("shutdown.before-initialize", *ORDERLY, process="uninitialized")
async def shutdown_first(server: Server) -> None:
    """Sends `shutdown` as the first request."""
    call = server.request("shutdown")
    await server.started(call)
    await server.exited_after_shutdown()


@scenario("shutdown.when-idle", *ORDERLY, process="exclusive")
async def shutdown_when_idle(server: Server) -> None:
    """Sends `shutdown`, with empty params, after a turn."""
    await server.prove_alive()
    server.request("shutdown", {})
    await server.exited_after_shutdown()


@scenario("shutdown.in-mid-turn", *ORDERLY, "exit.hangs-up", "shutdown.starts-nothing", process="exclusive")
async def shutdown_in_mid_turn(session: Session) -> None:
    """Sends `shutdown` while the model holds a reply and another prompt is queued."""
    prompt, _ = await hold_turn(session)
    await queue(session, Reply("Never wanted.", hold=Gate()))
    await session.server.shutdown("model")
    expect_no_new_request(session.server, 1)
    await expect_hang_up(session.server, prompt)


@scenario("shutdown.in-mid-stream", *ORDERLY, "exit.hangs-up", process="exclusive")
async def shutdown_in_mid_stream(session: Session) -> None:
    """Sends `shutdown` when half of a reply has been streamed."""
    await end_in_mid_turn(session, shut_down, Reply(["First half, ", "second half."], hold_after=1))


async def end_in_a_back_off(server: Server, end: Ending) -> None:
    """A server may give up at once on the longest pause, and sit out the others within its time."""
    for seconds in ("10", "60", "4"):
        session, pause = server.session(), Reply(fault=Status(429, "Slow down.", {"Retry-After": seconds}))
        prompt = await session.send(pause, Reply("Never wanted.", hold=Gate()))
        await session.until(partial(_was_answered, prompt), "asking the model")
    await server.round_trip()
    await let_time_pass(0.1)
    told_at = time.monotonic()
    await end(server, "back-off")
    # A retry that was due before the server could have heard is no fault.
    late = [at - told_at for at in server.driver.program.state.arrivals.values() if at > told_at + 3]
    actual = f"a retry {max(late, default=0):.0f} s later"
    expect_that("shutdown.starts-nothing", not late, "no further model request", actual)


def _was_answered(prompt: PromptState) -> bool:
    return prompt.reply_state != ""


@scenario("shutdown.before-a-retry", *ORDERLY, process="exclusive")
async def shutdown_in_a_back_off(server: Server) -> None:
    """Sends `shutdown` after the model has asked for pauses of 4 s to a minute."""
    await end_in_a_back_off(server, shut_down)


@scenario("exit.eof-before-a-retry", "exit.on-eof", process="exclusive")
async def stdin_ends_in_a_back_off(server: Server) -> None:
    """Closes stdin after the model has asked for pauses of 4 s to a minute."""
    await end_in_a_back_off(server, close_stdin)


@scenario("shutdown.with-a-child", *ORDERLY, "exit.hangs-up", process="exclusive", needs="subagent")
async def shutdown_cuts_off_a_child(session: Session) -> None:
    """Sends `shutdown` while the model holds the reply of a child."""
    gate = Gate()
    child = session.tools.delegate(Reply("Never sent.", hold=gate))
    await session.send(Reply(calls=[child]), Reply("The parent."))
    await session.reached(gate)
    await session.server.shutdown("child")
    await expect_hang_up(session.server, session.server.child_of(child))


@scenario("shutdown.twice", *ORDERLY, process="exclusive")
async def shutdown_twice(server: Server) -> None:
    """Sends `shutdown` twice in one write."""
    with server.one_write():
        server.request("shutdown")
        server.request("shutdown")
    await server.exited_after_shutdown("twice")


@scenario("shutdown.needs-id", process="exclusive")
async def shutdown_as_a_notification(server: Server) -> None:
    """Sends `shutdown` with no id, and then goes on."""
    server.stimulus("shutdown.needs-id")
    server.write(b'{"jsonrpc":"2.0","method":"shutdown"}\n')
    await server.prove_alive()
    await server.round_trip()


@scenario("shutdown.no-later-prompt", process="exclusive")
async def prompt_after_shutdown(session: Session) -> None:
    """Sends `shutdown` and a prompt in one write."""
    with session.server.one_write():
        session.server.request("shutdown")
        prompt = await session.send(Reply("Too late."))
    await session.server.exited_after_shutdown()
    expect_that("shutdown.no-later-prompt", not prompt.exchanges, "no model request", "the prompt was run")


@scenario("exit.eof-before-initialize", "exit.on-eof", "exit.eof-code", process="uninitialized")
async def stdin_is_empty(server: Server) -> None:
    """Closes stdin without sending anything."""
    await close_stdin(server, STARTING)


@scenario("exit.eof-in-mid-frame", "exit.on-eof", "exit.eof-code", process="exclusive")
async def stdin_ends_inside_a_frame(server: Server) -> None:
    """Closes stdin after a turn and half a frame."""
    await server.prove_alive()
    server.write(b'{"jsonrpc":"2.0","id":"cut","meth')
    await close_stdin(server, "")


@scenario("exit.eof-in-mid-turn", "exit.on-eof", "exit.eof-code", "exit.hangs-up", process="exclusive")
async def stdin_ends_in_mid_turn(session: Session) -> None:
    """Closes stdin while the model holds a reply."""
    await end_in_mid_turn(session, close_stdin)


@scenario(
    "exit.{}-in-mid-turn",
    "exit.on-{}",
    "exit.hangs-up",
    process="exclusive",
    each={"sigterm": terminate, "sigint": interrupt},
)
async def signal_in_mid_turn(session: Session, end: Ending) -> None:
    """Sends {} while the model holds a reply."""
    await end_in_mid_turn(session, end)


@scenario("exit.sigterm-when-idle", "exit.on-sigterm", process="exclusive")
async def sigterm_when_idle(server: Server) -> None:
    """Sends SIGTERM while the server waits for input."""
    await server.prove_alive()
    await terminate(server, "")


@scenario(
    "exit.{}-with-a-tool",
    "exit.no-tool-left",
    process="exclusive",
    seconds=6,
    each={"shutdown": shut_down, "eof": close_stdin, "sigterm": terminate, "sigint": interrupt},
)
async def end_while_a_tool_runs(session: Session, end: Ending) -> None:
    """Ends the server by {} while a shell command runs."""
    command = await hold_tool(session)
    await end(session.server, "tool")
    if session.server.exit_code is not None:
        expect_no_new_request(session.server, 1)
        await command.ended()


@scenario("exit.with-stubborn-tools", "exit.no-tool-left", process="exclusive", seconds=6)
async def end_while_stubborn_tools_run(server: Server) -> None:
    """Sends `shutdown` while commands that ignore SIGTERM run: in two sessions, and in a child."""
    commands = [server.held_command(prelude='trap "" TERM INT HUP; ') for _ in range(3)]
    calls: list[ToolCall] = [command.call for command in commands]
    if "subagent" in server.facts.tools:
        calls[2] = server.tools.delegate(Reply(calls=[calls[2]]), Reply("Never wanted."))
    for command, call in zip(commands, calls, strict=True):
        session = server.session()
        await session.send(Reply(calls=[call]), Reply("Never wanted."))
        # A child may have no shell.
        await server.driver.wait(
            ForSession(session.id, until_idle=False), partial(getattr, command, "is_running")
        )
    await server.shutdown("tool")
    for command in commands if server.exit_code is not None else ():
        if command.is_running:
            await command.ended()
