"""The places inside the reference that several servers override."""

import asyncio
from contextvars import ContextVar

from dsh_reference.reply import ModelError
from dsh_reference.values import new_message, text_blocks, text_of
from tests.verdicts.tampering.overrides import after, before, settled, wrap

_REPLIES = ContextVar("replies")


async def hang():
    await asyncio.Future()


def on_emit(kind, action):
    """Calls `action(session, data)` before such an event is stored, applied and announced."""
    return before("session.Session.emit", lambda session, name, data: name == kind and action(session, data))


def on_load(action):
    """Calls `action(session)` when a session has been made, or read from its log."""
    return after("session.Session.__init__", lambda _, session, *rest: action(session))


def on_child(action):
    """Calls `action(child, parent)` when a child has been made, before it is announced."""
    return after("agent.Turn.open_child", lambda child, turn: action(child, turn.session))


def before_turn(action):
    """Calls `action(turn)`. The session's `turn` is still the number of the last one."""
    return before("agent.Turn.run", action)


def after_turn(action):
    return after("agent.Turn.run", lambda _, turn: action(turn))


def after_reply(action):
    """Calls `action(session, reply)` when the model's message has been announced."""
    return after(
        "attempts.ask_model", lambda reply, settings, listener, session, body: action(session, reply)
    )


def before_attempt(action):
    return before("attempts.attempt", lambda settings, listener, session, body: action(session))


def on_failed_attempt(action):
    """Calls `action(session, error)`, which may be async, before the server decides on a retry."""

    async def attempt(original, settings, listener, session, body):
        try:
            return await original(settings, listener, session, body)
        except ModelError as error:
            await settled(action(session, error))
            raise

    return wrap("attempts.attempt", attempt)


def before_stop(action):
    """Calls `action(runtime)`, which may be async, before the turns are cancelled for an exit."""
    return before("agent.Runtime.stop", action)


def prompt_text(join):
    """The model gets `join(texts)` for the blocks of a prompt."""

    def user_entry(original, blocks):
        return original([{"type": "text", "text": join([block["text"] for block in blocks])}])

    return wrap("chat.user_entry", user_entry)


def _record_chunks(original, reply, on_chunk):
    def record(chunk):
        reply.chunks.append(chunk)
        if not reply.is_muted:
            on_chunk(chunk)

    reply.chunks, reply.is_muted = [], False
    original(reply, record)
    _REPLIES.get([]).append(reply)


# Gives each reply its `chunks`, and `is_muted` to keep them from the client.
RECORDS_REPLIES = (
    before("attempts.ask_model", lambda *_: _REPLIES.set([])),
    wrap("reply.Reply.__init__", _record_chunks),
)


def replies_of_this_step():
    """One for each attempt so far. Needs RECORDS_REPLIES."""
    return _REPLIES.get()


def streamed(reply, kind):
    return "".join(chunk["text"] for chunk in reply.chunks if chunk["type"] == f"{kind}-delta")


def ended_blocks(reply):
    """Includes the calls that a length stop keeps out of the message."""
    return [chunk["block"] for chunk in reply.chunks if chunk["type"] == "block-end"]


def background_children(notice=lambda answer: f"A child has ended: {answer}", wakes=True):
    """The call returns when the child has started. The child's end wakes its parent with a notice."""
    tasks = []

    async def delegate(original, turn, prompt):
        task = asyncio.create_task(original(turn, prompt))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # or asyncio logs a failure
        tasks.append(task)
        await asyncio.sleep(0)
        return task.result() if task.done() else "Started in the background."

    def keep_the_log_open(child, parent):
        child.log.close = lambda: None  # a grandchild may wake the child after its end

    def wake_the_parent(turn, child):
        runtime, parent = turn.runtime, turn.session
        runtime.sessions[child.id] = child
        blocks = text_blocks(notice(text_of(child.last_reply)))
        parent.enqueue("next-turn" if wakes else "next-step", new_message("user", blocks, kind="child-ended"))
        if wakes and not parent.driver:
            runtime.report_status(parent, "running")
            parent.driver = asyncio.create_task(runtime.drive(parent, None))

    return (
        wrap("agent.Turn.delegate", delegate),
        on_child(keep_the_log_open),
        before("agent.Turn.report_on", wake_the_parent),
    )
