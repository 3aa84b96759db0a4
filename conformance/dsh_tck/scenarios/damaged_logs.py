"""Damage to a stored session. It is done only to a file that is plainly one session's lines of JSON."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dsh_fake_llm import Reply
from dsh_tck.drive.driver import Skipped, exercised
from dsh_tck.drive.server import Server
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.resuming import can_resume, reopen
from dsh_tck.scenarios.storage import continues_stored_ids
from dsh_tck.scenarios.verifiers import expect_accepted, start_again

Damage = Callable[[list[bytes]], list[bytes]]


def with_half_a_line(lines: list[bytes]) -> list[bytes]:
    return [*lines, lines[-1][: len(lines[-1]) // 2]]


def with_a_broken_line(lines: list[bytes]) -> list[bytes]:
    return [*lines[:-2], lines[-2][:10] + b"\n", lines[-1]]


def apply(damage: Damage, log: Path) -> bool:
    lines = log.read_bytes().splitlines(keepends=True)
    with suppress(PermissionError):  # a container may own it
        return bool(log.write_bytes(b"".join(damage(lines))))
    return False


def damage_the_log(server: Server, damage: Damage, stored: PromptState, other: PromptState) -> None:
    own, foreign = (set(server.sandbox.logs_with(each.prompt.key)) for each in (stored, other))
    if not sum(apply(damage, log) for log in own - foreign):
        raise Skipped("the server stores no session as a plain file of JSON lines")


@scenario("session.torn-log", process="exclusive", seconds=2)
async def last_line_is_cut_short(server: Server) -> None:
    """Adds half a line to a stored session, and goes on with it in two processes."""
    probe, session = server.session(), server.session()
    first, stored = await probe.run(Reply("Stored.")), await session.run(Reply("Stored too."))
    await server.clean_up()
    damage_the_log(server, with_half_a_line, stored, first)
    exercised("session.torn-log")
    for count in (1, 2):
        await start_again(server)
        if can_resume(server):
            await reopen(server, probe.id, "resume.continues", "stored")
        elif not await continues_stored_ids(probe, first):
            return
        server.stimulus("session.torn-log", excuse="session.torn-log")
        if can_resume(server):
            call = await server.call("session/resume", {"sessionId": session.id})
            if not expect_accepted("session.torn-log", call, "a session whose log ends in half a line"):
                return
        await server.session(session.id, "resumed").run(Reply(f"After restart {count}."))
        await server.clean_up()


@scenario("session.damaged-log", process="exclusive", seconds=2)
async def line_in_the_middle_is_broken(server: Server) -> None:
    """Breaks a line of a stored session, and prompts that id in a new process."""
    session = server.session()
    other, stored = await server.session().run(Reply("Stored.")), await session.run(Reply("Stored too."))
    await server.clean_up()
    damage_the_log(server, with_a_broken_line, stored, other)
    exercised("session.damaged-log")
    server.stimulus("session.damaged-log", excuse="session.damaged-log")
    await start_again(server)
    if can_resume(server):
        await server.call("session/resume", {"sessionId": session.id})
    again = server.session(session.id, "stored")
    await again.send(Reply("Continued."))
    await again.settled(leeway="failure")
    await server.prove_alive()
