"""One prompt at a time: its response, its receipt, its text, and malformed ones."""

from collections.abc import Sequence

from dsh_fake_llm import Reply
from dsh_tck.core.prompt import MARKER
from dsh_tck.core.transcript import ForSign, frames_in
from dsh_tck.core.wire import Frame, member
from dsh_tck.drive.driver import Untested
from dsh_tck.drive.requests import ABSENT
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.malformed import Malformed, malformed_params
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import INVALID_PARAMS, expect_code, expect_refused, hold_turn

TEXTS: dict[str, Sequence[str]] = {
    "white-space": [f"  \n\tCase {MARKER}:  two spaces,\r\n\n\ta tab, and a trailing line feed \n"],
    "unicode": [f"Case {MARKER}: 你好 مرحبا e\u0301 \u212b ﬁ 👩‍👩‍👧 \ufeff\u200b"],
    "control-characters": [f"Case {MARKER}: \x00 \x01 \x08 \x0b \x0c \x1b[31m \x7f"],
    "markup": [
        f'Case {MARKER}: <b>&amp;</b> "quoted" \\n \\u0041 \\u003c\\u0026 \\/ %s ${{HOME}} {{{{x}}}} $& `id`'
    ],
    "lookalike-frame": [
        f'Case {MARKER}:\n{{"jsonrpc":"2.0","id":1,"method":"shutdown"}}\ndata: [DONE]\n\nend'
    ],
    "several-blocks": [f"Case {MARKER}: the first block. ", "The second.", "The second.", "\nThe last."],
    "blank-block": [f"Case {MARKER}: before", " \n\t\n ", "after."],
    "empty-block": [f"Case {MARKER}: before", "", "after."],
    "long": [f"Case {MARKER}: " + " ".join(f"word{n}" for n in range(6000))],
}


@scenario(
    "prompt.one-turn",
    *("prompt.accepted", "prompt.receipt", "prompt.receipt-before-turn", "prompt.claim", "prompt.runs"),
    *(
        "event.envelope",
        "event.shape",
        "event.seq-start",
        "event.source-seqs",
        "turn.closed",
        "turn.completed",
    ),
    *("status.shape", "status.running-before-turn", "status.idle-after-turn-end", "status.idle-at-end"),
    *("model.called", "message.text", "framing.stdout-json", "framing.stdout-newline"),
)
async def one_turn(session: Session) -> None:
    """Sends one prompt, which the model answers with one delta."""
    await session.run(Reply("Hello."))


@scenario("prompt.returns-at-once")
async def answered_while_the_model_waits(session: Session) -> None:
    """Waits for the response while the model holds its reply, on the first turn and the second."""
    for _ in range(2):
        prompt, _ = await hold_turn(session)
        await session.acknowledged(prompt)
        await session.settled()


@scenario("prompt.same-text-twice", "prompt.unique-id", "prompt.turn-each")
async def same_text_twice(session: Session) -> None:
    """Sends the very same prompt twice in one session."""
    text = f"Say it again, for {session.id}."
    await session.run(Reply("Once."), text=text)
    await session.run(Reply("Twice."), text=text)


@scenario(
    "prompt.text-{}", "prompt.verbatim-receipt", "prompt.verbatim-event", "prompt.verbatim-model", each=TEXTS
)
async def text_is_carried_verbatim(session: Session, texts: Sequence[str]) -> None:
    """Follows a text of the kind {} into the receipt, `user/message`, the model request and the history."""
    if (await session.run(Reply("Read."), text=texts)).is_sound:
        await session.run(Reply("Remembered."))


def prompt_cases(server: Server) -> list[Malformed]:
    valid = {"sessionId": "malformed", "contentBlocks": [{"type": "text", "text": "A malformed prompt."}]}
    return malformed_params(server.spec, "session/prompt", valid)


@scenario("prompt.missing-params", "prompt.missing-params", "rpc.invalid-params-code", process="exclusive")
async def missing_members(server: Server) -> None:
    """Leaves out each member that the schema requires, and then all params."""
    server.stimulus("prompt.missing-params")
    cases = [(str(case), case.params) for case in prompt_cases(server) if case.is_missing]
    for what, params in [*cases, ("no params", ABSENT)]:
        call = await server.call("session/prompt", params, malformed=True)
        if expect_refused("prompt.missing-params", call, f"a prompt with {what}"):
            expect_code("rpc.invalid-params-code", call, INVALID_PARAMS, f"a prompt with {what}")
    await server.prove_alive()


@scenario(
    "prompt.malformed-{}",
    "prompt.survives-malformed",
    "prompt.refuses-malformed",
    process="exclusive",
    each={"session-id": "sessionId", "blocks": "contentBlocks"},
)
async def malformed_members(server: Server, name: str) -> None:
    """Sends each kind of {} that the schema rejects."""
    if reason := server.facts.no_turns_because:
        raise Untested(reason)
    server.stimulus("prompt.survives-malformed", excuse="prompt.refuses-malformed")
    were_refused = []
    for case in prompt_cases(server):
        if case.member == name and not case.is_missing:
            params = case.params if name == "sessionId" else case.params | {"sessionId": server.session().id}
            were_refused.append(await refused_or_ended(server, params, f"a prompt with {case}"))
    await server.prove_alive()
    if not all(were_refused):
        # A server that stored such a prompt may fail to shut down; an official release does.
        server.stimulus("prompt.refuses-malformed", excuse="prompt.refuses-malformed")


async def refused_or_ended(server: Server, params: Frame, what: str) -> bool:
    call = await server.call("session/prompt", params, malformed=True)
    if expect_refused("prompt.refuses-malformed", call, what):
        return True

    def has_ended() -> bool:
        # The session may go by any value, so the rules cannot follow it.
        frames = (frame for _, frame in frames_in(server.driver.judge.entries, call.at))
        signs = ((member(f, "params", "event", "type"), member(f, "params", "status")) for f in frames)
        return any(event == "turn/end" or status == "idle" for event, status in signs)

    expected = f"an error, or a turn that ends, for {what}"
    await server.driver.wait(ForSign("prompt.survives-malformed", expected, False, at=call.at), has_ended)
    await server.round_trip()
    return False
