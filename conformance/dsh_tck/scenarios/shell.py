"""What a command's result holds."""

import re
import shlex
import shutil

from dsh_fake_llm import Reply
from dsh_tck.core.wire import show, tail
from dsh_tck.drive.driver import Untested, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.oracle.tool_calls import is_in_result
from dsh_tck.judge.rules.records import ToolResult
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, PATIENCE_FOR_LONG_OUTPUT, expect_directory, inherits_stdin

LONGEST_RESULT = 1_100_000
"""A mebibyte, and room for a note."""
COMPLAIN = "printf 'com%s\\n' plaint >&2"
ENDINGS = {
    "a-comment": "echo last word | tr a-z A-Z # no more",
    "a-here-document": "tr a-z A-Z <<'END'\nlast word\nEND",
    "a-line-feed": "echo last word | tr a-z A-Z;\n",
}
LONG_OUTPUTS = {"40-kb": ("", 7_000), "1-mb": ("", 190_000), "one-long-line": ("-s ' ' ", 20_000)}


async def result_of(session: Session, command: str) -> ToolResult:
    """The command also prints a word, without which there is no output to judge."""
    call = session.tools.unjudged(f"printf 'be%s\\n' gun; {command}")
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
    expect_that(requirement, is_in_result(text, result.text), expected, show(result.text), result.at)


@scenario("tool.stderr")
async def command_writes_to_stderr(session: Session) -> None:
    """A command writes to stderr and succeeds. Another does so and fails."""
    for ending in ("true", "sh -c 'exit 1'"):
        result = await result_of(session, f"{COMPLAIN}; {ending}")
        expect_in("tool.stderr", result, "complaint")
        if ending == "true":
            expect_that("tool.output", not result.is_error, "isError false", "true", result.at)


@scenario("tool.exit-code")
async def command_fails_in_silence(session: Session) -> None:
    """A command exits with 173, and says nothing about it."""
    expect_in("tool.exit-code", await result_of(session, "sh -c 'exit $((170 + 3))'"), "173")


@scenario("tool.split-character", seconds=1)
async def character_in_two_writes(session: Session) -> None:
    """A command pauses inside a character."""
    result = await result_of(session, r"printf '<\344'; sleep 0.3; printf '\270\255>\n'")
    twin = await result_of(session, r"printf '\344\270\255\n'")
    if is_in_result("中", result.text + twin.text):
        expect_in("tool.split-character", result, "<中>")
    else:
        expect_in("tool.output", result, "<中>")


@scenario("tool.killed-by-a-signal", "tool.exit-code")
async def command_is_killed(session: Session) -> None:
    """A command is killed by SIGKILL."""
    result = await result_of(session, "sh -c 'kill -9 $$'")
    says_so = result.is_error or re.search(r"(?i)\b(9|137)\b|kill|signal", result.text) is not None
    expect_that("tool.exit-code", says_so, "a result that names the signal", show(result.text), result.at)


async def text_for_the_model(session: Session, command: str) -> str:
    session.server.driver.patience = PATIENCE_FOR_LONG_OUTPUT
    prompt = await session.run(Reply(calls=[session.tools.unjudged(command)]), DONE)
    messages = prompt.exchanges[-1].request.messages if prompt.exchanges else ()
    text = next((message.text for message in reversed(messages) if message.role == "tool"), "")
    return text.replace("\\n", "\n")  # the model may get it inside JSON


def marks_in(text: str) -> str:
    """What a server has added to an output of numbers."""
    return re.sub(r"[\d\s]", "", text)


@scenario("tool.output-of-{}", "tool.long-output", each=LONG_OUTPUTS, seconds=1)
async def long_output(session: Session, case: tuple[str, int]) -> None:
    """A command prints numbers: {}."""
    text, count = await text_for_the_model(session, f"seq {case[0]}{case[1]}"), case[1]
    if not (numbers := set(re.findall(r"\d+", text))):
        await result_of(session, "true")
    expected = f"a result of at most {LONGEST_RESULT:,} characters"
    expect_that("tool.long-output", len(text) <= LONGEST_RESULT, expected, f"{len(text):,}")
    is_marked = bool(numbers) and marks_in(text) != marks_in(await text_for_the_model(session, "seq 3"))
    expected, actual = "all of the output, or a part and a word on the rest", f"{len(numbers):,} of {count:,}"
    expect_that("tool.long-output", len(numbers) >= count or is_marked, expected, actual)


@scenario("tool.cut-between-characters", "tool.long-output")
async def long_output_outside_ascii(session: Session) -> None:
    """A command prints 150 KB of characters of three bytes, at two offsets."""
    twin = await result_of(session, r"printf '\344'; sleep 0.1; printf '\270\255'")
    if is_in_result("\ufffd", twin.text):
        return  # that has a requirement of its own
    for pad in ("", "x"):
        text = await text_for_the_model(
            session, f"printf '{pad}'; yes 中 | head -n 50000 | tr -d '\\n'; echo {pad}"
        )
        is_whole = not is_in_result("\ufffd", text)
        expect_that("tool.long-output", is_whole, "whole characters", "U+FFFD where it is cut")


@scenario("tool.fails-after-long-output", "tool.exit-code", "tool.long-output")
async def failure_after_long_output(session: Session) -> None:
    """A command prints 1.2 MB, complains on stderr, and exits with 173."""
    command = f"yes line | head -n 240000; {COMPLAIN}; sh -c 'exit $((170 + 3))'"
    if not (text := await text_for_the_model(session, command)) or "line" not in text:
        raise Untested("the output of commands is lost")
    expect_that("tool.exit-code", "173" in text, 'a result that holds "173"', show(tail(text, 150)))
    if "complaint" in text or "complaint" in (await result_of(session, COMPLAIN)).text:
        expected = "the end of stderr in the result"
        expect_that("tool.long-output", "complaint" in text, expected, show(tail(text, 150)))


