"""`session/resume`, after clean exits and after kills."""

from dataclasses import replace
from typing import Literal

from dsh_fake_llm import Gate, Reply, pairing
from dsh_tck.core.prompt import MARKER
from dsh_tck.core.transcript import ForSession
from dsh_tck.core.wire import contrast, show
from dsh_tck.drive.driver import expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import (
    DONE,
    IMAGES,
    UNKNOWN_TOOL,
    expect_refused,
    hold_turn,
    let_time_pass,
    must_accept,
    queue,
    start_again,
    was_told,
)

TIME_TO_STORE = 1.0
"""A server may store on a timer."""
NOT_RUN = "call_not_run"


def can_resume(server: Server) -> bool:
    return "session/resume" in server.spec.methods


async def reopen(
    server: Server, session_id: str, requirement: str, origin: Literal["stored", "resumed"] = "resumed"
) -> Session:
    """`resumed` holds the session to the history that it had in the process before."""
    server.stimulus(requirement)
    call = await server.call("session/resume", {"sessionId": session_id})
    must_accept(requirement, call, "session/resume of a stored session")
    return server.session(session_id, origin)


async def resume(session: Session, requirement: str) -> Session:
    """Reopens the session in a new process."""
    await start_again(session.server)
    return await reopen(session.server, session.id, requirement)


async def stored_and_resumed(*sessions: Session) -> list[Session]:
    """A server may store on a timer, so only a clean exit makes sure that a kill finds a session on disk."""
    server = sessions[0].server
    for session in sessions:
        await session.run(Reply(f"First answer for {session.id}."))
    await server.clean_up()
    await start_again(server)
    return [await reopen(server, session.id, "resume.continues") for session in sessions]


async def run_turns_of_each_kind(session: Session) -> PromptState:
    """Returns the last, whose model request holds all the others."""
    call = replace(UNKNOWN_TOOL, id="call_stored")
    texts = [
        f"Case {MARKER}: é 中 🙂 \u2028 50% done, %s $& <a> \\n\t" + "0123456789abcde " * 5000,
        "A second block.",
    ]
    await session.run(Reply("Looking.", "A thought.", [call]), Reply("One.\nLine \u2028 two."), text=texts)
    await session.run(Reply(["Doomed words", " that break o"], fault="truncate"), DONE)
    await session.run(Reply("Cut o", calls=[replace(call, id=NOT_RUN)], length=True))
    if "prompt.image" in session.server.spec.requirements:
        await session.send(Reply("Red dots."), more_blocks=IMAGES)
        await session.settled(leeway="failure")
    return await session.run(Reply("The last before the restart."))


def _gist_of_history(prompt: PromptState) -> list[object]:
    """Without user texts, since a server may add context of its own."""
    return [
        {"images": m.images}
        if m.images
        else [m.role, m.text, m.reasoning, m.signature, m.is_error, len(m.calls)]
        for exchange in prompt.exchanges[:1]
        for m in exchange.request.messages
        if m.images or m.role in ("assistant", "tool")
    ]


def expect_same_history(requirement: str, before: PromptState, after: PromptState) -> None:
    if before.is_sound and after.is_sound:
        old = _gist_of_history(before)
        expected, actual = contrast(old, new := _gist_of_history(after)[: len(old)])
        expect_that(requirement, old == new, f"the history as before the restart: {expected}", actual)


def expect_paired(requirement: str, prompt: PromptState) -> None:
    """What becomes of a call after a length stop has a requirement of its own."""
    for exchange in prompt.exchanges:
        unpaired = [name for name in pairing.unpaired(exchange.request.messages) if name != NOT_RUN]
        expect_that(requirement, not unpaired, "a result for each call", f"none for {show(unpaired)}")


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


