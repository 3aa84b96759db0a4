"""The one-shot command."""

import os
import re
from pathlib import Path

from dsh_fake_llm import FILLER_TEXT, Gate, Reply, Status
from dsh_tck.core import wire
from dsh_tck.core.lines import describe_exit
from dsh_tck.core.prompt import MARKER, PLAIN_TEXT, Prompt
from dsh_tck.core.wire import member, show, tail
from dsh_tck.drive.driver import expect, expect_that
from dsh_tck.drive.oneshot import Finished, Oneshot
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL

ANSWERS = {
    "plain": ([Reply(["The ", "answer."])], "The answer."),
    "lines-and-unicode": ([Reply([" Café 中文 🙂\n", "\nsecond line\n"])], " Café 中文 🙂\n\nsecond line\n"),
    "long": ([Reply([f"{n:07} " for n in range(20_000)])], "".join(f"{n:07} " for n in range(20_000))),
    "after-reasoning": ([Reply("The answer.", reasoning="A thought.")], "The answer."),
    "after-a-tool": ([Reply("Looking.", calls=[UNKNOWN_TOOL]), Reply("The answer.")], "The answer."),
    "before-an-empty-step": (
        [Reply("The answer.", calls=[UNKNOWN_TOOL]), Reply(reasoning="Done.")],
        "The answer.",
    ),
    "reasoning-alone": ([Reply(reasoning="A thought.")], ""),
}
FAILURES = {
    "refusal": ([REFUSAL], ""),
    "length-stop": ([Reply("Cut o", length=True)], "Cut o"),
    "refusal-after-a-tool": ([Reply("So far.", calls=[UNKNOWN_TOOL]), REFUSAL], "So far."),
    "truncated-stream": ([Reply("Doomed words", fault="truncate"), REFUSAL], ""),
}


def expect_answer(finished: Finished, answer: str) -> None:
    expect("headless.stdout", finished.stdout, answer + "\n")
    expect_that("headless.exit-completed", finished.code == 0, "exit code 0", describe_exit(finished.code))


def asked(task: PromptState) -> str:
    return "\n".join(message.text for exchange in task.exchanges[:1] for message in exchange.request.messages)


@scenario(
    "headless.answer-{}",
    "headless.stdout",
    "headless.exit-completed",
    "headless.exits",
    process="headless",
    each=ANSWERS,
)
async def answer_is_printed(command: Oneshot, case: tuple[list[Reply], str]) -> None:
    """The model gives an answer of the kind {}."""
    expect_answer(await command.run(*case[0]), case[1])


@scenario("headless.answer-after-a-command", "headless.stdout", process="headless", needs="shell")
async def tool_output_is_not_printed(command: Oneshot) -> None:
    """The model runs a command that prints something, and then answers."""
    finished = await command.run(Reply(calls=[command.tools.echo("noise")]), Reply("The answer."))
    expect_answer(finished, "The answer.")


@scenario("headless.answer-after-a-child", "headless.stdout", process="headless", needs="subagent")
async def childs_text_is_not_printed(command: Oneshot) -> None:
    """The model delegates, and then answers."""
    child = command.tools.delegate(Reply("The child's words."))
    finished = await command.run(Reply(calls=[child]), Reply("The answer."))
    # A child in the background wakes its parent, whose last words are then the fake's filler.
    expect_answer(finished, FILLER_TEXT if finished.stdout == FILLER_TEXT + "\n" else "The answer.")


@scenario("headless.answer-after-a-retry", "headless.text-so-far", process="headless", seconds=1)
async def failed_attempt_is_not_printed(command: Oneshot) -> None:
    """The first attempt is reset in mid-stream."""
    finished = await command.run(Reply("Doomed words", fault="reset"), Reply("The answer."))
    if command.task.delivered:
        expect_answer(finished, "The answer.")
    else:
        expect("headless.text-so-far", finished.stdout, "\n")


@scenario("headless.{}", "headless.exit-failed", "headless.text-so-far", process="headless", each=FAILURES)
async def failure(command: Oneshot, case: tuple[list[Reply], str]) -> None:
    """The turn ends with a {}."""
    finished = await command.run(*case[0])
    expect("headless.text-so-far", finished.stdout, case[1] + "\n")
    expect_that("headless.exit-failed", finished.code == 1, "exit code 1", describe_exit(finished.code))


@scenario("headless.error-line", process="headless")
async def error_is_named(command: Oneshot) -> None:
    """The model answers 401."""
    finished = await command.run(Reply(fault=Status(401, "The key is not known.")))
    is_named = re.search(r"^dsh: [A-Z][A-Z_0-9]*: .", finished.stderr, re.MULTILINE) is not None
    expect_that(
        "headless.error-line", is_named, "a line like dsh: AUTH: message", show(tail(finished.stderr, 190))
    )