@scenario("tool.layout-of-output", "tool.output")
async def output_keeps_its_layout(session: Session) -> None:
    """A command prints blank lines, indentation and markup, and more after a pause."""
    command = r"printf 'a\n\n  b <&> \\u003c 100%% $1 $$ $& {0}\n'; sleep 1.5; printf 'la%s\n' ter"
    await session.run(
        Reply(calls=[session.tools.shell(command, prints="a\n\n  b <&> \\u003c 100% $1 $$ $& {0}\nlater")]),
        DONE,
    )


@scenario("tool.environment")
async def command_has_what_it_needs(session: Session) -> None:
    """A command asks for `PATH`, and for the version of bash."""
    result = await result_of(
        session, 'printenv PATH >/dev/null && echo "pa""th"; echo "${BASH_VERSION:+ba}sh"'
    )
    expect_that("tool.environment", "path" in result.text, "PATH in the environment", "none", result.at)
    if session.tools.shell("").name == "bash":
        expect_that("tool.environment", "bash" in result.text, "bash", "another shell", result.at)


@scenario("tool.stdin-ends", process="exclusive", seconds=1)
async def command_waits_for_input(session: Session) -> None:
    """A command reads stdin to its end."""
    if await inherits_stdin(session):
        raise Untested("a command would read the client's requests")
    session.server.stimulus("tool.stdin-ends", excuse="tool.stdin-ends")
    await session.run(Reply(calls=[session.tools.unjudged("cat")]), DONE)


@scenario("tool.background-job", "tool.background-job", "exit.no-tool-left", process="exclusive", seconds=1)
async def command_leaves_a_job(session: Session) -> None:
    """A command starts a job in the background and ends. The server is then shut down."""
    server = session.server
    job = server.held_command(ending=" & sleep 0.2")
    await session.run(Reply(calls=[session.tools.echo("twin")]), DONE)
    server.stimulus("tool.background-job", excuse="tool.background-job")
    await session.run(Reply(calls=[job.call]), DONE)
    server.stimulus(None)
    await server.shutdown()
    if job.is_running and server.exit_code is not None:
        await job.ended()


@scenario("tool.cannot-start", process="uninitialized")
async def command_cannot_be_started(server: Server) -> None:
    """A command holds a NUL, another has 200 KB, and a third has lost its directory."""
    directory = server.new_directory("doomed")
    await server.initialize(cwd=str(directory))
    session = server.session()
    await session.run(Reply(calls=[session.tools.echo("twin")]), DONE)
    for what, command in {"a NUL": "true \0", "200 KB": ": " + "x" * 200_000, "no directory": "true"}.items():
        if what == "no directory":
            shutil.rmtree(directory)
        server.stimulus("tool.cannot-start", f"a command with {what}")
        await session.send(Reply(calls=[session.tools.unjudged(command)]), DONE)
        await session.settled(leeway="failure")
    directory.mkdir(exist_ok=True)
    await server.prove_alive()


@scenario("tool.command-verbatim", "tool.output")
async def command_needs_quoting(session: Session) -> None:
    """A command has several lines, both kinds of quote, a variable, a pipe and a backslash."""
    command = "word='it'\\''s \"$so\"'\nprintf '%s\\\\%s\\n' \"$word\" '`now`' | tr a-z A-Z"
    await session.run(Reply(calls=[session.tools.shell(command, prints='IT\'S "$SO"\\`NOW`')]), DONE)


@scenario("tool.command-ends-in-{}", "tool.output", each=ENDINGS)
async def command_cannot_be_wrapped_on_its_line(session: Session, command: str) -> None:
    """A command ends in {}."""
    await session.run(Reply(calls=[session.tools.shell(command, prints="LAST WORD")]), DONE)


@scenario("tool.same-command-twice", "tool.output", "tool.call-announced")
async def equal_calls_each_run(session: Session) -> None:
    """The very same command stands twice in one reply, and again in the next."""
    trace = session.server.new_directory("thrice") / "runs"
    call = session.tools.shell(f"echo ran >> {shlex.quote(str(trace))}")
    prompt = await session.run(Reply(calls=[call, call]), Reply(calls=[call]), DONE)
    if prompt.is_sound and trace.exists():  # a container need not share the file
        runs = trace.read_text().count("ran")
        expect_that("tool.output", runs == 3, "three runs for three calls", f"{runs}")


@scenario(
    "tool.command-{}",
    "tool.one-result",
    "tool.results-to-model",
    needs="shell",
    each={"prints-nothing": "true", "is-not-found": "tck-no-such-program"},
)
async def command_ends_oddly(session: Session, command: str) -> None:
    """A command {}."""
    await session.run(Reply(calls=[session.tools.unjudged(command)]), DONE)


@scenario("tool.directory-stays-inside", "initialize.cwd", process="exclusive")
async def change_of_directory_does_not_spread(server: Server) -> None:
    """A command of one session changes its directory. Another session then asks where it is."""
    elsewhere = shlex.quote(str(server.new_directory("elsewhere")))
    await server.session().run(Reply(calls=[server.tools.shell(f"cd {elsewhere}")]), DONE)
    await expect_directory("initialize.cwd", server.session(), server.workspace)
