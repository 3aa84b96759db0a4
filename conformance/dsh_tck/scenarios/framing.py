"""However the bytes arrive, and whatever is among them."""

import json

from dsh_fake_llm import Reply, Status, ToolCall
from dsh_tck.core.prompt import MARKER, PLAIN_TEXT
from dsh_tck.core.transcript import frames_in
from dsh_tck.core.wire import member
from dsh_tck.drive.driver import exercised, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, hold_turn, queue

JUNK = {
    "not-json": [b"{oops", b"plain words", b'{"jsonrpc":"2.0","id":"cut","method":"session/pro'],
    "non-object": [b"null", b"7", b'"text"', b"true", b"{}", b'{"jsonrpc":"2.0","id":"odd","method":7}'],
    "batch": [b"[]", b'[{"jsonrpc":"2.0","id":"in-batch","method":"tck/no-such-method"}]'],
    "invalid-utf8": [b"\xff\xfe\xfd", b'{"cut in a character":"\xe4\xb8'],
}
LARGE_TEXT_BYTES = 3 << 20


@scenario("framing.joined-frames", process="exclusive")
async def frames_in_one_write(server: Server) -> None:
    """Sends prompts for five sessions in one write, after each has run a turn."""
    sessions = [server.session() for _ in range(5)]
    for session in sessions:
        await session.run(Reply("One at a time."))
    server.stimulus("framing.joined-frames")
    with server.one_write():
        for session in sessions:
            await session.send(Reply(f"For {session.id}."))
    for session in sessions:
        await session.settled()


@scenario("framing.split-frames", process="exclusive")
async def frame_in_pieces(session: Session) -> None:
    """Splits a frame inside a key, inside an escape, inside each character, and before the line feed."""

    def pieces(line: bytes) -> list[bytes]:
        cuts = [
            5,
            line.index(b"\\n") + 1,
            *(i for i, byte in enumerate(line) if 0x80 <= byte < 0xC0),
            len(line),
        ]
        return [line[start:end] for start, end in zip([0, *cuts], cuts, strict=False)] + [b"\n"]

    session.server.stimulus("framing.split-frames")
    await session.send(Reply("Whole."), text=f"Case {MARKER}:\né 中 🙂", via=pieces)
    await session.settled()


@scenario("framing.frame-and-a-half", "framing.split-frames", process="exclusive")
async def one_write_ends_inside_the_next_frame(session: Session) -> None:
    """Sends a whole frame and the start of the next in one write, and then the rest."""
    session.server.stimulus("framing.split-frames")
    request = b'{"jsonrpc":"2.0","id":"whole","method":"tck/no-such-method"}\n'
    whole = request if session.server.facts.answers_unknown_methods else b""
    await session.send(Reply("Whole."), via=lambda line: [whole + line[:50], line[50:] + b"\n"])
    await session.settled()


@scenario("framing.crlf", process="exclusive")
async def frames_end_in_crlf(session: Session) -> None:
    """Ends one frame in CRLF, and splits the next between the CR and the LF."""
    session.server.stimulus("framing.crlf")
    await session.send(Reply("One."), via=lambda line: [line + b"\r\n"])
    await session.settled()
    await session.send(Reply("Two."), via=lambda line: [line + b"\r", b"\n"])
    await session.settled()


@scenario("framing.blank-lines", process="exclusive")
async def blank_lines_around_a_frame(server: Server) -> None:
    """Sends empty lines and lines of white space."""
    server.stimulus("framing.blank-lines")
    server.write(b"\n", b"\n\r\n \t\n")
    await server.prove_alive()


