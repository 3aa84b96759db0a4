"""What a server stores, judged from outside: by what a later process sends the model."""

from collections.abc import Sequence
from contextlib import suppress

from dsh_fake_llm import Reply
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Skipped, Stopped, exercised, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.resuming import can_resume, reopen, resume
from dsh_tck.scenarios.verifiers import has_completed, start_again, was_told

LONG_ID = "l" * 70
TWINS = {
    "latin": [
        ("éé", "èè"),
        ("a b", "a_b"),
        ("c:d", "c-d"),
        ("e%20f", "e f"),
        ("twin", "TWIN"),
        ("g.1", "g.2"),
        ("one/h", "two/h"),
        (f"{LONG_ID}1", f"{LONG_ID}2"),
    ],
    "chinese": [("张三", "李四")],
}


def is_stored(server: Server, prompt: PromptState) -> bool:
    """Before 0.2.1 a server need store nothing, so only a file shows that it does."""
    return can_resume(server) or bool(server.sandbox.files_with(prompt.prompt.key))


@scenario("session.stored-id", "session.stored-id", "session.stored-kept", process="exclusive", seconds=2)
async def id_from_an_earlier_process(session: Session) -> None:
    """Prompts a session that an earlier process stored."""
    server, first = session.server, await session.run(Reply("Stored."))
    await server.clean_up()
    was_stored, files = is_stored(server, first), server.sandbox.files_with(first.prompt.key)
    await start_again(server)
    server.stimulus("session.stored-id")
    again = server.session(session.id, "stored")
    second = await again.send(Reply("Continued."))
    await again.settled(leeway="failure")
    await server.prove_alive()
    has_forgotten = was_stored and has_completed(second) and not was_told(second, first.prompt.key)
    expected, actual = "a refusal, a failed turn, or the stored history", "a turn that starts afresh"
    expect_that("session.stored-kept", not has_forgotten, expected, actual)
    await server.clean_up()
    is_kept = not files or bool(server.sandbox.files_with(first.prompt.key))
    expect_that("session.stored-kept", is_kept, "the stored prompt still in a file", "it is gone")
    if can_resume(server) and not has_forgotten:
        await start_again(server)
        third = await (await reopen(server, session.id, "session.stored-kept", "stored")).run(
            Reply("Resumed.")
        )
        is_kept = was_told(third, first.prompt.key)
        expect_that("session.stored-kept", is_kept, "the first turn in the history", "it is gone")


async def run_if_taken(server: Server, ids: Sequence[str], excuse: str) -> list[PromptState]:
    server.stimulus(excuse, excuse=excuse)
    sessions = [server.session(name) for name in ids]
    prompts = [await session.send(Reply(f"For {session.id}.")) for session in sessions]
    for session in sessions:
        await session.settled(leeway="failure")
    return prompts


@scenario("session.stored-apart-{}", "session.stored-apart", process="exclusive", seconds=16, each=TWINS)
async def ids_collide_as_file_names(server: Server, twins: Sequence[tuple[str, str]]) -> None:
    """Stores sessions with {} ids. A new process gets ids that would make the same file names."""
    excuse = "session.odd-id" if twins is TWINS["latin"] else "session.unicode-id"
    stored = await run_if_taken(server, [name for name, _ in twins], excuse)
    taken = [(pair, prompt) for pair, prompt in zip(twins, stored, strict=True) if has_completed(prompt)]
    exercised("session.stored-apart")
    if not taken:
        return
    await server.clean_up()
    await start_again(server)
    server.stimulus("session.stored-apart")
    for (name, twin), first in taken:
        server.stimulus("session.stored-apart", f"a restart, with {show(name)} stored and {show(twin)} new")
        session = server.session(twin)
        prompt = await session.send(Reply(f"For {twin}."))
        await session.settled()
        expected, actual = f"no history for {show(twin)}", f"that of {show(name)}"
        expect_that("session.stored-apart", not was_told(prompt, first.prompt.key), expected, actual)
    server.stimulus(excuse, excuse=excuse)


@scenario("session.id-stays-inside", process="exclusive")
async def id_is_a_path(server: Server) -> None:
    """Uses ids that, as file names, lead into the workspace. Then it looks there."""
    outside = server.new_directory("out")
    # However deep the server's folder is, the second leads to the root first.
    await run_if_taken(server, [f"{outside}/a", f"{'../' * 16}{outside}/b"], "session.odd-id")
    await server.clean_up()
    found = [path.name for path in outside.iterdir()]
    expect_that("session.id-stays-inside", not found, "no file outside the server's folders", show(found))


@scenario("session.one-writer", process="exclusive", seconds=3)
async def two_processes_share_a_home(session: Session) -> None:
    """While one process has a session open, a second one on the same home is asked to go on with it."""
    server = session.server
    if server.driver.context.target.jobs == 1:
        raise Skipped("only one process may run at a time")
    first = await session.run(Reply("Stored."))
    if can_resume(server):  # a server may store on a timer
        await server.clean_up()
        session = await resume(session, "resume.continues")
    was_stored, intruder = is_stored(server, first), None
    async with server.second_process() as second:
        with suppress(Stopped):  # it may refuse to share its home at all
            await second.initialize()
            if can_resume(second):
                await second.call("session/resume", {"sessionId": session.id})
            other = second.session(session.id, "stored")
            intruder = await other.send(Reply("From the second process."))
            await other.settled(leeway="failure")
    has_written = (
        intruder and has_completed(intruder) and (was_stored or was_told(intruder, first.prompt.key))
    )
    expected, actual = "a refusal or a failed turn in the second process", "it completed a turn there"
    if expect_that("session.one-writer", not has_written, expected, actual):
        server.stimulus("session.one-writer")
        await session.run(Reply("Still the first process."))
