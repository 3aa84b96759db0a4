"""`session/wait` and the working directory, which revision 0.2.1 adds."""

from pathlib import Path

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.wire import member
from dsh_tck.drive.driver import Skipped, Untested, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.malformed import malformed_params
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.resuming import resume
from dsh_tck.scenarios.verifiers import (
    REFUSAL,
    expect_accepted,
    expect_directory,
    expect_directory_of_a_child,
    expect_ran_in,
    expect_refused,
    hold_tool,
    hold_turn,
    must_accept,
    queue,
)

GET, SET = "session/working-directory/get", "session/working-directory/set"


async def wait_when_idle(session: Session) -> None:
    session.server.stimulus("wait.until-idle")
    call = await session.server.call("session/wait", {"sessionId": session.id})
    must_accept("wait.until-idle", call, "session/wait for an idle session")
    session.server.stimulus(None)


async def expect_wait_outlasts(session: Session, count: int = 1, other: Session | None = None) -> None:
    """Asks to wait while work is held, lets the work finish, and looks where the answers came."""
    server = session.server
    calls = [server.request("session/wait", {"sessionId": session.id}) for _ in range(count)]
    await server.round_trip()
    if other is not None:
        await other.run(Reply("Meanwhile."))
    run = await session.settled()
    server.stimulus("wait.until-idle")
    ends = [p.turn.ended_at for prompt in run.prompts for p in prompt.family() if p.turn and p.turn.ended_at]
    for call in calls:
        await server.answered(call)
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


@scenario("wait.for-a-failure", "wait.until-idle")
async def wait_for_a_turn_that_fails(session: Session) -> None:
    """Waits while the model holds a refusal."""
    await hold_turn(session, REFUSAL)
    await expect_wait_outlasts(session)


@scenario("wait.many", "wait.until-idle", process="exclusive")
async def many_waiters(session: Session) -> None:
    """Waits twelve times at once, while another session runs a whole turn."""
    await hold_turn(session)
    await expect_wait_outlasts(session, count=12, other=session.server.session())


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


@scenario("directory.set", "directory.set", "directory.change-event", "directory.event-cwd")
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
        change = session.observed.directory_change
        if expect_that("directory.change-event", change is not None, "working-directory/change", "none"):
            expect("directory.event-cwd", member(change, "cwd") or str(directory), str(directory))


@scenario("directory.relative", "directory.set")
async def relative_path(session: Session) -> None:
    """Moves an unknown session by a relative path: down twice, and up."""
    outer = session.server.new_directory("outer")
    (outer / "inner").mkdir()
    if await expect_cwd("directory.set", session, SET, outer, path=outer.name):
        await expect_cwd("directory.set", session, SET, outer / "inner", path="inner")
        if await expect_cwd("directory.set", session, SET, outer, path=".."):
            await session.run(Reply("Back up."))
            change = session.observed.directory_change
            expect("directory.event-cwd", member(change, "cwd") or str(outer), str(outer))


@scenario("directory.{}", "directory.missing", each={"missing": False, "file": True})
async def missing_directory(session: Session, is_a_file: bool) -> None:
    """Moves a session to a path that is no directory: {}."""
    call = await session.server.call(SET, {"sessionId": session.id, "path": str(session.server.workspace)})
    must_accept("directory.set", call, "a move to a directory that exists")
    missing = session.server.new_directory("holder") / "no-directory"
    if is_a_file:
        missing.touch()
    call = await session.server.call(SET, {"sessionId": session.id, "path": str(missing)})
    if expect_refused("directory.missing", call, "a missing directory"):
        after = await session.server.call(GET, {"sessionId": session.id})
        moved = member(after.result, "cwd") == str(missing)
        expect_that("directory.missing", not moved, "the session to stay", "it moved", after.answered_at)
        await session.run(Reply("Still here."))


@scenario("directory.tools")
async def commands_follow_the_directory(session: Session) -> None:
    """Moves a session, and has the model ask where it and another session are."""
    directory = session.server.new_directory("moved")
    if await expect_cwd("directory.set", session, SET, directory, path=str(directory)):
        await expect_directory("directory.tools", session, directory)
        await expect_directory("directory.tools", session.server.session(), session.server.workspace)


@scenario("directory.in-mid-turn", "directory.tools")
async def move_while_the_model_waits(session: Session) -> None:
    """Moves a session while the model holds the reply that asks where it is."""
    directory, gate = session.server.new_directory("in mid-turn"), Gate()
    prompt = await session.send(Reply(calls=[session.tools.where()], hold=gate), Reply("So that is where."))
    await session.reached(gate)
    has_moved = await expect_cwd("directory.set", session, SET, directory, path=str(directory))
    await session.settled()
    if has_moved:
        expect_ran_in("directory.tools", prompt, directory)


@scenario("directory.during-a-command", "directory.set", "model.results-follow-calls", needs="shell")
async def move_while_a_command_runs(session: Session) -> None:
    """Moves a session while its command runs, which may put a notice in the history."""
    command, directory = await hold_tool(session), session.server.new_directory("meanwhile")
    await session.server.call(SET, {"sessionId": session.id, "path": str(directory)})
    command.release()
    await session.settled()
    await session.run(Reply("Moved."))


@scenario("directory.child", needs="shell")
async def child_follows_the_directory(session: Session) -> None:
    """Moves a session, and has its child ask where it is."""
    directory = session.server.new_directory("of the parent")
    has_moved = await expect_cwd("directory.set", session, SET, directory, path=str(directory))
    if has_moved and not await expect_directory_of_a_child("directory.child", session, directory):
        raise Skipped("the server's children show no shell command")


@scenario("resume.directory", process="exclusive", seconds=2)
async def directory_survives_a_restart(session: Session) -> None:
    """Moves a session twice by relative paths, shuts down, resumes, and asks where it is."""
    server = session.server
    directory = server.new_directory("outer") / "inner"
    directory.mkdir()
    for path in (directory.parent.name, directory.name):
        await session.run(Reply(f"Before {path}."))
        call = await server.call(SET, {"sessionId": session.id, "path": path})
        must_accept("directory.set", call, "a move to a directory that exists")
    if member((await server.call(GET, {"sessionId": session.id})).result, "cwd") != str(directory):
        raise Untested("the session did not move")
    await server.clean_up()
    await expect_cwd("resume.directory", await resume(session, "resume.continues"), GET, directory)


@scenario("control.malformed-params", "wait.unknown", "rpc.answered", process="exclusive")
async def malformed_control_params(server: Server) -> None:
    """Sends each of the four methods the params that its schema rejects. Any response will do."""
    for method in ("session/resume", "session/wait", GET, SET):
        valid = {"sessionId": "malformed", "path": str(server.workspace)}
        for case in malformed_params(server.spec, method, valid):
            await server.call(method, case.params, malformed=True)
    await server.prove_alive()