@scenario("headless.task", process="headless")
async def words_are_joined(command: Oneshot) -> None:
    """Gives the task as several arguments, one with spaces of its own."""
    task = Prompt.of([f"Case {MARKER}: fix  the 'é中' $HOME bug"], [Reply("Fixed.")])
    first, marker, rest = task.texts[0].split(" ", 2)
    await command.start([first, marker, *rest.rsplit(" ", 1)], task)
    await command.finished()
    actual = show(tail(asked(command.task), 190)) if command.task.exchanges else "no such request"
    expect_that(
        "headless.task",
        task.texts[0] in asked(command.task),
        f"a request that holds {show(task.texts[0])}",
        actual,
    )


@scenario(
    "headless.{}-task", "headless.blank-task", process="headless", each={"missing": [], "blank": ["", " \t"]}
)
async def no_task(command: Oneshot, words: list[str]) -> None:
    """Runs the command with a {} task and an empty stdin."""
    await command.start(words)
    finished = await command.finished("headless.blank-task")
    expect_that("headless.blank-task", not finished.model_requests, "no model request", "the model was asked")
    expect_that("headless.blank-task", finished.code != 0, "a non-zero exit code", "exit code 0")


@scenario("headless.cwd", process="headless")
async def tools_run_here(command: Oneshot) -> None:
    """The model asks where it is."""
    await command.run(Reply(calls=[command.tools.where()]), Reply("So that is where."))
    results = [
        message.text for message in command.task.exchanges[-1].request.messages if message.role == "tool"
    ]
    is_here = any(f"in [{command.directory}]" in result for result in results)
    expect_that("headless.cwd", is_here, f"a command that runs in {command.directory}", show(results))


@scenario("headless.stores-log", process="headless")
async def log_is_stored(command: Oneshot) -> None:
    """Looks for a session log after the command has exited."""
    await command.run(Reply("Stored."))
    home = command.sandbox.home
    files = [Path(folder, name) for folder, _, names in os.walk(home) for name in names]
    # A log may be compressed, so its place counts as well as its content.
    is_stored = any(
        path.stat().st_size
        and (
            "session" in str(path.relative_to(home)) or command.task.prompt.key.encode() in path.read_bytes()
        )
        for path in files
        if path.is_file()
    )
    expect_that("headless.stores-log", is_stored, "a log under DSH_SESSION_ROOT or DSH_HOME", "none")


@scenario("headless.on-sigint", process="headless")
async def interrupted(command: Oneshot) -> None:
    """Sends SIGINT while the model holds its reply."""
    gate = Gate()
    task = Prompt.of([PLAIN_TEXT], [Reply("Never sent.", hold=gate)])
    await command.start(task.texts, task)
    await command.reached(gate)
    finished = await command.interrupt()
    expect_that("headless.on-sigint", finished.code != 0, "a non-zero exit code", "exit code 0")


@scenario(
    "headless.stdin-{}", "headless.stdin-task", process="headless", each={"with-a-dash": ["-"], "alone": []}
)
async def task_on_stdin(command: Oneshot, words: list[str]) -> None:
    """Gives a task of two lines on stdin, {}."""
    task = Prompt.of([f"Case {MARKER}:\nthe second line é"], [Reply("Piped.")])
    await command.start(words, task, stdin=task.texts[0] + "\n")
    finished = await command.finished("headless.stdin-task")
    expected, actual = f"a request that holds {show(task.texts[0])}", "no such request"
    if expect_that("headless.stdin-task", task.texts[0] in asked(command.task), expected, actual):
        expect_answer(finished, "Piped.")


@scenario("headless.session-id", process="headless", seconds=3)
async def stored_session_is_continued(command: Oneshot) -> None:
    """Reads the session id from `--json`, and runs a second task in that session."""
    command.stimulus("headless.session-id")
    finished = await command.run(Reply("First answer."), options=["--json"])
    first = command.task.prompt
    records = (wire.parse_or_none(line.encode()) for line in finished.stdout.split("\n"))
    session_id = next(filter(None, (wire.string(member(record, "sessionId")) for record in records)), None)
    expected = "a record with the sessionId, from --json"
    if expect_that("headless.session-id", bool(session_id), expected, show(finished.stdout)) and session_id:
        finished = await command.run(Reply("Second answer."), options=["--session-id", session_id])
        has_history = first.key in asked(command.task) and "First answer." in asked(command.task)
        expect_that(
            "headless.session-id", has_history, "the first task and answer in the history", "not there"
        )
        expect_answer(finished, "Second answer.")
