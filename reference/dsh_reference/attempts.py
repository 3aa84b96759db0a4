"""Gets one step's assistant message from the model, retrying what is worth retrying."""

import asyncio
from itertools import count

from dsh_reference import chat
from dsh_reference.reply import RETRYABLE_CODES, ModelError, Reply
from dsh_reference.revisions import PackedStream
from dsh_reference.session import Listener, Session
from dsh_reference.settings import PROVIDER, Settings
from dsh_reference.values import Json, new_id, new_message

MAX_RETRIES = 5
FIRST_DELAY = 0.5
LONGEST_DELAY = 10
MAX_MESSAGE_CHARACTERS = 1_000


async def ask_model(settings: Settings, listener: Listener, session: Session, body: bytes) -> Reply:
    retries = count(1)
    while True:
        try:
            return await attempt(settings, listener, session, body)
        except ModelError as error:
            retry = next(retries)
            if (delay := retry_delay(error, retry)) is None:
                raise
            failure = failure_of(settings, error)
        which = {"retryId": new_id(), "retry": retry}
        plan = {"maxRetries": MAX_RETRIES, "delayMs": delay * 1000}
        session.emit_in_step("llm/retry", **which, **plan, failure=failure)
        await asyncio.sleep(delay)
        session.emit_in_step("llm/retry-started", **which)


def retry_delay(error: ModelError, retry: int) -> float | None:
    """Seconds to wait before this retry, counted from 1, or None to give up."""
    delay = FIRST_DELAY * 2.0 ** (retry - 1) if error.retry_after is None else error.retry_after
    is_worth_it = error.code in RETRYABLE_CODES and retry <= MAX_RETRIES and delay <= LONGEST_DELAY
    return delay if is_worth_it else None


async def attempt(settings: Settings, listener: Listener, session: Session, body: bytes) -> Reply:
    from dsh_reference.model import stream_reply  # httpx costs more than the rest of start-up.

    def emit_chunk(chunk: Json) -> None:
        session.emit_in_step("assistant/chunk", chunk=chunk)

    packed = PackedStream() if settings.revision.packed_stream else None
    on_chunk = packed.add if packed else emit_chunk
    reply = Reply(on_chunk)
    try:
        await stream_reply(settings, body, reply, listener.keep_pace, session.id)
    except ModelError as error:
        on_chunk({"type": "finish", "reason": {"kind": "error", "failure": failure_of(settings, error)}})
        if packed:
            session.emit_in_step("assistant/attempt", stream=packed.records)
        raise
    source: Json = {"kind": "model", "provider": PROVIDER, "model": session.route.model}
    if reply.reasoning_field != chat.usual_reasoning_field(reply.blocks):
        source["replayState"] = {"reasoningField": reply.reasoning_field}
    data: Json = {"message": new_message("assistant", reply.blocks, **source)}
    if reply.usage:
        data["usage"] = reply.usage
    if packed:
        data["stream"] = packed.records
    session.emit_in_step("assistant/message", **data)
    return reply


def failure_of(settings: Settings, error: ModelError) -> Json:
    """An endpoint may quote the key, so every failure passes through here on its way out."""
    failure = {"code": error.code, "message": settings.redact(str(error))[:MAX_MESSAGE_CHARACTERS]}
    return {**failure, "status": error.status} if error.status else failure
