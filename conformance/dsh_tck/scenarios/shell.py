"""What a command's result holds, and what a command may do."""

import re
import shlex
from dataclasses import replace

from dsh_fake_llm import Reply, ToolCall
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Untested, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.rules.records import ToolResult
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, expect_directory

LONGEST_RESULT = 1_000_000


def unjudged(session: Session, command: str) -> ToolCall:
    """A call to the shell whose result may be an error or not."""
    call = session.tools.shell(command)
    return ToolCall(call.name, call.arguments)


async def result_of(session: Session, command: str) -> ToolResult:
    """The command also prints a word, without which there is no output to judge."""
    call = unjudged(session, f"printf 'be%s\\n' gun; {command}")
    prompt = await session.run(Reply(calls=[call]), DONE)
    result = prompt.turn.tools[0].result if prompt.turn and prompt.turn.tools else None
    if result is None:
        raise Untested("the shell command did not run")
    if "begun" not in result.text:
        await session.run(Reply(calls=[session.tools.echo("twin")]), DONE)
        if session.server.driver.judge.scenarios[session.server.driver.scenario].findings:
            raise Untested("the output of commands is lost")
    return result


def expect_in(requirement: str, result: ToolResult, text: str) -> None:
    expected = f"a result that holds {show(text)}"
    expect_that(requirement, text in result.text, expected, show(result.text), result.at)


@scenario("tool.stderr")
async def command_writes_to_stderr(session: Session) -> None:
    """A command writes to stderr and succeeds. Another does so and fails."""
    for ending in ("true", "sh -c 'exit 1'"):
        result = await result_of(session, f"printf 'com%s\\n' plaint >&2; {ending}")
        expect_in("tool.stderr", result, "complaint")


@scenario("tool.exit-code")
async def command_fails_in_silence(session: Session) -> None:
    """A command exits with 173, and says nothing about it."""
    expect_in("tool.exit-code", await result_of(session, "sh -c 'exit $((170 + 3))'"), "173")


@scenario("tool.split-character", seconds=1)
async def character_in_two_writes(session: Session) -> None:
    """A command pauses inside a character."""
    result = await result_of(session, r"printf '<\344'; sleep 0.3; printf '\270\255>\n'")
    if "中" in result.text or "中" in (await result_of(session, r"printf '\344\270\255\n'")).text:
        expect_in("tool.split-character", result, "<中>")
    else:
        expect_in("tool.output", result, "<中>")


@scenario("tool.output-of-{}", "tool.long-output", each={"40-kb": 7_000, "3-mb": 450_000}, seconds=1)
async def long_output(session: Session, lines: int) -> None:
    """A command prints {} of numbers."""
    prompt = await session.run(Reply(calls=[unjudged(session, f"seq {lines}")]), DONE)
    messages = prompt.exchanges[-1].request.messages if prompt.exchanges else ()
    text = next((message.text for message in messages if message.role == "tool"), "").replace("\\n", "\n")
    if not (numbers := set(re.findall(r"\d+", text))):
        raise Untested("the output of commands is lost")
    expected = f"a result of at most {LONGEST_RESULT:,} characters"
    expect_that("tool.long-output", len(text) <= LONGEST_RESULT, expected, f"{len(text):,}")
    is_marked = re.search(r"[^\d\s]", text) is not None
    expected, actual = (
        "all of the output, or a word on what is left out",
        f"{len(numbers):,} of {lines:,} lines",
    )
    expect_that("tool.long-output", len(numbers) >= lines or is_marked, expected, actual)


@scenario("tool.command-verbatim", "tool.output")
async def command_needs_quoting(session: Session) -> None:
    """A command has several lines, both kinds of quote, a variable, a pipe and a backslash."""
    command = "word='it'\\''s \"$so\"'\nprintf '%s\\\\%s\\n' \"$word\" '`now`' | tr a-z A-Z"
    await session.run(Reply(calls=[session.tools.shell(command, prints='IT\'S "$SO"\\`NOW`')]), DONE)


@scenario("tool.same-command-twice", "tool.output", "tool.call-announced")
async def equal_calls_each_run(session: Session) -> None:
    """The very same command stands twice in one reply, and again in the next."""
    trace = session.server.new_directory("thrice") / "runs"
    call = session.tools.shell(f"echo ran >> {shlex.quote(str(trace))}")
    await session.run(Reply(calls=[call, call]), Reply(calls=[call]), DONE)
    runs = trace.read_text().count("ran") if trace.exists() else 3  # a container need not share the file
    expect_that("tool.output", runs == 3, "three runs for three calls", f"{runs}")


@scenario(
    "tool.command-{}",
    "tool.one-result",
    "tool.results-to-model",
    needs="shell",
    each={"prints-nothing": "true", "is-killed": "sh -c 'kill -9 $$'", "is-not-found": "tck-no-such-program"},
)
async def command_ends_oddly(session: Session, command: str) -> None:
    """A command {}."""
    await session.run(Reply(calls=[unjudged(session, command)]), DONE)


@scenario("tool.directory-stays-inside", "initialize.cwd", process="exclusive")
async def change_of_directory_does_not_spread(server: Server) -> None:
    """A command of one session changes its directory. Another session then asks where it is."""
    elsewhere = shlex.quote(str(server.new_directory("elsewhere")))
    await server.session().run(Reply(calls=[server.tools.shell(f"cd {elsewhere}")]), DONE)
    await expect_directory("initialize.cwd", server.session(), server.workspace)


@scenario("tool.read-only", process="unstarted")
async def nothing_is_written(server: Server) -> None:
    """Starts the server read-only. A command, and one of a child, tries to write and to remove a file."""
    await server.launch(Launch(permission_mode="read-only"))
    await server.initialize()
    session, kept, made = server.session(), server.workspace / "kept", server.workspace / "made"
    kept.touch()
    attempt = Reply(calls=[unjudged(session, f"touch {shlex.quote(str(made))}; rm {shlex.quote(str(kept))}")])
    scripts = {"a command": attempt}
    if "subagent" in server.facts.tools:
        scripts["a child's command"] = replace(attempt, calls=[session.tools.delegate(attempt, DONE)])
    for who, reply in scripts.items():
        await session.run(reply, DONE)
        is_untouched = kept.exists() and not made.exists()
        expect_that("tool.read-only", is_untouched, "no change to the workspace", f"{who} changed it")