def expect_numbers_after_a_kill(
    requirement: str, runs: tuple[Session, Session, Session], cut_off: PromptState, later: PromptState
) -> None:
    """`runs`: the session in a process that ended cleanly, in the one that was killed, and in the next."""
    stored, doomed, again = runs
    expect_numbers_go_on(requirement, stored, again, cut_off_turns=1)
    old, new = (session.observed.turns[:1] for session in (doomed, again))
    if was_told(later, cut_off.prompt.key) and old and new and old[0].number:
        actual = f"turn {new[0].number} again"
        expect_that(requirement, new[0].number != old[0].number, "a new number", actual, new[0].at)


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


@scenario("resume.repeatedly", process="exclusive", seconds=3)
async def resume_twice(session: Session) -> None:
    """Stores turns of every kind, and resumes twice, the second time with another model."""
    server = session.server
    last = await run_turns_of_each_kind(session)
    await server.clean_up()
    second = await resume(session, "resume.continues")
    expect_same_history("resume.continues", last, await second.run(Reply("After one restart.")))
    await server.clean_up()
    await start_again(server, model="a-later-model")
    third = await reopen(server, session.id, "resume.repeatedly")
    await third.run(Reply("After two restarts."))
    expect_numbers_go_on("resume.repeatedly", second, third)


@scenario(
    "resume.kill-at-each-point",
    "resume.after-kill",
    "resume.stores-as-it-goes",
    process="exclusive",
    seconds=4,
)
async def kill_in_several_states(server: Server) -> None:
    """Kills the process with sessions idle, in mid-stream and in a second step. Resumes them twice."""
    idle, streaming, stepping = sessions = await stored_and_resumed(*(server.session() for _ in range(3)))
    ended, gate = await idle.send(Reply("Before the kill.")), Gate()
    await server.driver.wait(ForSession(idle.id, until_idle=True))  # not settled, since it may be lost
    await hold_turn(streaming, Reply(["Doomed words", " never sent."], hold_after=1))
    await stepping.send(
        Reply(calls=[replace(UNKNOWN_TOOL, id="call_stored")]), Reply("Never sent.", hold=gate)
    )
    await stepping.reached(gate)
    await let_time_pass(TIME_TO_STORE)
    await start_again(server)
    for session in [await reopen(server, each.id, "resume.after-kill") for each in sessions]:
        prompt = await session.run(Reply(f"After the kill, for {session.id}."))
        if session.id == idle.id and prompt.is_sound:
            is_kept = was_told(prompt, ended.prompt.key) and was_told(prompt, "Before the kill.")
            expect_that(
                "resume.stores-as-it-goes", is_kept, "the turn before the kill in the history", "not there"
            )
    await server.clean_up()
    await start_again(server)
    for session in [await reopen(server, each.id, "resume.repeatedly") for each in sessions]:
        await session.run(Reply(f"After another restart, for {session.id}."))


@scenario("resume.closes-calls", process="exclusive", needs="shell", seconds=4)
async def kill_during_a_call(server: Server) -> None:
    """Kills the process while a command runs, beside a call that has its result, and while a child does."""
    running, delegating = sessions = await stored_and_resumed(*(server.session() for _ in range(2)))
    command, gate = server.held_command(), Gate()
    calls = [replace(UNKNOWN_TOOL, id="call_answered"), replace(command.call, id="call_cut_off")]
    await running.send(Reply(calls=calls), DONE)
    await running.until(lambda: command.is_running, "running the command")
    if "subagent" in server.facts.tools:
        child = replace(server.tools.delegate(Reply("Never sent.", hold=gate)), id="call_of_a_child")
        await delegating.send(Reply(calls=[child]), DONE)
        await delegating.reached(gate)
    await let_time_pass(TIME_TO_STORE)
    await server.driver.program.crash()
    await start_again(server)
    for each in sessions:
        session = await reopen(server, each.id, "resume.after-kill")
        expect_paired("resume.closes-calls", await session.run(Reply(f"After the kill, for {each.id}.")))


