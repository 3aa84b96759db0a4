"""What a server stores, judged from outside: by what a later process sends the model."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_fake_llm import Reply
from dsh_tck.core.transcript import ForSession
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Skipped, Stopped, exercised, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.resuming import (
    TIME_TO_STORE,
    can_resume,
    expect_numbers_after_a_kill,
    expect_numbers_go_on,
    expect_paired,
    expect_same_history,
    reopen,
    resume,
    run_turns_of_each_kind,
)
from dsh_tck.scenarios.verifiers import (
    DONE,
    has_completed,
    hold_turn,
    let_time_pass,
    queue,
    start_again,
    was_told,
)

LONG_ID = "l" * 70
# The second of a pair is never odder than the first, so a server that takes the first has to take it.
TWINS = {
    "latin": [
        ("éé", "èè"),
        ("a b", "a_b"),
        ("c:d", "c-d"),
        ("e f", "e%20f"),
        ("twin", "TWIN"),
        ("g.1", "g.2"),
        ("one/h", "two/h"),
        ("k ", "k"),
        (f"{LONG_ID}1", f"{LONG_ID}2"),
    ],
    "unicode": [("张三", "李四"), ("e\u0301", "é"), ("🙂", "🙁")],
}


def is_stored(server: Server, prompt: PromptState) -> bool:
    """Before 0.2.1 a server need store nothing, so only a file shows that it does."""
    return can_resume(server) or bool(server.sandbox.files_with(prompt.prompt.key))


async def prompt_stored_id(stored: Session) -> PromptState:
    """Prompts a session of an earlier process in the current one, which may refuse or fail."""
    stored.server.stimulus("session.stored-id")
    again = stored.server.session(stored.id, "stored")
    prompt = await again.send(Reply("Continued."))
    await again.settled(leeway="failure")
    return prompt


@scenario("session.makes-its-folders", process="unstarted")
async def home_is_new(server: Server) -> None:
    """Starts the server with no folder of sessions and, unless the settings use it, no home."""
    if server.driver.context.target.mentions("{home}/sessions"):
        raise Skipped("the settings name the folder of sessions, so it has to exist")
    server.stimulus("session.makes-its-folders")
    await server.launch(Launch(has_a_home=False))
    await server.initialize()
    await server.prove_alive()


@scenario("session.stored-id", "session.stored-id", "session.stored-kept", process="exclusive", seconds=2)
async def id_from_an_earlier_process(session: Session) -> None:
    """Prompts a session that an earlier process stored."""
    server, first = session.server, await session.run(Reply("Stored."))
    await server.clean_up()
    was_stored = is_stored(server, first)
    await start_again(server)
    # Only now, since a start may empty a log for debugging. Other files may be caches.
    key, sandbox = first.prompt.key, server.sandbox
    was_in_a_file = sandbox.files_with(key) or sandbox.logs_with(key)
    second = await prompt_stored_id(session)
    if can_resume(server):
        await server.call("session/working-directory/get", {"sessionId": session.id})
    await server.prove_alive()
    has_forgotten = was_stored and has_completed(second) and not was_told(second, first.prompt.key)
    expected, actual = "a refusal, a failed turn, or the stored history", "a turn that starts afresh"
    expect_that("session.stored-kept", not has_forgotten, expected, actual)
    await server.clean_up()
    is_kept = not was_in_a_file or bool(sandbox.files_with(key, "**/*"))
    expect_that("session.stored-kept", is_kept, "the stored prompt still in a file", "it is gone")
    if can_resume(server) and not has_forgotten:
        await start_again(server)
        resumed = await reopen(server, session.id, "session.stored-kept", "stored")
        is_kept = was_told(await resumed.run(Reply("Resumed.")), first.prompt.key)
        expect_that("session.stored-kept", is_kept, "the first turn in the history", "it is gone")


async def continues_stored_ids(probe: Session, first: PromptState) -> bool:
    """Whether a prompt is enough for this process to go on with what an earlier one stored."""
    prompt = await prompt_stored_id(probe)
    return has_completed(prompt) and was_told(prompt, first.prompt.key)


@scenario("session.continues-whole", process="unstarted", seconds=4)
async def prompts_alone_continue_a_session(server: Server) -> None:
    """If a prompt continues a stored session: restarts, kills the process in mid-turn, and restarts twice."""
    await server.start(server.driver.context.sandbox(needs_shell="shell" in server.facts.tools))
    await server.initialize()
    probe, stored = server.session(), server.session()
    first = await probe.run(Reply("Stored."))
    last = await run_turns_of_each_kind(stored)
    await server.clean_up()
    await start_again(server)
    exercised("session.continues-whole")
    if not await continues_stored_ids(probe, first):
        return
    server.stimulus("session.continues-whole", "a restart")
    second = server.session(stored.id, "resumed")
    expect_same_history("session.continues-whole", last, await second.run(Reply("After one restart.")))
    expect_numbers_go_on("session.continues-whole", stored, second)
    await server.clean_up()
    await start_again(server)
    doomed = server.session(stored.id, "resumed")
    if "shell" in server.facts.tools:
        command = server.held_command()
        cut_off = await doomed.send(Reply(calls=[replace(command.call, id="call_cut_off")]), DONE)
        await doomed.until(lambda: command.is_running, "running the command")
    else:
        cut_off, _ = await hold_turn(doomed)
    await let_time_pass(TIME_TO_STORE)
    await server.driver.program.crash()
    await start_again(server)
    server.stimulus("session.continues-whole", "a kill in mid-turn")
    third = server.session(stored.id, "resumed")
    prompt = await third.run(Reply("After the kill."))
    expect_paired("session.continues-whole", prompt)
    expect_numbers_after_a_kill("session.continues-whole", (second, doomed, third), cut_off, prompt)
    await server.clean_up()
    await start_again(server, model="a-later-model")
    server.stimulus("session.continues-whole", "a kill and another restart")
    fourth = server.session(stored.id, "resumed")
    expect_paired("session.continues-whole", await fourth.run(Reply("After another restart.")))
    expect_numbers_go_on("session.continues-whole", third, fourth)


@scenario("session.stored-id-with-a-queue", "session.stored-id", process="exclusive", seconds=2)
async def id_with_a_stored_queue(session: Session) -> None:
    """Kills the process with a prompt in the queue, and prompts that id in a new one."""
    server = session.server
    await hold_turn(session)
    await queue(session, Reply("The queued prompt."))
    queued = session.unsettled[-1]
    await let_time_pass(TIME_TO_STORE)
    await start_again(server)
    server.stimulus("session.stored-id")
    again = server.session(session.id, "stored")
    carried = again.expect_prompt(queued.prompt)
    again.withdraw(carried)  # whether it runs is free
    latest = await again.send(Reply("Continued."))
    await server.driver.wait(ForSession(again.id, until_idle=True))
    if not carried.exchanges and has_completed(latest):
        await again.settled()
    await server.prove_alive()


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
    for (name, twin), first in taken:
        server.stimulus("session.stored-apart", f"a restart, with {show(name)} stored and {show(twin)} new")
        prompt = await server.session(twin).run(Reply(f"For {twin}."))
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


async def intrude(second: Server, session_id: str) -> PromptState | None:
    """None if the process shows nothing of the session: it may refuse to share its home at all."""
    try:
        await second.initialize()
        await second.session("of-the-second-process").run(DONE)
    except Stopped:
        return None
    if can_resume(second):
        await second.call("session/resume", {"sessionId": session_id})
    other = second.session(session_id, "stored")
    prompt = await other.send(Reply("From the second process."))
    await other.settled(leeway="failure")
    return prompt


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
    was_stored, expected = is_stored(server, first), "a refusal or a failed turn in the second process"
    async with server.second_process() as second:
        try:
            intruder = await intrude(second, session.id)
        except Stopped:
            actual = "it has exited" if second.driver.program.is_gone else "it hangs"
            expect_that("session.one-writer", False, expected, actual)
            return
    has_written = (
        intruder and has_completed(intruder) and (was_stored or was_told(intruder, first.prompt.key))
    )
    if expect_that("session.one-writer", not has_written, expected, "it completed a turn there"):
        server.stimulus("session.one-writer")
        await session.run(Reply("Still the first process."))
