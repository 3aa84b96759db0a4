"""From the model's stream to the assistant message."""

from dataclasses import replace

from dsh_fake_llm import Gate, Reply, Usage
from dsh_tck.core.transcript import ForSign
from dsh_tck.drive.driver import Untested
from dsh_tck.drive.server import Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import UNKNOWN_TOOL

ODD_TEXT = ["Caf", "é 中文 ", "🙂👩‍👩‍👧", ' "quoted" \\ ', "e\u0301 \x00\x1b \ufeff."]
REPLIES = {
    "several-deltas": Reply(["One ", "two ", "three."]),
    "white-space": Reply(["\n ", " indented", "\n\n", " ", "\t", "trailing \r\n"]),
    "only-white-space": Reply([" ", "\n"]),
    "repeated-deltas": Reply(["ha", "ha", "ha", "haha", "ha"]),
    "empty-deltas": Reply(["", "a", "", "b", ""]),
    "unicode": Reply(ODD_TEXT),
    "lookalike-events": Reply(["data: [DONE]\n\n", "[DONE]", '{"error":{}}', "\n: comment\n", "null", "0"]),
    "think-tags": Reply(["<think>", "This is text.", "</think>", " So is this."]),
    "large-delta": Reply("0123456789abcde " * 20_000),
    "with-usage": Reply("Counted.", usage=Usage(12, 3)),
}
FRAMINGS = {
    "split-bytes": Reply(ODD_TEXT, reasoning="思考", split=1),
    "crlf": Reply(["One ", "two."], crlf=True, split=7),
    "comments": Reply(["One ", "two."], comments=True),
}


@scenario("message.{}", "message.text", each=REPLIES)
async def text_is_exact(session: Session, reply: Reply) -> None:
    """The model sends a reply of the kind {}, which the next turn's history has to hold."""
    if (await session.run(reply)).is_sound:
        await session.run(Reply("Remembered."))


@scenario("message.long-stream", "message.text", "event.seq-step", seconds=2)
async def long_stream(session: Session) -> None:
    """The model sends 5,000 deltas."""
    await session.run(Reply([f"{n} " for n in range(4000)], reasoning=[f"r{n} " for n in range(1000)]))


@scenario("message.reasoning")
async def reasoning_and_text(session: Session) -> None:
    """The model reasons, and then answers."""
    await session.run(Reply(["The ", "answer."], reasoning=[" Let me ", "think.\n"]))


@scenario("message.reasoning-alone", "turn.completed", "message.reasoning")
async def reasoning_alone(session: Session) -> None:
    """The model reasons and says nothing. The session then runs another turn."""
    await session.run(Reply(reasoning=["Only ", "thinking."]))
    await session.run(Reply("Now aloud."))


@scenario("message.length-stop", "turn.max-tokens", "step.closed")
async def length_stop(session: Session) -> None:
    """The model stops for length in its text. The session then runs another turn."""
    await session.run(Reply(["Cut ", "o"], length=True, usage=Usage(5, 2)))
    await session.run(Reply("Whole."))


@scenario("message.length-stop-in-reasoning", "turn.max-tokens")
async def length_stop_in_reasoning(session: Session) -> None:
    """The model stops for length before it has sent any text."""
    await session.run(Reply(reasoning="Thinking at len", length=True))


@scenario("message.length-stop-at-once", "turn.max-tokens")
async def length_stop_with_no_content(session: Session) -> None:
    """The model stops for length with nothing to show, as when hidden reasoning has used up the cap."""
    await session.run(Reply(length=True))
    await session.run(Reply("Whole."))


@scenario("message.deltas-add-up")
async def deltas_add_up(session: Session) -> None:
    """The model sends reasoning and text in each of two steps."""
    first = Reply(["a", "b"], reasoning=["c", "d"], calls=[UNKNOWN_TOOL])
    await session.run(first, Reply(["e", "f"], reasoning=["g", "h"]))


@scenario("message.stream-adds-up", "message.stream-adds-up", "message.stream-times")
async def packed_stream_adds_up(session: Session) -> None:
    """The model sends runs of reasoning and text, which the server packs into the message."""
    await session.run(Reply([f"t{n}" for n in range(50)], reasoning=[f"r{n}" for n in range(50)]))


WORDS = [f"word {n} " for n in range(201)]
LIVE = {
    "text": [Reply(WORDS)],
    "reasoning": [Reply("Thought through.", reasoning=WORDS)],
    "second-step": [Reply(calls=[UNKNOWN_TOOL]), Reply(WORDS)],
}


@scenario("message.live-{}", "message.streams-live", each=LIVE)
async def deltas_come_while_the_model_streams(session: Session, replies: list[Reply]) -> None:
    """In a second turn the model sends 200 deltas of its {}, and holds the rest."""
    if not session.server.facts.streams_deltas:
        raise Untested("the server sends no deltas")
    await session.run(Reply("The first turn."))
    gate = Gate()
    await session.send(*replies[:-1], replace(replies[-1], hold=gate, hold_after=200))
    await session.reached(gate)
    wait = ForSign("message.streams-live", "a delta while the model is streaming", session=session.id)
    await session.server.driver.wait(wait, lambda: session.observed.content.has_deltas)
    await session.settled()


@scenario("model.stream-{}", "model.stream-framing", each=FRAMINGS)
async def stream_framing(session: Session, reply: Reply) -> None:
    """The model's event stream comes with {}."""
    session.server.stimulus("model.stream-framing")
    await session.run(reply)
