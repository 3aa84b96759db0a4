"""The methods that revision 0.2.1 adds."""

from pathlib import Path

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.wire import member
from dsh_tck.drive.driver import Skipped, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.malformed import malformed_params
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import (
    UNKNOWN_TOOL,
    expect_accepted,
    expect_directory,
    expect_refused,
    hold_turn,
    must_accept,
    queue,
)

GET, SET = "session/working-directory/get", "session/working-directory/set"


async def resume(session: Session, requirement: str) -> Session:
    """Reopens the session in a new process."""
    server = session.server
    await server.restart()
    await server.initialize()
    server.stimulus(requirement)
    call = await server.call("session/resume", {"sessionId": session.id})
    must_accept(requirement, call, "session/resume of a stored session")
    return server.session(session.id, "resumed")


async def stored_and_resumed(session: Session) -> Session:
    """A server may store on a timer, so only a clean exit makes sure that a kill finds a session on disk."""
    await session.run(Reply("First answer."))
    await session.server.clean_up()
    return await resume(session, "resume.continues")


def expect_numbers_go_on(
    requirement: str, stored: Session, after: Session, *, cut_off_turns: int = 0
) -> None:
    """`stored` ended cleanly. A turn that was cut off after it may have been stored, or lost."""
    old, new = stored.observed, after.observed
    if old.turns and new.turns and (last := old.turns[-1].number) and (number := new.turns[0].number):
        goes_on = last < number <= last + 1 + cut_off_turns
        expect_that(
            requirement, goes_on, f"turn {last + 1 + cut_off_turns}", f"turn {number}", new.turns[0].at
        )
    if old.next_seq is not None and new.first_seq is not None:
        seq, at = new.first_seq
        expect_that(requirement, seq >= old.next_seq, f"seq {old.next_seq} or higher", f"seq {seq}", at)


@scenario(
    "resume.after-clean-exit", "resume.continues", "resume.already-open", process="exclusive", seconds=2
)
async def resume_after_shutdown(session: Session) -> None:
    """Stores two turns, shuts down, resumes in a new process, and tries to resume again."""
    await session.run(Reply(calls=[UNKNOWN_TOOL]), Reply("First answer."))
    await session.run(Reply("Second answer."))
    await session.server.clean_up()
    again = await resume(session, "resume.continues")
    call = await again.server.call("session/resume", {"sessionId": session.id})
    expect_refused("resume.already-open", call, "a session that has been resumed")
    await again.run(Reply("Third answer."))
    expect_numbers_go_on("resume.continues", session, again)


@scenario("resume.after-kill", process="exclusive", seconds=2)
async def resume_after_a_kill(session: Session) -> None:
    """Kills the process in the second turn, and resumes in a new one."""
    doomed = await stored_and_resumed(session)
    await hold_turn(doomed)
    again = await resume(doomed, "resume.after-kill")
    await again.run(Reply("Third answer."))
    expect_numbers_go_on("resume.after-kill", session, again, cut_off_turns=1)


@scenario("resume.queued-first", process="exclusive", seconds=2)
async def queue_survives_a_kill(session: Session) -> None:
    """Kills the process with a prompt in the queue, resumes, and sends another."""
    session, first, second = await stored_and_resumed(session), Gate(), Gate()
    await session.send(Reply(calls=[UNKNOWN_TOOL], hold=first), Reply("Never sent.", hold=second))
    await session.reached(first)
    await queue(session, Reply("The queued prompt."))
    queued = session.unsettled[-1]
    first.open()  # a server may put off storing until it next asks the model
    await session.reached(second)
    again = await resume(session, "resume.after-kill")
    again.server.stimulus("resume.queued-first")
    carried = again.expect_prompt(queued.prompt)
    latest = await again.send(Reply("The new prompt."))
    await again.until(lambda: bool(latest.exchanges), "asking the model")
    resumed_at, killed_at = again.observed.first_seq, session.observed.next_seq
    if not carried.exchanges and resumed_at and killed_at and resumed_at[0] < killed_at:
        again.withdraw(carried)
        await again.settled()
        raise Skipped("the server had not stored its queue when it was killed")
    if not expect_that(
        "resume.queued-first", bool(carried.exchanges), "the queued prompt first", "the new one"
    ):
        again.withdraw(carried)
    await again.settled()