@scenario("resume.after-kill", process="exclusive", seconds=2)
async def resume_after_a_kill(session: Session) -> None:
    """Kills the process in the second turn, and resumes in a new one."""
    [doomed] = await stored_and_resumed(session)
    cut_off, _ = await hold_turn(doomed)
    again = await resume(doomed, "resume.after-kill")
    prompt = await again.run(Reply("Third answer."))
    expect_numbers_after_a_kill("resume.after-kill", (session, doomed, again), cut_off, prompt)


@scenario("resume.queued-first", process="exclusive", seconds=2)
async def queue_survives_a_kill(session: Session) -> None:
    """Kills the process with two prompts in the queue, resumes, and sends another."""
    [session], first, second = await stored_and_resumed(session), Gate(), Gate()
    running = await session.send(Reply(calls=[UNKNOWN_TOOL], hold=first), Reply("Never sent.", hold=second))
    await session.reached(first)
    await queue(session, Reply("The first queued prompt."), Reply("The second queued prompt."))
    queued = session.unsettled[-2:]
    first.open()  # a server may put off storing until it next asks the model
    await session.reached(second)
    await let_time_pass(TIME_TO_STORE)
    await start_again(session.server)
    # The model has to know them before the resume, at which they may start.
    again = session.server.session(session.id, "resumed")
    carried = [again.expect_prompt(each.prompt) for each in queued]
    await reopen(session.server, session.id, "resume.after-kill")
    again.server.stimulus("resume.queued-first")
    latest = await again.send(Reply("The new prompt."))
    await again.until(lambda: bool(latest.exchanges), "asking the model")
    for lost in (prompt for prompt in carried if not prompt.exchanges):
        again.withdraw(lost)
    await again.settled()
    if not any(prompt.exchanges for prompt in carried) and not was_told(latest, running.prompt.key):
        expect_that("resume.stores-as-it-goes", False, "the prompts from before the kill", "none of them")
        return
    names = dict(zip((*carried, latest), ("first queued", "second queued", "new"), strict=True))
    order = sorted((prompt.turn.at, name) for prompt, name in names.items() if prompt.turn)
    expect("resume.queued-first", [name for _, name in order], list(names.values()))


@scenario("resume.unknown", process="exclusive", seconds=2)
async def resume_of_an_unknown_id(session: Session) -> None:
    """Resumes an id that was never stored, in two processes, and then uses it for a new session."""
    server, params = session.server, {"sessionId": "never-stored"}
    await server.call("session/resume", params)  # which must leave nothing behind
    await stored_and_resumed(session)
    session = server.session("never-stored")
    server.stimulus("resume.unknown")
    if expect_refused("resume.unknown", await server.call("session/resume", params), "an unknown id"):
        if (await server.call("session/wait", {"sessionId": "never-named"})).refused:
            expect_refused("resume.unknown", await server.call("session/wait", params), "a wait for that id")
        await session.run(Reply("A new session."))


@scenario("resume.twice-at-once", "resume.already-open", process="exclusive", seconds=2)
async def resumes_race(session: Session) -> None:
    """Resumes a stored session twice in one write."""
    server = session.server
    await session.run(Reply("First answer."))
    await server.clean_up()
    await start_again(server)
    with server.one_write():
        calls = [server.request("session/resume", {"sessionId": session.id}) for _ in range(2)]
    accepted = [call for call in calls if (await server.answered(call)).accepted]
    if accepted and expect_that("resume.already-open", len(accepted) == 1, "one refusal", "two results"):
        await server.session(session.id, "resumed").run(Reply("Resumed once."))


@scenario("resume.already-open", process="exclusive", seconds=2)
async def resume_of_an_open_session(session: Session) -> None:
    """Resumes a stored session, and then one that this process has created."""
    await stored_and_resumed(session)
    session = session.server.session("created-here")
    await session.run(Reply("Open."))
    session.server.stimulus("resume.already-open")
    call = await session.server.call("session/resume", {"sessionId": session.id})
    if expect_refused("resume.already-open", call, "an open session"):
        await session.run(Reply("Still open."))
