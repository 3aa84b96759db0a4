import io
import os
import sys
from types import SimpleNamespace

from dsh_reference.values import Refusal, text_of
from tests.verdicts.servers import server
from tests.verdicts.tampering.overrides import after, before, instead, wrap
from tests.verdicts.tampering.process import exit_code


def headless(name, expected, *tampers, revision="0.1.0"):
    server(name, expected, *tampers, revision=revision, headless=True)


def on_message(action):
    """Calls `action(runner, is_own, blocks)` for each assistant message."""

    def apply(_, runner, session_id, event, encoded):
        if event["type"] == "assistant/message":
            action(runner, session_id == runner.session_id, event["data"]["message"]["content"])

    return after("headless.Headless.on_event", apply)


def before_the_answer(action):
    """Calls `action(runner, session)` when the turn has ended and nothing is printed yet."""

    async def apply(runner, session):
        await session.until_idle()
        action(runner, session)

    return before("headless.Headless.finish", apply)


def join_with_commas(read_task, words, **options):
    return read_task([",".join(words).strip(",")] if words else [], **options)


headless("joins-words-with-commas", "headless.task", wrap("headless.read_task", join_with_commas))


def take_white_space(read_task, words, **options):
    task = " ".join(words)
    return task if task.isspace() else read_task(words, **options)


headless("asks-about-nothing", "headless.blank-task", wrap("headless.read_task", take_white_space))


def disable_the_exit(runner, session):
    if session.step > 1:
        runner.exit = SimpleNamespace(request=lambda code: None)


headless("stays-after-a-tool", "headless.exits", before_the_answer(disable_the_exit))


def add_reasoning(runner, is_own, blocks):
    if is_own and (reasoning := text_of(blocks, "reasoning")):
        runner.answer = reasoning + text_of(blocks)


headless("prints-reasoning", "headless.stdout", on_message(add_reasoning))


def forget_the_answer(runner, is_own, blocks):
    if is_own and not text_of(blocks):
        runner.answer = ""


headless("prints-the-last-message-even-if-empty", "headless.stdout", on_message(forget_the_answer))


def print_for_a_child(runner, is_own, blocks):
    if not is_own:
        runner.stdout.write_line("child")


headless("prints-a-childs-answer", "headless.stdout", on_message(print_for_a_child))
headless("exits-with-two-on-success", "headless.exit-completed", exit_code(lambda code: code or 2))


def complete_a_length_stop(runner, session):
    if session.outcome["kind"] == "max-tokens":
        session.outcome = {"kind": "completed"}


headless("takes-a-length-stop-for-success", "headless.exit-failed", before_the_answer(complete_a_length_stop))


def mute_on_failure(runner, session):
    if session.outcome["kind"] != "completed":
        runner.stdout.write_line = lambda line: None


headless("prints-nothing-on-failure", "headless.text-so-far", before_the_answer(mute_on_failure))
headless("works-in-dsh-cwd", "headless.cwd", lambda: os.chdir(os.environ["DSH_CWD"]))
headless(
    "fails-in-silence",
    "headless.error-line",
    before_the_answer(lambda *_: setattr(sys, "stderr", io.StringIO())),
)
headless("stores-nothing", "headless.stores-log", instead("store.Log.append"))
headless("succeeds-on-sigint", "headless.on-sigint", exit_code(lambda code: 0 if code > 128 else code))


def read_stdin_only_for_a_dash(read_task, words):
    if not words:
        raise Refusal("a task is required")
    return read_task(words)


headless(
    "needs-the-dash",
    "headless.stdin-task",
    wrap("headless.read_task", read_stdin_only_for_a_dash),
    revision="0.2.1",
)
headless(
    "ignores-the-session-id",
    "headless.session-id",
    after("cli.parse_options", lambda options, argv: setattr(options, "session_id", None)),
    revision="0.2.1",
)
