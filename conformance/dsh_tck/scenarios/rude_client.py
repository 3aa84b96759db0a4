"""A client that falls behind, dies, or keeps the server busy."""

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.transcript import ForSession, frames_in
from dsh_tck.core.wire import member
from dsh_tck.drive.driver import expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, UNKNOWN_TOOL, hold_turn, let_time_pass

STALL_SECONDS = 2.5
SESSIONS_AT_ONCE = 40
FRAMES_OF_A_TURN = (
    *("agent/inbox/spliced", "running", "turn/start", "step/start", "user/message", "assistant/message"),
    *("tool/call", "tool/result", "step/end", *("turn/end", "idle") * 5),
)


def bulk(label: str, deltas: int) -> list[str]:
    return [f"{label}:{n} ".ljust(400, "x") for n in range(deltas)]


@scenario("framing.slow-reader", process="exclusive", seconds=4)
async def reader_stalls(server: Server) -> None:
    """Leaves stdout unread for 2.5 s, while four sessions make 2 MB of frames."""
    sessions = [server.session() for _ in range(4)]
    await sessions[0].run(Reply("Warmed up."))
    server.stimulus("framing.slow-reader")
    with server.driver.program.not_reading():
        for session in sessions:
            await session.send(Reply(bulk(session.id, 400), calls=[UNKNOWN_TOOL]), DONE)
        await let_time_pass(STALL_SECONDS)
    for session in sessions:
        await session.settled()


@scenario("shutdown.flushes", process="exclusive", seconds=3)
async def shutdown_behind_a_backlog(session: Session) -> None:
    """Leaves a long reply unread, sends `shutdown`, and reads on only a moment later."""
    server, gate = session.server, Gate()
    twin = await server.session().run(Reply("Warming up.", calls=[UNKNOWN_TOOL]), DONE)
    server.stimulus("shutdown.flushes")
    with server.driver.program.not_reading():
        await session.send(Reply(bulk("last", 500), calls=[UNKNOWN_TOOL]), Reply("Never sent.", hold=gate))
        await let_time_pass(1, unless=gate)  # a server that waits for its reader does not get that far
        has_made_the_message = gate.is_reached
        server.request("shutdown")
        await let_time_pass(1.2)
    await server.exited_after_shutdown("backlog")
    if has_made_the_message and server.exit_code is not None and twin.is_sound:
        has_arrived = any(turn.messages for turn in session.observed.turns)
        expect_that("shutdown.flushes", has_arrived, "the assistant/message of the first step", "none")


@scenario(
    "exit.closed-pipes-{}",
    "exit.on-closed-pipes",
    process="exclusive",
    each={"in-mid-turn": 0, "with-a-backlog": 0.5},
)
async def client_dies(session: Session, unread_seconds: float) -> None:
    """Closes stdin, stdout and stderr {}, while the model goes on sending."""
    server = session.server
    _, gate = await hold_turn(session, Reply(bulk("lost", 600), hold_after=1))
    server.stimulus("exit.on-closed-pipes")
    with server.driver.program.not_reading():
        gate.open()
        await let_time_pass(unread_seconds)
        await server.driver.program.close_pipes()
    await server.exited_after_eof("model")


@scenario("prompt.any-moment", process="exclusive", seconds=2)
async def prompt_follows_each_kind_of_frame(session: Session) -> None:
    """Sends a prompt the moment that it reads each kind of frame of the turn before."""
    driver = session.server.driver
    await session.run(Reply("Warmed up."))
    for kind in FRAMES_OF_A_TURN:
        session.server.stimulus("prompt.any-moment", f"a prompt that was sent on {kind}")
        start = len(driver.judge.entries)

        def has_come(kind: str = kind, start: int = start) -> bool:
            params = (frame.get("params") for _, frame in frames_in(driver.judge.entries, start))
            return any(kind in (member(each, "event", "type"), member(each, "status")) for each in params)

        await session.send(*([Reply(calls=[UNKNOWN_TOOL])] if kind.startswith("tool/") else []), DONE)
        await driver.wait(ForSession(session.id, until_idle=True), has_come)
        await session.send(Reply("In the nick of time."))
        await session.settled()


@scenario("session.many-concurrent", process="exclusive", seconds=3)
async def many_sessions_wait(server: Server) -> None:
    """Holds the replies of 40 sessions at once, and then goes back to the first."""
    sessions = [server.session() for _ in range(SESSIONS_AT_ONCE)]
    for count, session in enumerate(sessions):
        # Two at once have a requirement of their own.
        requirement = "session.concurrent" if count < 3 else "session.many-concurrent"
        server.stimulus(requirement if count else None, f"{count} other replies were held" if count else "")
        await hold_turn(session, Reply(f"For {session.id}."))
    server.stimulus(None)
    for session in sessions:
        await session.settled()
    await sessions[0].run(Reply("Still known."))
