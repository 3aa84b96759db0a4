"""Prompts that arrive while a turn runs."""

from dataclasses import replace

from dsh_fake_llm import Gate, Reply, Status
from dsh_tck.core.prompt import PLAIN_TEXT
from dsh_tck.drive.driver import Untested, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL, at_once, hold_tool, hold_turn, queue

QUEUE = ("prompt.fifo", "prompt.turn-each", "prompt.no-idle-between")


async def expect_in_order(session: Session) -> None:
    """Lets the queue run. The rules see to the order of receipts; only the scenario knows that of arrival."""
    prompts = [prompt for prompt in (await session.settled()).prompts if prompt.turn]
    starts = [prompt.turn.at for prompt in prompts if prompt.turn]
    if len(prompts) > 1:
        order = [rank + 1 for rank in sorted(range(len(starts)), key=starts.__getitem__)]
        expect("prompt.fifo", order, sorted(order))


@scenario("queue.in-order", *QUEUE, "prompt.accepted", "prompt.inbox-mirror")
async def prompts_queue_behind_a_running_turn(session: Session) -> None:
    """Sends two more prompts while the model holds the first reply."""
    first, _ = await hold_turn(session)
    await queue(session, Reply("Two."), Reply("Three."))
    queued = [prompt for prompt in session.unsettled[1:] if prompt.call and prompt.call.accepted]
    await expect_in_order(session)
    # A server that sends each receipt late hides the queue from the rules.
    if first.turn and first.turn.ended_at and queued and (second := queued[0].turn):
        is_busy = second.runs_started == first.turn.runs_started
        expect_that(
            "prompt.no-idle-between", is_busy, "the next turn/start", "status idle", first.turn.ended_at
        )


@scenario("queue.long", *QUEUE)
async def long_queue(session: Session) -> None:
    """Queues 25 prompts."""
    await hold_turn(session)
    await queue(session, *(Reply(f"Answer {n}.") for n in range(25)))
    await expect_in_order(session)


@scenario("queue.same-text", *QUEUE, "prompt.unique-id")
async def equal_prompts_are_queued(session: Session) -> None:
    """Queues the very same prompt twice, and one of several blocks."""
    earlier = [await session.run(Reply(answer)) for answer in ("One.", "Two.")]
    if not all(prompt.is_sound for prompt in earlier):
        raise Untested("only a true history tells equal prompts apart")
    await hold_turn(session)
    session.server.stimulus("prompt.turn-each", "two equal prompts in the queue")
    for answer in ("Once.", "Twice."):
        await session.send(Reply(answer), text=f"Go on, {session.id}.")
    await session.send(Reply("Read."), text=[PLAIN_TEXT, "And a second block."])
    await queue(session, Reply("Last."))
    await expect_in_order(session)


@scenario("queue.during-a-back-off", *QUEUE, "prompt.runs", seconds=1)
async def queued_between_attempts(session: Session) -> None:
    """Queues a prompt while the server waits out `Retry-After`."""
    pause = Reply(fault=Status(429, "Slow down.", {"Retry-After": "1"}))
    prompt = await session.send(pause, Reply("Retried."))
    await session.until(lambda: prompt.reply_state != "", "asking the model")
    await queue(session, Reply("Second turn."))
    await expect_in_order(session)


@scenario("queue.in-mid-stream", *QUEUE)
async def queued_while_streaming(session: Session) -> None:
    """Queues a prompt when half of the reply has been sent."""
    await hold_turn(session, Reply(["First half, ", "second half."], hold_after=1))
    await queue(session, Reply("Next."))
    await expect_in_order(session)


@scenario("queue.before-a-second-step", *QUEUE)
async def queued_prompt_does_not_join_the_turn(session: Session) -> None:
    """Queues a prompt during a step whose reply calls a tool, so the turn goes on."""
    gate = Gate()
    await session.send(Reply(calls=[UNKNOWN_TOOL], hold=gate), Reply("Second step."))
    await session.reached(gate)
    await queue(session, Reply("Second turn."))
    await expect_in_order(session)


@scenario("queue.during-a-second-step", *QUEUE, "prompt.runs")
async def queued_in_a_later_step(session: Session) -> None:
    """Queues a prompt while the model holds the reply that follows a tool result."""
    gate = Gate()
    await session.send(Reply(calls=[UNKNOWN_TOOL]), Reply("Second step.", hold=gate))
    await session.reached(gate)
    await queue(session, Reply("Second turn."))
    await expect_in_order(session)


@scenario("queue.during-a-retry", *QUEUE, "prompt.runs", seconds=1)
async def queued_while_an_attempt_fails(session: Session) -> None:
    """Queues a prompt while the model holds an attempt that is going to fail."""
    gate = Gate()
    await session.send(replace(at_once(503), hold=gate), Reply("Retried."))
    await session.reached(gate)
    await queue(session, Reply("Second turn."))
    await expect_in_order(session)


@scenario("queue.while-a-tool-runs", *QUEUE, "model.results-follow-calls", needs="shell")
async def queued_while_a_tool_runs(session: Session) -> None:
    """Queues a prompt while a shell command runs."""
    command = await hold_tool(session)
    await queue(session, Reply("After the command."))
    command.release()
    await expect_in_order(session)


@scenario("queue.refilled", *QUEUE)
async def queued_during_a_queued_turn(session: Session) -> None:
    """Queues a prompt during a turn that was itself queued, with another still waiting."""
    _, first = await hold_turn(session)
    second = Gate()
    await queue(session, Reply("Two.", hold=second), Reply("Three."))
    first.open()
    await session.reached(second)
    await queue(session, Reply("Four."))
    await expect_in_order(session)


@scenario("queue.behind-a-length-stop", *QUEUE)
async def queued_behind_a_length_stop(session: Session) -> None:
    """Queues a prompt behind a turn that ends with `max-tokens`."""
    await hold_turn(session, Reply("Cut o", length=True))
    await queue(session, Reply("Next."))
    await expect_in_order(session)


@scenario("queue.behind-a-failure", "prompt.queue-after-error")
async def queued_behind_a_failure(session: Session) -> None:
    """Queues a prompt behind a turn that fails."""
    await hold_turn(session, REFUSAL)
    await queue(session, Reply("Next."))
    session.server.stimulus("prompt.queue-after-error")
    await session.settled()


@scenario("queue.at-turn-end", "prompt.runs", "status.alternates")
async def prompt_races_the_end_of_a_turn(session: Session) -> None:
    """Sends a prompt at the very moment that the model answers the one before, ten times."""
    for round_number in range(10):
        _, gate = await hold_turn(session, Reply(f"Round {round_number}."))
        gate.open()
        await session.send(Reply(f"Racer {round_number}."))
        await expect_in_order(session)


@scenario("queue.one-for-each-session", *QUEUE, "session.isolation")
async def queues_are_per_session(server: Server) -> None:
    """Sends three prompts to each of three sessions, in turns, without waiting."""
    sessions = [server.session() for _ in range(3)]
    for session in sessions:
        await session.run(Reply("Open."))
    for n in range(3):
        for session in sessions:
            await session.send(Reply(f"Answer {n} for {session.id}."))
    for session in sessions:
        await session.settled()