@scenario("resume.unknown", process="exclusive", seconds=2)
async def resume_of_an_unknown_id(session: Session) -> None:
    """Resumes a stored id, then one that was never stored, and uses that for a new session."""
    server = (await stored_and_resumed(session)).server
    session = server.session("never-stored")
    server.stimulus("resume.unknown")
    call = await server.call("session/resume", {"sessionId": session.id})
    if expect_refused("resume.unknown", call, "an unknown id"):
        await session.run(Reply("A new session."))


@scenario("resume.already-open", process="exclusive", seconds=2)
async def resume_of_an_open_session(session: Session) -> None:
    """Resumes a stored session, and then one that this process has created."""
    session = (await stored_and_resumed(session)).server.session("created-here")
    await session.run(Reply("Open."))
    session.server.stimulus("resume.already-open")
    call = await session.server.call("session/resume", {"sessionId": session.id})
    if expect_refused("resume.already-open", call, "an open session"):
        await session.run(Reply("Still open."))


async def wait_when_idle(session: Session) -> None:
    session.server.stimulus("wait.until-idle")
    call = await session.server.call("session/wait", {"sessionId": session.id})
    must_accept("wait.until-idle", call, "session/wait for an idle session")
    session.server.stimulus(None)


async def expect_wait_outlasts(session: Session) -> None:
    """Asks to wait while work is held, lets the work finish, and looks where the answer came."""
    server = session.server
    call = server.request("session/wait", {"sessionId": session.id})
    await server.round_trip()
    run = await session.settled()
    server.stimulus("wait.until-idle")
    await server.answered(call)
    ends = [p.turn.ended_at for prompt in run.prompts for p in prompt.family() if p.turn and p.turn.ended_at]
    if expect_accepted("wait.until-idle", call, "session/wait") and ends and call.answered_at:
        expected, actual = "the response after the last turn/end", "the response first"
        expect_that("wait.until-idle", call.answered_at > max(ends), expected, actual, call.answered_at)


@scenario("wait.for-a-turn", "wait.until-idle")
async def wait_for_a_turn(session: Session) -> None:
    """Waits while the model holds a reply."""
    await hold_turn(session)
    await expect_wait_outlasts(session)


@scenario("wait.for-the-queue", "wait.until-idle")
async def wait_for_queued_prompts(session: Session) -> None:
    """Waits while two prompts are queued."""
    await hold_turn(session)
    await queue(session, Reply("Two."), Reply("Three."))
    await expect_wait_outlasts(session)


@scenario("wait.for-a-child", "wait.until-idle", needs="subagent")
async def wait_for_descendants(session: Session) -> None:
    """Waits while the model holds the reply of a child."""
    gate = Gate()
    await session.send(
        Reply(calls=[session.tools.delegate(Reply("The child.", hold=gate))]), Reply("The parent.")
    )
    await session.reached(gate)
    await expect_wait_outlasts(session)


@scenario("wait.when-idle", "wait.until-idle", process="exclusive")
async def wait_for_an_idle_session(session: Session) -> None:
    """Waits for an idle session while another is busy."""
    await session.run(Reply("Idle."))
    other = session.server.session()
    await hold_turn(other)
    await wait_when_idle(session)
    await other.settled()


@scenario("wait.unknown")
async def wait_for_an_unknown_id(session: Session) -> None:
    """Waits for an idle session, and then for one that does not exist."""
    server = session.server
    await session.run(Reply("Idle."))
    await wait_when_idle(session)
    server.stimulus("wait.unknown")
    call = await server.call("session/wait", {"sessionId": server.session().id})
    expect_refused("wait.unknown", call, "an unknown id")
    await server.prove_alive()


