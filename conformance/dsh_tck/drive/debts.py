"""Works out which turn belongs to which prompt, and what the server still owes for them.

A prompt is done when its turn is over by any sign, so a server that omits one sign is still driven.
Hard debts come before soft ones.
"""

from collections.abc import Iterator

from dsh_fake_llm import Status
from dsh_tck.core.wire import member, show
from dsh_tck.drive.case import Debt
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.launch import describe_reply
from dsh_tck.drive.prompt import Delegation, Prompt
from dsh_tck.judge.rules.records import Turn, UserMessage
from dsh_tck.judge.rules.session import SessionRules


def _shows(message: UserMessage, prompt: Prompt) -> bool:
    if prompt.script.marker:
        return any(prompt.script.marker in text for text in message.texts)
    same_id = prompt.call is not None and message.id == member(prompt.call.result, "messageId")
    return (same_id and message.id is not None) or prompt.key in message.texts


def link_turns(prompts: list[Prompt], turns: list[Turn]) -> None:
    """By what a turn's `user/message` shows; failing that, in order."""
    unlinked = [prompt for prompt in prompts if not prompt.refused]
    anonymous = []
    for prompt in prompts:
        prompt.turn = None
    for turn in turns:
        shown = [next((p for p in unlinked if _shows(message, p)), None) for message in turn.prompts]
        for prompt in dict.fromkeys(filter(None, shown)):
            prompt.turn = turn
            unlinked.remove(prompt)
        if turn.prompted and not any(shown):
            anonymous.append(turn)
    for prompt, turn in zip(unlinked, anonymous, strict=False):
        prompt.turn = turn


def link_child(connection: Connection, parent: Prompt, child: Prompt) -> None:
    """Finds the session that runs a delegated prompt, whether or not it was announced."""
    judge = connection.judge
    if child.session is None:
        taken = {prompt.session for prompt in connection.prompts.values()}
        free = [s for s in judge.sessions.values() if s.id not in judge.origins and s.id not in taken]
        for session in free:
            if any(child.key in text for text in session.inbox.opening_texts):
                child.session = session.id
                connection.owners[session.id] = connection.owners[parent.root]
                break
    if child.session is not None:
        child.turn = next(iter(judge.sessions[child.session].turns), None)


def running_children(connection: Connection, prompt: Prompt) -> Iterator[Prompt]:
    """The delegated prompts that the server has taken on."""
    for _, scripted, _, use in prompt.issued_calls():
        if isinstance(scripted, Delegation):
            link_child(connection, prompt, scripted.child)
            was_refused = use is None or (use.result is not None and use.result.is_error)
            if scripted.child.exchanges or scripted.child.session or not was_refused:
                yield scripted.child


def unfinished_work(connection: Connection, prompt: Prompt) -> Iterator[Debt]:
    """Hard debts, deepest first: a parent that waits for its child is not the one that hangs."""
    for child in running_children(connection, prompt):
        if child.turn is not None:
            yield from unfinished_work(connection, child)
        elif not child.exchanges:
            expected = f"a child's model request that holds {show(child.script.prompt)}"
            yield Debt("subagent.runs", expected, session=prompt.session)
    if prompt.turn is None:
        yield _no_turn(connection, prompt)
    elif not prompt.turn.over:
        yield _stuck_turn(prompt, prompt.turn)


def _no_turn(connection: Connection, prompt: Prompt) -> Debt:
    call, session = prompt.call, connection.judge.session(prompt.root)
    if call is not None and call.response is None and not session.inbox.waiting:
        return Debt(
            "rpc.answered", "a response to session/prompt", "session/prompt", session=session.id, at=call.at
        )
    if prompt.exchanges:
        expected = "the events of the turn that asked the model, under this sessionId"
        return Debt("prompt.runs", expected, "unseen", session=session.id, at=call.at if call else None)
    return Debt("prompt.runs", "turn/start for this prompt", session=session.id, at=call.at if call else None)


def _stuck_turn(prompt: Prompt, turn: Turn) -> Debt:
    def debt(requirement: str, expected: str, state: str = "", at: int | None = None) -> Debt:
        return Debt(requirement, expected, state, session=prompt.session, at=at)

    if not prompt.exchanges:
        return debt("model.called", "a request to the model endpoint")
    if use := next((use for use in turn.tools if use.result is None), None):
        return debt("tool.one-result", f"tool/result for {show(use.id)}", show(use.name), use.at)
    reply = prompt.exchanges[-1].reply
    if reply.fails:
        fault = reply.fault.code if isinstance(reply.fault, Status) else reply.fault
        return debt(
            "model.failure-ends-turn", f"a retry or turn/end after: {describe_reply(reply)}", str(fault)
        )
    if reply.calls and not reply.length:
        if not turn.tools:
            return debt("tool.call-announced", "tool/call for each call of the model")
        return debt("tool.results-to-model", "another model request, with the tool results")
    return debt("turn.closed", "turn/end after the model's last reply", "length" if reply.length else "")


def unclosed_session(connection: Connection, session: SessionRules) -> Iterator[Debt]:
    """What is owed once the prompts' own turns are over, for a session and its descendants."""
    family, sessions = connection.judge.family, connection.judge.sessions
    members = [session]
    for parent in members:
        members += [sessions[child] for child in parent.children if sessions[child] not in members]
    for current in members:
        turn = current.lifecycle.turn
        if turn is not None and not turn.over:
            yield Debt("turn.closed", "turn/end", "unprompted", session=current.id, at=turn.at)
    for current in reversed(members):
        turn, last = current.lifecycle.turn, current.lifecycle.last_turn
        if turn is not None:
            yield Debt("turn.closed", "turn/end", "idle", soft=True, session=current.id, at=turn.idle_at)
        elif last is not None and current.lifecycle.status == "running":
            expected, state = "status idle after turn/end", f"{last.outcome} {current is session}"
            yield Debt("status.idle-at-end", expected, state, soft=True, session=current.id, at=last.ended_at)
        child = family.children.get(current.id)
        if child is not None and last is not None and child.finished_at is None:
            expected, state = "subagent.finished after the child's turn", str(last.outcome)
            yield Debt("subagent.finished", expected, state, soft=True, session=current.id, at=last.ended_at)


def missing_signs(connection: Connection, prompt: Prompt) -> Iterator[Debt]:
    """Soft debts of one prompt."""
    if prompt.call is not None and prompt.call.response is None:
        expected, at = "a response to session/prompt", prompt.call.at
        yield Debt("rpc.answered", expected, "after the turn", soft=True, session=prompt.session, at=at)
    children = list(running_children(connection, prompt))
    announced = connection.judge.session(prompt.session).children if prompt.session else ()
    for child in children:
        if child.turn is not None:
            yield from missing_signs(connection, child)
        elif child.session is None and len(announced) < len(children):
            expected = "subagent.started for the child that asked the model"
            yield Debt("subagent.started-first", expected, soft=True, session=prompt.session)
