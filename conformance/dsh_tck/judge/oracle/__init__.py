"""A small model of the right answers: compares a prompt's turn with what the fake really served.

It follows the server's own choices, such as whether to retry, and never compares the order of
stdout with that of HTTP. When the outcome is wrong it stops there, since the rest follows from it.
"""

from collections.abc import Sequence

from dsh_tck.core.wire import contrast, is_subsequence, show
from dsh_tck.drive.case import Case
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.debts import running_children
from dsh_tck.drive.prompt import Delegation, Prompt
from dsh_tck.judge.oracle import answers, failures, requests, tool_calls
from dsh_tck.judge.oracle.checker import Checker


def compare_with_script(
    case: Case, connection: Connection, prompt: Prompt, history: Sequence[Prompt]
) -> None:
    checker = Checker(case, connection, prompt)
    if prompt.call is not None:
        refusal, at = f"the error {show(prompt.call.error)}", prompt.call.answered_at
        if not checker.holds("prompt.accepted", not prompt.refused, "a result", refusal, at):
            return
    if prompt.turn is not None and len(prompt.turn.prompts) > 1:
        prompt.is_sound = False  # the rules have reported the merged turn
        return
    if prompt.call is not None and prompt.turn is not None:
        shown = prompt.turn.prompts[0].texts if prompt.turn.prompts else []
        expected, actual = contrast(prompt.texts, shown)
        carried = is_subsequence(filter(None, prompt.texts), shown)
        if prompt.exchanges or prompt.turn.prompts:  # a turn may fail before it shows its prompt
            at = prompt.turn.prompts[0].at if prompt.turn.prompts else prompt.turn.at
            checker.holds(
                "prompt.verbatim-event", carried, expected, actual if shown else "no user/message", at
            )
    if not requests.were_made(checker, history):
        return
    requests.compare(checker, history)
    if prompt.turn is not None:
        failures.compare_retries(checker)
        if tool_calls.compare(checker, prompt.turn) and failures.compare_outcome(checker, prompt.turn):
            tool_calls.compare_extras(checker, prompt.turn)
            answers.compare(checker, prompt.turn)
        _compare_children(checker)


def _compare_children(checker: Checker) -> None:
    connection, prompt = checker.connection, checker.prompt
    running = list(running_children(connection, prompt))
    for exchange, scripted, _, use in prompt.issued_calls():
        is_offered = any(tool.name == scripted.name for tool in exchange.request.tools)
        # How deep and how wide children may go is a deployment's choice, so only a first one must run.
        if isinstance(scripted, Delegation) and is_offered and prompt.call and use and use.result:
            actual = f"the result {show(use.result.text)}"
            checker.holds(
                "subagent.runs", bool(running), "a child that asks the model", actual, use.result.at
            )
    siblings = connection.judge.session(prompt.session).children if prompt.session else ()
    for child in running:
        if (
            child.session is None
            and siblings
            and not any(connection.judge.session(c).turns for c in siblings)
        ):
            checker.case.left_out = "the server's children run in another process"
        announced = connection.judge.family.children.get(child.session or "")
        if announced is not None and announced.parent is not None:
            is_parent, parents = (
                announced.parent == prompt.session,
                contrast(prompt.session, announced.parent),
            )
            checker.holds("subagent.parent", is_parent, *parents, announced.started_at)
        if announced is not None and announced.unsourced_text and child.turn and not child.delivered:
            streamed = [exchange.reply.full_text for exchange in child.exchanges]
            was_streamed = any(
                text.startswith(announced.unsourced_text) for text in (*streamed, "".join(streamed))
            )
            expected, actual = (
                "no lastAssistantMessage, or what a failed attempt streamed",
                show(announced.unsourced_text),
            )
            checker.holds("subagent.last-message", was_streamed, expected, actual, announced.finished_at)
        compare_with_script(checker.case, connection, child, ())
