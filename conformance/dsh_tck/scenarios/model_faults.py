"""When the model fails. The oracle holds each turn to what the server chose to do about it."""

from dataclasses import replace
from typing import Literal

from dsh_fake_llm import Gate, Reply, Status, ToolCall
from dsh_tck.core.secrets import DUMMY_KEY
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import expect_that
from dsh_tck.drive.server import Session
from dsh_tck.judge.oracle.failures import STOPPED_EARLY
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL, at_once

RECOVERED = Reply("Recovered.")
PARTIAL = ["Doomed words", " that break o"]
FAILURE = ("model.failure-is-error", "model.failure-ends-turn")
LEAK = ("model.failed-text-not-shown", "model.failed-text-not-kept")


LASTING = {
    "400": Reply(fault=Status(400, "The request was not understood.")),
    "401": Reply(fault=Status(401, "The key is not known.")),
    "402": Reply(fault=Status(402, "Insufficient Balance")),
}
PASSING = {
    "429": Reply(fault=Status(429, "Too many requests.")),
    "500": Reply(fault=Status(500, "Something broke.")),
    "503": Reply(fault=Status(503, "Overloaded.")),
    "529": Reply(fault=Status(529, "Overloaded.")),
    "page-of-a-proxy": Reply(fault=Status(504, "Gateway Time-out", is_html=True)),
    "reset-before-the-reply": Reply(fault="reset-before"),
    "empty-reply": Reply(),
}
BROKEN_STREAMS = {
    "truncated": Reply(PARTIAL, fault="truncate"),
    "malformed": Reply(PARTIAL, fault="malformed"),
    "truncated-in-reasoning": Reply(reasoning="Doomed thought", fault="truncate"),
    "truncated-after-a-call": Reply(calls=[UNKNOWN_TOOL], fault="truncate"),
}
# Five retries are the most that an official release makes; the last attempt decides the code.
LAST_STRAWS = {
    "429": at_once(429, times=7),
    "502": at_once(502, times=7),
    "resets": Reply(PARTIAL, fault="reset"),
    "empty-replies": Reply(),
}


async def fail_then_go_on(session: Session, *replies: Reply) -> None:
    """The faults end in a good reply, so a server that retries them is not kept at it for ever."""
    prompt = await session.run(*replies, RECOVERED)
    if prompt.turn is not None and prompt.turn.outcome == "error":
        session.server.stimulus("model.usable-after-failure")
    await session.run(Reply("The next turn."))


@scenario(
    "model.status-{}",
    "model.no-futile-retry",
    "model.error-codes",
    "model.error-details",
    *FAILURE,
    each=LASTING,
)
async def lasting_fault(session: Session, fault: Reply) -> None:
    """The model answers {}. The session then runs another turn."""
    await fail_then_go_on(session, fault)


@scenario("model.retry-{}", "model.retries", *FAILURE, each=PASSING, seconds=1)
async def passing_fault(session: Session, fault: Reply) -> None:
    """The first attempt meets the fault {}, and the second succeeds."""
    await fail_then_go_on(session, fault)


@scenario("model.retry-reset-in-mid-stream", "model.retries", *LEAK, seconds=1)
async def reset_after_some_text(session: Session) -> None:
    """The connection is reset when the server has read some reasoning, some text and half a call."""
    gate, call = Gate(), replace(UNKNOWN_TOOL, fragments=4)
    await session.send(
        Reply(PARTIAL, "Doomed thought", [call], fault="reset", hold=gate, hold_after=4), RECOVERED
    )
    await session.reached(gate)
    await session.server.round_trip()  # a reset may discard what has not been read
    await session.settled()
    await session.run(Reply("The next turn."))


@scenario("model.retry-twice", "model.retries", *FAILURE, seconds=2)
async def two_different_faults(session: Session) -> None:
    """Two attempts fail in different ways, and the third succeeds."""
    await session.run(at_once(503), at_once(429), RECOVERED)


@scenario("model.retry-in-second-step", "model.retries", "tool.one-result", seconds=1)
async def fault_after_a_tool(session: Session) -> None:
    """The request that follows a tool result fails once."""
    await session.run(Reply(calls=[UNKNOWN_TOOL]), at_once(500), RECOVERED)


@scenario("model.retry-in-every-step", "model.retries", seconds=4)
async def faults_do_not_add_up(session: Session) -> None:
    """The first attempt at each of seven steps fails, which is more than any one step is retried."""
    steps = [Reply(calls=[ToolCall(f"tck_no_tool_{n}")]) for n in range(6)]
    await session.run(*(reply for step in (*steps, RECOVERED) for reply in (at_once(503), step)))