@scenario("wait.at-shutdown", process="exclusive")
async def wait_is_cut_short(session: Session) -> None:
    """Sends `shutdown` while a wait is pending."""
    await session.run(Reply("Idle."))
    await wait_when_idle(session)
    await hold_turn(session)
    call = session.server.request("session/wait", {"sessionId": session.id})
    await session.server.round_trip()
    await session.server.shutdown("model")
    expect_that("wait.at-shutdown", call.response is not None, "a response to session/wait", "none", call.at)


async def expect_cwd(requirement: str, session: Session, method: str, directory: Path, **params: str) -> bool:
    call = await session.server.call(method, {"sessionId": session.id, **params})
    cwd = member(call.result, "cwd")
    return expect_accepted(requirement, call, method) and (
        not isinstance(cwd, str) or expect(requirement, cwd, str(directory))  # the schema sees to its type
    )


@scenario("directory.get")
async def directory_of_a_new_session(session: Session) -> None:
    """Asks for the directory of an unknown session, and then prompts it."""
    await expect_cwd("directory.get", session, GET, session.server.workspace)
    await session.run(Reply("Created by the question."))


@scenario("directory.set", "directory.set", "directory.change-event")
async def directory_is_changed(session: Session) -> None:
    """Moves a session after a turn, and asks where it and another session are."""
    server, directory = session.server, session.server.new_directory("else where")
    await session.run(Reply("Here."))
    if await expect_cwd("directory.set", session, SET, directory, path=str(directory)):
        await expect_cwd("directory.set", session, GET, directory)
        other = await server.call(GET, {"sessionId": server.session().id})
        moved = member(other.result, "cwd") == str(directory)
        expect_that(
            "directory.set", not moved, "other sessions to stay", "another moved too", other.answered_at
        )
        await session.run(Reply("There."))
        changes = session.observed.directory_changes
        expect_that("directory.change-event", changes > 0, "working-directory/change", "none")


@scenario("directory.relative", "directory.set")
async def relative_path(session: Session) -> None:
    """Moves an unknown session by a relative path, twice."""
    outer = session.server.new_directory("outer")
    (outer / "inner").mkdir()
    if await expect_cwd("directory.set", session, SET, outer, path=outer.name):
        await expect_cwd("directory.set", session, SET, outer / "inner", path="inner")


@scenario("directory.missing")
async def missing_directory(session: Session) -> None:
    """Moves a session to a directory that does not exist."""
    call = await session.server.call(SET, {"sessionId": session.id, "path": str(session.server.workspace)})
    must_accept("directory.set", call, "a move to a directory that exists")
    missing = session.server.workspace / "no-such-directory"
    call = await session.server.call(SET, {"sessionId": session.id, "path": str(missing)})
    if expect_refused("directory.missing", call, "a missing directory"):
        after = await session.server.call(GET, {"sessionId": session.id})
        moved = member(after.result, "cwd") == str(missing)
        expect_that("directory.missing", not moved, "the session to stay", "it moved", after.answered_at)
        await session.run(Reply("Still here."))


@scenario("directory.tools")
async def commands_follow_the_directory(session: Session) -> None:
    """Moves a session, and has the model ask where it is."""
    directory = session.server.new_directory("moved")
    if await expect_cwd("directory.set", session, SET, directory, path=str(directory)):
        await expect_directory("directory.tools", session, directory)


@scenario("control.malformed-params", "wait.unknown", "rpc.answered", process="exclusive")
async def malformed_control_params(server: Server) -> None:
    """Sends each of the four methods the params that its schema rejects. Any response will do."""
    for method in ("session/resume", "session/wait", GET, SET):
        valid = {"sessionId": "malformed", "path": str(server.workspace)}
        for case in malformed_params(server.spec, method, valid):
            await server.call(method, case.params, malformed=True)
    await server.prove_alive()
