"""The pause before a retry, and what the server says of it. A slow machine only lengthens a pause."""

import time
from dataclasses import replace
from email.utils import formatdate

from dsh_fake_llm import Gate, Reply, Status
from dsh_tck.core.transcript import frames_in
from dsh_tck.core.wire import Json, member, show, whole
from dsh_tck.drive.driver import exercised, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.oracle.failures import CLOCK_TOLERANCE
from dsh_tck.scenarios.model_faults import PASSING, RECOVERED
from dsh_tck.scenarios.registry import LAST, scenario
from dsh_tck.scenarios.verifiers import at_once, let_time_pass

SHORTEST_PAUSE = 0.05
SLOW_DOWN = Reply(fault=Status(429, "Slow down.", {"Retry-After": "1"}))


@scenario("model.backs-off", process="exclusive", seconds=LAST)
async def pause_before_a_retry(server: Server) -> None:
    """Four attempts get 500, with no `Retry-After`. Only a burst of retries is waited for."""
    await server.prove_alive()
    bursts: list[str] = []
    gates: list[Gate] = []
    # A busy machine can make a burst look slow, and chance can make pauses short.
    while len(bursts) < 2 and len(gates) < (12 if any(gate.is_reached for gate in gates) else 3):
        gates.append(gate := Gate())
        prompt = await server.session().send(replace(PASSING["500"], times=4), replace(RECOVERED, hold=gate))
        await let_time_pass(6 * SHORTEST_PAUSE, unless=gate)
        times = [server.driver.program.state.arrivals[exchange] for exchange in prompt.exchanges]
        if len(times) > 3 and (span := times[-1] - times[0]) < SHORTEST_PAUSE * (len(times) - 1):
            bursts.append(f"{len(times)} attempts in {span * 1000:.0f} ms")
    expect_that("model.backs-off", len(bursts) < 2, "pauses between attempts", ", and ".join(bursts))


@scenario("model.retry-after", seconds=1)
async def retry_after_header(session: Session) -> None:
    """The model answers 429 and asks for a second's pause."""
    prompt = await session.run(SLOW_DOWN, RECOVERED)
    if len(prompt.exchanges) == 1:
        exercised("model.retry-after")  # not retrying is not retrying early


@scenario("model.retry-after-a-date", "model.retry-after", process="exclusive", seconds=3)
async def retry_after_a_date(session: Session) -> None:
    """The model answers 503, and names a moment two to three seconds ahead."""
    await session.run(Reply("Warmed up."))  # or the moment could pass before the first request
    moment = int(time.time()) + 3
    due = time.monotonic() + moment - time.time()
    status = Status(503, "Come back later.", {"Retry-After": formatdate(moment, usegmt=True)})
    for retry in (await session.run(Reply(fault=status), RECOVERED)).exchanges[1:]:
        early = due - session.server.driver.program.state.arrivals[retry]
        expect_that(
            "model.retry-after", early < CLOCK_TOLERANCE, "a retry after that date", f"{early:.1f} s before"
        )


def retry_events(session: Session, start: int) -> list[tuple[int, Json]]:
    events = []
    for at, frame in frames_in(session.server.driver.judge.entries, start):
        event = member(frame, "params", "event")
        if member(frame, "params", "sessionId") == session.id and member(event, "type") == "llm/retry":
            events.append((at, member(event, "data")))
    return events


def expect_true_count(data: Json, number: int, at: int) -> None:
    if (retry := whole(member(data, "retry"))) is not None:
        expect_that("model.retry-events", retry == number, f"retry {number}", f"retry {retry}", at)
    if (most := whole(member(data, "maxRetries"))) is not None:
        expect_that("model.retry-events", number <= most, f"maxRetries of {number} or more", show(most), at)


def expect_true_delay(data: Json, asked: float, waited: float, at: int) -> None:
    """A server may announce the pause before it adds jitter, so a factor of two is let through."""
    if isinstance(delay := member(data, "delayMs"), int | float):
        is_true = min(asked, waited) / 2 <= delay / 1000 <= waited * 2 + CLOCK_TOLERANCE
        expect_that("model.retry-events", is_true, f"delayMs near {waited * 1000:.0f}", show(delay), at)


@scenario("model.retry-events", seconds=2)
async def retries_are_announced_truly(session: Session) -> None:
    """The model answers 429 twice, asking for a second's pause and then for none."""
    prompt = await session.run(SLOW_DOWN, at_once(429), RECOVERED)
    exercised("model.retry-events")  # a server need send none
    times = [session.server.driver.program.state.arrivals[exchange] for exchange in prompt.exchanges]
    events = retry_events(session, prompt.turn.at) if prompt.turn else []
    if len(events) == 2 and len(times) == 3:
        for index, (at, data) in enumerate(events):
            expect_true_count(data, index + 1, at)
            expect_true_delay(data, 1 if index == 0 else 0, times[index + 1] - times[index], at)


@scenario("model.retries-as-announced", "model.retry-events", seconds=2)
async def last_retry_is_the_announced_one(session: Session) -> None:
    """The model answers 503 seven times, asking for no pause."""
    prompt = await session.run(at_once(503, times=7), RECOVERED)
    exercised("model.retry-events")
    if prompt.turn and prompt.turn.outcome == "error":
        made = len(prompt.exchanges) - 1
        for at, data in retry_events(session, prompt.turn.at)[-1:]:
            if (most := whole(member(data, "maxRetries"))) is not None:
                expected = f"{most} retries, as maxRetries says"
                expect_that("model.retry-events", made == most, expected, f"{made} retries", at)
