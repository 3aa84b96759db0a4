"""A small model of the right answers: compares a prompt's turn with what the fake really served.

It follows the server's own choices, such as whether to retry, and never compares the order of
stdout with that of HTTP. Once a turn has gone wrong it reports no more, since the rest may follow from
that. It still checks the rest, aside: what does not hold there is no finding, and is no pass either.
"""

from collections.abc import Iterator, Sequence

from dsh_tck.core.prompt import Delegation
from dsh_tck.core.transcript import Leeway, Settled
from dsh_tck.core.wire import contrast, is_subsequence, show
from dsh_tck.judge.oracle import answers, failures, requests, tool_calls, values
from dsh_tck.judge.oracle.checker import Checker, PromptChecker
from dsh_tck.judge.state import PromptState

# The rules need a turn's end to judge these in full.
_NEED_THE_END = (
    *("prompt.receipt", "prompt.claim", "step.closed", "turn.closed"),
    *("status.alternates", "status.idle-at-end"),
)
_NEED_A_CHILDS_END = ("subagent.status", "subagent.stop-reason", "subagent.last-message")
_STOP_REASONS = {"completed": ["completed"], "max-tokens": ["max-tokens"], "error": ["error", "refusal"]}


def compare_session(checker: Checker, settled: Settled) -> None:
    process, session = checker.process, checker.process.sessions[settled.session]
    if settled.session is None:
        _compare_task(checker, session.unsettled.pop())
        return
    process.link_turns(settled.session)
    all_turns = process.rules.session(settled.session).turns
    prompts, session.unsettled = session.unsettled, []
    turns, session.turns_settled = all_turns[session.turns_settled :], len(all_turns)
    for turn in turns:
        if not turn.may_be_unprompted and all(prompt.turn is not turn for prompt in prompts):
            expected, actual = "one turn for each prompt", f"turn {turn.number}, which no prompt asked for"
            checker.check("prompt.turn-each", False, expected, actual, turn.at, session=settled.session)
    for prompt in sorted(prompts, key=lambda prompt: prompt.turn.at if prompt.turn else 0):
        if not _uses_leeway(prompt, settled.leeway):
            _compare_prompt(PromptChecker(checker, prompt), session.history)
        if prompt.turn is not None:
            session.history.append(prompt)


def _uses_leeway(prompt: PromptState, leeway: Leeway) -> bool:
    if prompt.refused:
        return leeway != "none"
    # The kinds of ending are open, and a limit may have one of its own.
    has_failed = prompt.turn is not None and prompt.turn.outcome not in ("completed", "max-tokens")
    return leeway == "failure" and has_failed


def _compare_task(checker: Checker, task: PromptState) -> None:
    """A headless command shows no turn, so its scenario says what it has to print."""
    task.printed = b"".join(checker.process.stdout).decode(errors="replace")
    if doubt := requests.doubt_about(checker.process, task):
        checker.scenario.doubt = doubt
    else:
        checker.check("headless.task", bool(task.exchanges), "a model request that holds the task", "none")


