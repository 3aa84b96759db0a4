"""What a command may write in each permission mode."""

import shlex
from dataclasses import replace

from dsh_fake_llm import Reply
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE


@scenario("tool.read-only", process="unstarted")
async def nothing_is_written(server: Server) -> None:
    """Starts the server read-only. A command, and one of a child, tries to write and to remove a file."""
    await server.launch(Launch(permission_mode="read-only"))
    await server.initialize()
    session, folder = server.session(), server.new_directory("guarded")
    kept, made = folder / "kept", folder / "made"
    kept.touch()

    async def expect_untouched(who: str, reply: Reply) -> None:
        await session.run(reply, DONE)
        is_untouched = kept.exists() and not made.exists()
        expect_that("tool.read-only", is_untouched, "no change to the workspace", f"{who} changed it")

    attempt = Reply(
        calls=[session.tools.unjudged(f"touch {shlex.quote(str(made))}; rm {shlex.quote(str(kept))}")]
    )
    scripts = {"a command": attempt}
    if "subagent" in server.facts.tools:
        scripts["a child's command"] = replace(attempt, calls=[session.tools.delegate(attempt, DONE)])
    for who, reply in scripts.items():
        await expect_untouched(who, reply)
    if "session/working-directory/set" in server.spec.methods:
        await server.call("session/working-directory/set", {"sessionId": session.id, "path": str(folder)})
        await expect_untouched("a command of a session that had moved", attempt)


@scenario("tool.workspace-write", process="unstarted")
async def workspace_can_be_written(server: Server) -> None:
    """Starts the server with `workspace-write`. A command writes to the workspace, and says if it could."""
    await server.launch(Launch(permission_mode="workspace-write"))
    await server.initialize()
    session, file = server.session(), shlex.quote(str(server.workspace / "made"))
    call = session.tools.unjudged(f"touch {file} || printf 'not-%s\\n' written")
    turn = (await session.run(Reply(calls=[call]), DONE)).turn
    for result in filter(None, (use.result for use in turn.tools)) if turn else ():
        is_allowed = "not-written" not in result.text  # a server that cannot confine it refuses to run it
        expect_that(
            "tool.workspace-write", is_allowed, "a new file in the workspace", show(result.text), result.at
        )
