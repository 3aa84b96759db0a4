"""The values in events. The oracle compares most of them in every turn."""

import time

from dsh_fake_llm import Gate, Reply, Usage
from dsh_tck.core.transcript import frames_in
from dsh_tck.core.wire import Json, member, objects, show, whole
from dsh_tck.drive.driver import Untested, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import UNKNOWN_TOOL, hold_tool, hold_turn, let_time_pass

HELD_MILLISECONDS = 1000
ROUNDING_MILLISECONDS = 50
CLOCK_TOLERANCE_SECONDS = 600
LAST_WORD = "answer."


@scenario("message.usage", seconds=1)
async def usage_of_each_reply(session: Session) -> None:
    """Each reply has counts of its own, some cached and some of a failed attempt. The last has none."""
    first = Reply(calls=[UNKNOWN_TOOL], usage=Usage(120, 31))
    await session.run(first, Reply("Counted.", usage=Usage(45, 7, cached_tokens=128)))
    empty = Reply(usage=Usage(500, 0))
    await session.run(empty, Reply("Counted again.", usage=Usage(0, 4712, cached_tokens=192)))
    turn = (await session.run(Reply("Not counted."))).turn
    for message in turn.messages if turn else ():
        is_stale = (whole(member(message.usage, "outputTokens")) or 0) >= 4712  # an estimate is free
        expect_that(
            "message.usage", not is_stale, "no counts of an earlier reply", show(message.usage), message.at
        )


@scenario(
    "message.values", "message.tool-calls", "message.source", "message.chunks-agree", "event.message-ids"
)
async def values_of_messages(session: Session) -> None:
    """In each of two turns the model reasons, speaks and calls twice, calls alone, and answers."""
    for _ in range(2):
        full = Reply(["Let me ", "look."], ["Hm", "m."], [UNKNOWN_TOOL, UNKNOWN_TOOL], usage=Usage(9, 4))
        await session.run(full, Reply(calls=[UNKNOWN_TOOL]), Reply("Seen."))


def event_at(server: Server, at: int) -> Json:
    _, frame = next(frames_in(server.driver.judge.entries, at), (at, None))
    return member(frame, "params", "event")


def time_of(server: Server, at: int) -> int:
    if (stamp := whole(member(event_at(server, at), "time"))) is None or stamp < 10**11:
        raise Untested("an event has no time in milliseconds")
    return stamp


def expect_time_between(server: Server, turn_at: int, at: int, event_type: str) -> None:
    passed = time_of(server, at) - time_of(server, turn_at)
    expected = f"{event_type} at least {HELD_MILLISECONDS} ms after turn/start"
    expect_that("event.time", passed >= HELD_MILLISECONDS, expected, f"{passed} ms", at)


@scenario("event.time", seconds=1)
async def time_moves_on(session: Session) -> None:
    """The model holds its reply for more than a second."""
    prompt, _ = await hold_turn(session)
    await let_time_pass(HELD_MILLISECONDS / 1000 + 0.1)
    await session.settled()
    if prompt.turn is None or (ended_at := prompt.turn.ended_at) is None:
        raise Untested("the turn did not end")
    for message in prompt.turn.messages:
        expect_time_between(session.server, prompt.turn.at, message.at, "assistant/message")
    expect_time_between(session.server, prompt.turn.at, ended_at, "turn/end")
    offset = time_of(session.server, ended_at) / 1000 - time.time()
    is_now = abs(offset) < CLOCK_TOLERANCE_SECONDS
    expect_that("event.time", is_now, "the time of this machine", f"{offset:+.0f} s from it", ended_at)


@scenario("event.time-of-a-result", "event.time", needs="shell", seconds=1)
async def time_moves_on_during_a_command(session: Session) -> None:
    """A command runs for more than a second."""
    command = await hold_tool(session)
    await let_time_pass(HELD_MILLISECONDS / 1000 + 0.1)
    command.release()
    for turn in (await session.settled()).turns:
        if result := turn.tools[0].result if turn.tools else None:
            expect_time_between(session.server, turn.at, result.at, "tool/result")


def time_of_last_text(stream: Json) -> int | None:
    """None unless text ends in a packed run whose times are whole numbers."""
    runs = [run for run in objects(stream) if run.get("type") == "text-chunks"]
    run = next((run for run in runs if LAST_WORD in str(run.get("texts"))), {})
    gaps = run.get("dt")
    numbers = [whole(each) for each in (run.get("time0"), *gaps)] if isinstance(gaps, list) else [None]
    return None if None in numbers else sum(filter(None, numbers))


@scenario("message.stream-times", process="exclusive", seconds=2)
async def pause_shows_in_a_packed_run(session: Session) -> None:
    """The model pauses for more than a second in the middle of its text."""
    gate, server = Gate(), session.server
    await session.run(Reply("Warmed up."))  # or a slow first request could pass for the pause
    await session.send(Reply(["A ", "slow ", "and ", "late ", LAST_WORD], hold=gate, hold_after=2))
    await session.reached(gate)
    await let_time_pass(HELD_MILLISECONDS / 1000 + 0.1)
    for turn in (await session.settled()).turns:
        for message in turn.messages:
            if last := time_of_last_text(member(event_at(server, message.at), "data", "stream")):
                earliest, latest = time_of(server, turn.at) + HELD_MILLISECONDS, time_of(server, message.at)
                expected = f"time0 and dt that add up to between {earliest} and {latest}"
                holds = earliest <= last <= latest + ROUNDING_MILLISECONDS
                expect_that("message.stream-times", holds, expected, str(last), message.at)