def _compare_prompt(checker: PromptChecker, history: Sequence[PromptState]) -> None:
    prompt, texts = checker.prompt, checker.prompt.prompt.texts
    if (call := prompt.call) is not None:
        expected, actual = f"a result for the session {show(call.session)}", f"the error {show(call.error)}"
        has_failed = any(earlier.turn and earlier.turn.outcome == "error" for earlier in history[-1:])
        stimulus = "model.usable-after-failure" if has_failed else None
        if not checker.holds(
            "prompt.accepted", not prompt.refused, expected, actual, call.answered_at, stimulus
        ):
            if not prompt.exchanges:
                return
            checker = checker.aside()
    turn = prompt.turn
    if (
        turn is None
        or turn.ended_at is None
        or checker.process.rules.ledger.has(prompt.session, "turn.closed")
    ):
        checker.cannot_judge(*_NEED_THE_END, *(_NEED_A_CHILDS_END if prompt.is_delegated else ()))
    if turn is not None and len(turn.prompts) > 1:
        prompt.is_sound = False  # the rules have reported the merged turn
        checker = checker.aside()
    # A turn may fail before it shows its prompt.
    if call is not None and turn is not None and (prompt.exchanges or turn.prompts):
        shown, at = (turn.prompts[0].texts, turn.prompts[0].at) if turn.prompts else ([], turn.at)
        if not turn.prompts:
            checker.cannot_judge("prompt.claim")
        carried = is_subsequence(filter(None, texts), shown)
        expected, actual = ("", "") if carried else contrast(texts, shown)
        checker.holds("prompt.verbatim-event", carried, expected, actual if shown else "no user/message", at)
    if doubt := requests.doubt_about(checker.process, prompt):
        if not checker.checker.is_aside:
            checker.checker.scenario.doubt, prompt.is_sound = doubt, False
        return
    if not requests.were_made(checker, history):
        checker.cannot_judge(*_about_the_turn(prompt))
        return
    requests.compare(checker, history)
    if turn is None:
        checker.cannot_judge("prompt.verbatim-event", *_about_the_turn(prompt))
        return
    failures.compare_retries(checker)
    rest = checker if tool_calls.compare(checker, turn) else checker.aside()
    rest = rest if failures.compare_outcome(rest, turn) else rest.aside()
    tool_calls.compare_extras(rest, turn)
    answers.compare(rest, turn)
    values.compare_calls(checker if tool_calls.were_announced(prompt) else checker.aside(), turn)
    values.compare(rest if prompt.is_sound else rest.aside(), turn, history)
    _compare_children(checker)


def _about_the_turn(prompt: PromptState) -> Iterator[str]:
    """What its script would have tested, had both the turn and its model requests been there."""
    yield from (*values.REQUIREMENTS, "event.message-ids")
    for reply in prompt.prompt.replies:
        yield failures.requirement_of_ending(reply)
        if reply.full_text:
            yield "model.failed-text-not-shown" if reply.fails else "message.text"
        if reply.full_reasoning:
            yield "message.reasoning"
        if reply.calls:
            yield from ("tool.call-announced", "tool.results-to-model", "tool.output")


def _compare_children(checker: PromptChecker) -> None:
    rules, prompt = checker.process.rules, checker.prompt
    running = list(checker.process.running_children(prompt))
    for exchange, scripted, _, use in prompt.issued_calls():
        is_offered = any(tool.name == scripted.name for tool in exchange.request.tools)
        # How deep and how wide children may go is a deployment's choice, so only a first one must run.
        if isinstance(scripted, Delegation) and is_offered and prompt.call and use and use.result:
            expected, actual = "a child that asks the model", f"the result {show(use.result.text)}"
            checker.holds("subagent.runs", bool(running), expected, actual, use.result.at)
    siblings = rules.session(prompt.session).children if prompt.session else ()
    for child in running:
        if child.session is None and siblings and not any(rules.session(name).turns for name in siblings):
            checker.checker.scenario.exemption = "the server's children run in another process"
        _compare_announcements(checker, child)
        _compare_prompt(PromptChecker(checker.checker, child), ())


def _compare_announcements(checker: PromptChecker, child: PromptState) -> None:
    announced, parent = checker.process.rules.family.children.get(child.session or ""), checker.prompt.session
    if announced is None:
        return
    if announced.parent is not None:
        checker.equal("subagent.parent", announced.parent, parent, announced.started_at)
    if announced.stop_reason is not None and (reasons := _STOP_REASONS.get(announced.outcome or "")):
        holds, expected = announced.stop_reason in reasons, f"stopReason {show(reasons[0])}"
        actual = show(announced.stop_reason)
        checker.also_holds("subagent.stop-reason", holds, expected, actual, announced.finished_at)
    if announced.unsourced_text and child.turn and not child.delivered:
        streamed = [exchange.reply.full_text for exchange in child.exchanges]
        was_streamed = any(
            text.startswith(announced.unsourced_text) for text in (*streamed, "".join(streamed))
        )
        expected = "no lastAssistantMessage, or what a failed attempt streamed"
        actual = show(announced.unsourced_text)
        checker.holds("subagent.last-message", was_streamed, expected, actual, announced.finished_at)