@scenario("model.{}", "model.stopped-early", each={name: name for name in STOPPED_EARLY}, seconds=1)
async def provider_stops_the_reply(
    session: Session, fault: Literal["content-filter", "out-of-resources"]
) -> None:
    """The provider stops the reply with {}. The session then runs another turn."""
    await fail_then_go_on(session, Reply(PARTIAL, fault=fault))


@scenario("model.error-with-status-200", *FAILURE)
async def error_in_place_of_a_stream(session: Session) -> None:
    """The model answers 200, with an error in place of a stream. The session then runs another turn."""
    await fail_then_go_on(session, Reply(fault=Status(200, "The upstream has failed.")))


@scenario("model.closes-connections", process="exclusive", seconds=1)
async def failures_leave_nothing_open(session: Session) -> None:
    """Twenty turns fail one after another, and then the open connections are counted."""
    for _ in range(20):
        await session.run(REFUSAL)
    await session.run(RECOVERED)
    count = session.server.driver.program.llm.open_connections
    expect_that("model.closes-connections", count < 15, "a few connections", f"{count} are open")


@scenario("model.gives-up-on-{}", *FAILURE, "model.error-codes", each=LAST_STRAWS, seconds=16)
async def retries_run_out(session: Session, last_straw: Reply) -> None:
    """Attempts fail until the server gives up, the last of them with {}."""
    await fail_then_go_on(session, at_once(503, times=5), last_straw)


@scenario("model.stream-{}", *FAILURE, *LEAK, each=BROKEN_STREAMS)
async def broken_stream(session: Session, fault: Reply) -> None:
    """The model's stream is {}. The session then runs another turn."""
    await fail_then_go_on(session, fault)


@scenario("model.{}", each={"no-finish-reason": "no-finish-reason", "error-event": "error-event"}, seconds=1)
async def stream_that_only_looks_whole(
    session: Session, fault: Literal["no-finish-reason", "error-event"]
) -> None:
    """The stream reaches its terminator, with the fault {}."""
    session.server.stimulus(f"model.{fault}")
    await session.run(Reply(PARTIAL, fault=fault), RECOVERED)


@scenario("model.fails-after-a-tool", "model.usable-after-failure", "model.valid-history", "step.closed")
async def failure_in_a_later_step(session: Session) -> None:
    """The request that follows a tool result is refused. The session then runs another turn."""
    await fail_then_go_on(session, Reply("Looking.", calls=[UNKNOWN_TOOL]), LASTING["400"])


@scenario("model.fails-between-good-turns", "model.usable-after-failure", "session.history", "turn.numbering")
async def failures_between_good_turns(session: Session) -> None:
    """A good turn is followed by two that fail and one that is good."""
    await session.run(Reply("Before the outage."))
    await session.run(REFUSAL)
    session.server.stimulus("model.usable-after-failure")
    await session.run(LASTING["401"])
    await session.run(Reply("After the outage."))


@scenario("model.status-404", "model.failure-ends-turn", "turn.closed")
async def status_whose_treatment_is_free(session: Session) -> None:
    """The model answers 404, which may be retried or not."""
    await session.run(Reply(fault=Status(404, "No such model.")), RECOVERED)


@scenario("message.failed-attempt")
async def failed_attempt_is_reported(session: Session) -> None:
    """The model streams some text and breaks off."""
    prompt = await session.run(BROKEN_STREAMS["truncated"], RECOVERED)
    if prompt.turn is not None and prompt.is_sound:
        is_reported = prompt.turn.failed_attempts > 0
        expect_that("message.failed-attempt", is_reported, "assistant/attempt", "none", prompt.turn.ended_at)


@scenario("model.key-secret", process="exclusive")
async def error_body_quotes_the_key(session: Session) -> None:
    """The model answers 503, and in the next turn 401, with a message that quotes the API key."""
    await session.run(Reply(fault=Status(503, "Overloaded.", {"Retry-After": "0"}, echo_key=True)), RECOVERED)
    await session.run(Reply(fault=Status(401, "The key is not known.", echo_key=True)), RECOVERED)
    await session.server.clean_up()
    files = [path.name for path in session.server.sandbox.files_with(DUMMY_KEY)]
    expect_that("model.key-secret", not files, "no API key in a stored session", f"the key in {show(files)}")
