"""What a wait still lacks, and under which requirement.

A prompt is done when its turn is over by any sign, so a server that omits one sign is still driven.
What a scenario cannot go on without comes before what is optional.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dsh_fake_llm import Status
from dsh_tck.core.prompt import describe_reply
from dsh_tck.core.transcript import ForExit, ForResponse, ForSession, ForSign, Wait
from dsh_tck.core.wire import show
from dsh_tck.judge.rules.records import Turn
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.state import ProcessState, PromptState

STARTING = "starting"
"""The state of a process that has not spoken yet."""


@dataclass(frozen=True)
class Missing:
    requirement: str
    expected: str
    state: str = ""
    """What tells this hang from others under the same requirement."""
    is_optional: bool = False
    """The scenario can go on without it."""
    session: str | None = None
    at: int | None = None


def requirement_tested_by(wait: Wait) -> str | None:
    """What it shows that the wait came to its end, if the frames alone do not show it."""
    match wait:
        case ForResponse(manner="at-once"):
            return "prompt.returns-at-once"
        case ForExit(after="shutdown"):
            return "shutdown.exits"
        case ForExit():
            return f"exit.on-{wait.after}"
        case ForSign():
            return wait.requirement
    return None


def missing(wait: Wait, process: ProcessState, calls: Mapping[int, Call]) -> Iterator[Missing]:
    requirement = requirement_tested_by(wait) or ""
    match wait:
        case ForResponse(manner="start"):
            if not process.has_spoken:
                call = calls[wait.request]
                yield Missing("rpc.answered", f"a response to {call.method}", STARTING, at=call.at)
        case ForResponse(manner="at-once") if (call := calls[wait.request]).response is None:
            expected = "the response while the model's reply is held"
            yield Missing(requirement, expected, is_optional=True, session=call.session, at=call.at)
        case ForResponse() if (call := calls[wait.request]).response is None:
            yield _no_response(call, call.method)
        case ForExit() if not process.has_exited:
            yield Missing(requirement, "the process to exit", wait.state, is_optional=True)
        case ForSign():
            yield Missing(requirement, wait.expected, "", wait.is_optional, wait.session, wait.at)
        case ForSession():
            yield from _of_session(process, wait)


def _no_response(call: Call, state: str, *, is_optional: bool = False) -> Missing:
    return Missing("rpc.answered", f"a response to {call.method}", state, is_optional, call.session, call.at)


def _of_session(process: ProcessState, wait: ForSession) -> Iterator[Missing]:
    process.link_turns(wait.session)
    prompts = process.sessions[wait.session].unsettled
    for prompt in prompts:
        if not prompt.refused:
            yield from _unfinished_work(process, prompt)
    if wait.until_idle:
        yield from _unclosed_family(process, wait.session)
        for prompt in prompts:
            yield from _signs_of(process, prompt)


def _unfinished_work(process: ProcessState, prompt: PromptState) -> Iterator[Missing]:
    """Deepest first: a parent that waits for its child is not the one that hangs."""
    for child in process.running_children(prompt):
        if child.turn is not None:
            yield from _unfinished_work(process, child)
        elif not child.exchanges and not child.is_in_doubt:
            expected = f"a child's model request that holds {show(child.prompt.text)}"
            yield Missing("subagent.runs", expected, session=prompt.session)
    if prompt.turn is None:
        yield _no_turn(process, prompt)
    elif not prompt.turn.over:
        yield _stuck_turn(prompt, prompt.turn)


def _no_turn(process: ProcessState, prompt: PromptState) -> Missing:
    call, session = prompt.call, process.rules.session(prompt.root or "")
    if call is not None and call.response is None and not session.inbox.waiting:
        return _no_response(call, call.method)
    at = call.at if call else None
    if prompt.exchanges:
        expected = "the events of the turn that asked the model, under this sessionId"
        return Missing("prompt.runs", expected, "unseen", session=session.id, at=at)
    return Missing("prompt.runs", "turn/start for this prompt", session=session.id, at=at)


def _stuck_turn(prompt: PromptState, turn: Turn) -> Missing:
    def lacks(requirement: str, expected: str, state: str = "", at: int | None = None) -> Missing:
        return Missing(requirement, expected, state, session=prompt.session, at=at)

    if not (exchanges := prompt.exchanges):
        return lacks("model.called", "a request to the model endpoint")
    if use := next((use for use in turn.tools if use.result is None), None):
        return lacks("tool.one-result", f"tool/result for {show(use.id)}", show(use.name), use.at)
    reply = exchanges[-1].reply
    if reply.fails:
        fault = reply.fault.code if isinstance(reply.fault, Status) else reply.fault
        expected = f"a retry or turn/end after: {describe_reply(reply)}"
        return lacks("model.failure-ends-turn", expected, str(fault))
    if reply.calls and not reply.length:
        if not turn.tools:
            return lacks("tool.call-announced", "tool/call for each call of the model")
        return lacks("tool.results-to-model", "another model request, with the tool results")
    return lacks("turn.closed", "turn/end after the model's last reply", "length" if reply.length else "")


def _unclosed_family(process: ProcessState, root: str) -> Iterator[Missing]:
    """What is expected once the prompts' own turns are over, of a session and its descendants."""
    rules = process.rules
    members = [rules.session(root)]
    for parent in members:
        members += [child for child in map(rules.session, parent.children) if child not in members]
    for session in members:
        turn = session.lifecycle.turn
        if turn is not None and not turn.over:
            yield Missing("turn.closed", "turn/end", "unprompted", session=session.id, at=turn.at)
    for session in reversed(members):
        turn, last = session.lifecycle.turn, session.lifecycle.last_turn
        if turn is not None:
            yield Missing("turn.closed", "turn/end", "idle", True, session.id, turn.idle_at)
        elif last is not None and session.lifecycle.status == "running":
            expected, state = "status idle after turn/end", f"{last.outcome} {session.id == root}"
            yield Missing("status.idle-at-end", expected, state, True, session.id, last.ended_at)
        child = rules.family.children.get(session.id)
        if child is not None and last is not None and child.finished_at is None:
            expected = "subagent.finished after the child's turn"
            yield Missing("subagent.finished", expected, str(last.outcome), True, session.id, last.ended_at)


def _signs_of(process: ProcessState, prompt: PromptState) -> Iterator[Missing]:
    if prompt.call is not None and prompt.call.response is None:
        yield _no_response(prompt.call, "after the turn", is_optional=True)
    children = list(process.running_children(prompt))
    announced = process.rules.session(prompt.session).children if prompt.session else ()
    for child in children:
        if child.turn is not None:
            yield from _signs_of(process, child)
        elif child.session is None and len(announced) < len(children):
            expected = "subagent.started for the child that asked the model"
            yield Missing("subagent.started-first", expected, is_optional=True, session=prompt.session)


def is_stranded(process: ProcessState, session_id: str) -> bool:
    """Idle after a failed turn with a prompt still queued, and nothing sent since."""
    session = process.rules.session(session_id)
    last, waiting = session.lifecycle.last_turn, session.inbox.waiting
    if last is None or last.outcome != "error" or session.lifecycle.status != "idle" or not waiting:
        return False
    if not process.rules.ledger.has(session_id, "prompt.queue-after-error"):
        return False
    sent = [prompt.call.at for prompt in process.sessions[session_id].unsettled if prompt.call]
    return bool(sent) and max(sent) < waiting[-1].at < session.lifecycle.idle_at