@scenario(
    "framing.large-frame", "framing.large-frame", "framing.bounded-output", process="exclusive", seconds=2
)
async def frame_of_megabytes(session: Session) -> None:
    """Sends a frame of 3 MB, a third of it the prompt's text."""
    session.server.stimulus("framing.large-frame")
    # All of it as text would fill a model's context, and a server may then compact the prompt.
    text = f"Case {MARKER}: " + "0123456789abcde " * (LARGE_TEXT_BYTES // 48) + "end."
    padding = b" " * (LARGE_TEXT_BYTES * 2 // 3)
    await session.send(Reply("Read."), text=text, via=lambda line: [line[:-1] + padding + b"}\n"])
    await session.settled()
    exercised("framing.bounded-output")


@scenario("framing.stderr-utf8", process="exclusive")
async def text_that_a_server_may_log(session: Session) -> None:
    """Puts text outside ASCII in a method, a prompt, a reply, a call and the model's error."""
    text = "café " + "中é🙂" * 100  # wherever a log cuts it by bytes, that is most likely inside a character
    if session.server.facts.answers_unknown_methods:
        await session.server.call(f"tck/{text}")
    await session.run(
        Reply(text, calls=[ToolCall("tck_no_such_tool", {"text": text})]), DONE, text=f"{MARKER} {text}"
    )
    await session.run(Reply(fault=Status(400, text)))
    exercised("framing.stderr-utf8")


@scenario("framing.separators-in-prompt", "framing.unicode-separators", process="exclusive")
async def separators_in_a_prompt(session: Session) -> None:
    """Sends U+2028, U+2029 and U+0085 unescaped."""
    session.server.stimulus("framing.unicode-separators")
    await session.run(Reply("One line."), text=f"Case {MARKER}: a\u2028b\u2029c\u0085d")


@scenario("framing.separators-in-reply", "framing.unicode-separators")
async def separators_in_a_reply(session: Session) -> None:
    """The model sends U+2028, U+2029 and U+0085 unescaped."""
    session.server.stimulus("framing.unicode-separators")
    await session.run(Reply(["a\u2028b", "\u2029", "c\u0085d"]))


@scenario("framing.other-spelling", "prompt.accepted", "framing.stdout-utf8")
async def same_frame_spelled_otherwise(session: Session) -> None:
    """Sends a frame with further members, its keys in another order, spaces, and all but ASCII escaped."""

    def respelled(line: bytes) -> list[bytes]:
        frame = dict(reversed(json.loads(line).items()))
        frame["params"]["laterOption"] = frame["params"]["contentBlocks"][0]["laterOption"] = [1, None]
        return [f" {json.dumps(frame, separators=(' , ', ' : '))} \n".replace("/", "\\/").encode()]

    await session.send(Reply("Ça va 🙂"), text=f"Case {MARKER}: é 🙂", via=respelled)
    await session.settled()


@scenario(
    "framing.survives-{}",
    "framing.survives-{}",
    "rpc.unreadable-code",
    process="exclusive",
    each={kind: kind for kind in JUNK},
)
async def junk_lines(server: Server, kind: str) -> None:
    """Sends lines of the kind {}, and then a valid request."""
    server.stimulus(f"framing.survives-{kind}")
    for line in JUNK[kind]:
        server.write(line + b"\n")
    await server.prove_alive()
    exercised("rpc.unreadable-code")  # silence is as good
    for at, frame in frames_in(server.driver.judge.entries):
        if frame.get("id") is None and type(code := member(frame, "error", "code")) is int:
            expect_that(
                "rpc.unreadable-code", code in (-32700, -32600), "-32700 or -32600", f"code {code}", at
            )


@scenario("framing.junk-in-mid-turn", "framing.survives-not-json", process="exclusive")
async def junk_while_a_turn_runs(session: Session) -> None:
    """Sends a broken line and a prompt in one write, while a turn runs and another is queued."""
    await hold_turn(session)
    await queue(session, Reply("Before the junk."))
    session.server.stimulus("framing.survives-not-json")
    await session.send(Reply("After the junk."), via=lambda line: [b"{oops\n" + line + b"\n"])
    await session.server.round_trip()
    await session.settled()


@scenario(
    "framing.surrogate-in-{}",
    "framing.survives-surrogate",
    "framing.carries-surrogate",
    process="exclusive",
    each={
        "prompt": (f"Case {MARKER}: cut \ud83d here", Reply("Seen.")),
        "reply": (PLAIN_TEXT, Reply(["A pair \ud83d", "\ude42 in two deltas, and half \ud83d of one."])),
    },
)
async def lone_surrogate(session: Session, stimulus: tuple[str, Reply]) -> None:
    """Puts an escaped lone surrogate in the {}, and then runs another turn in that session."""
    session.server.stimulus("framing.survives-surrogate")
    await session.run(stimulus[1], text=stimulus[0])
    await session.run(Reply("Still usable."))
