import json
import sys

from dsh_reference import chat
from dsh_reference.reply import ModelError
from dsh_reference.values import Refusal, calls_of, text_blocks
from tests.verdicts.servers import server
from tests.verdicts.tampering.hooks import (
    RECORDS_REPLIES,
    after_reply,
    before_stop,
    ended_blocks,
    hang,
    on_failed_attempt,
    replies_of_this_step,
    streamed,
)
from tests.verdicts.tampering.model import (
    DONE,
    STOP,
    as_stream,
    canned_reply,
    choice_in,
    model_chunks,
    model_events,
    model_response,
    model_stream,
    parsed,
)
from tests.verdicts.tampering.overrides import after, alter, assign, before, returning, wrap


async def end_with_a_stop(chunks):
    """The server reads no further than a terminator, so only a stream without one gets this far."""
    async for chunk in chunks:
        yield chunk
    yield as_stream(STOP, DONE)


def glue_attempts(kind):
    """A retry starts with the text of this kind that the failed attempt had, and does not stream it again."""

    def carry_over(_, reply, on_chunk):
        earlier = replies_of_this_step()[:-1]
        if earlier and (text := streamed(earlier[-1], kind)):
            member = "content" if kind == "text" else "reasoning_content"
            reply.is_muted = True
            reply.feed(json.dumps({"choices": [{"delta": {member: text}}]}))
            reply.is_muted = False

    return RECORDS_REPLIES, after("reply.Reply.__init__", carry_over)


NEVER_ASKS = canned_reply('{"choices":[{"delta":{"content":"Canned."},"finish_reason":"stop"}]}', DONE)
COMPLETES_TRUNCATED = model_stream(end_with_a_stop)
server("never-asks-the-model", "model.called", NEVER_ASKS)
server(
    "decodes-each-chunk",
    "model.stream-framing",
    model_chunks(lambda data: data if len(data) > 99 else data.decode(errors="replace").encode()),
)
server(
    "chokes-on-comments",
    "model.stream-framing",
    model_chunks(lambda data: data.replace(b"\n\n: ", b"\n\ndata: : ")),
)
server(
    "hangs-on-402",
    "model.failure-ends-turn",
    on_failed_attempt(lambda session, error: error.status == 402 and hang()),
)
server(
    "hangs-when-retries-run-out",
    "model.failure-ends-turn",
    RECORDS_REPLIES,
    on_failed_attempt(lambda *_: len(replies_of_this_step()) > 5 and hang()),
)
server("completes-a-truncated-stream", "model.failure-is-error", COMPLETES_TRUNCATED)
server(
    "skips-malformed-events",
    "model.failure-is-error",
    model_events(lambda data, _: [data] if data == DONE or parsed(data) else []),
)


def stop_if_empty(finish_kind, reply):
    try:
        return finish_kind(reply)
    except ModelError as error:
        if error.code != "EMPTY_RESPONSE":
            raise
        return "stop"


server("completes-an-empty-reply", "model.failure-is-error", wrap("reply.Reply._finish_kind", stop_if_empty))


def complete_after_502(end_turn, session, reason):
    if reason.get("error", {}).get("status") == 502:
        reason = {"kind": "completed"}
    end_turn(session, reason)


server(
    "completes-when-retries-run-out",
    "model.failure-is-error",
    wrap("session.Session.end_turn", complete_after_502),
)
server("glues-attempts-together", "model.failed-text-not-shown", glue_attempts("text"))


def remember_the_text(session, error):
    if text := streamed(replies_of_this_step()[-1], "text"):
        session.history.append(chat.assistant_entry(text_blocks(text)))


server(
    "remembers-failed-attempts",
    "model.failed-text-not-kept",
    RECORDS_REPLIES,
    on_failed_attempt(remember_the_text),
)


def refuse_after_a_failure(runtime, session, *_, **__):
    if session.outcome.get("kind") == "error" and not session.driver:
        raise Refusal("the session has failed")


server(
    "stays-broken-after-a-failure",
    "model.usable-after-failure",
    before("agent.Runtime.prompt", refuse_after_a_failure),
)
server("never-retries", "model.retries", assign("attempts.MAX_RETRIES", 0))
server(
    "retries-a-bad-key",
    "model.no-futile-retry",
    alter("reply.RETRYABLE_CODES", lambda codes: codes | {"AUTH"}),
    assign("attempts.FIRST_DELAY", 0.05),
)


def shorten_the_pause(response):
    if response.headers.get("retry-after", "0") != "0":
        response.headers["retry-after"] = "0.01"


server("ignores-retry-after", "model.retry-after", model_response(shorten_the_pause))
server(
    "has-one-error-code",
    "model.error-codes",
    returning("attempts.failure_of", lambda failure: failure | {"code": "LLM_ERROR"}),
)


def supply_a_finish_reason(data, earlier):
    if data == DONE and not any(choice_in(parsed(old)).get("finish_reason") for old in reversed(earlier)):
        return [STOP, DONE]
    return [data]


server("needs-no-finish-reason", "model.no-finish-reason", model_events(supply_a_finish_reason))
server(
    "ignores-error-events",
    "model.error-event",
    model_events(lambda data, _: [STOP if "error" in parsed(data) else data]),
)


def remember_cut_off_calls(session, reply):
    if reply.cut_off and (calls := calls_of(ended_blocks(reply))):
        session.history.append(chat.assistant_entry(calls))


server("keeps-cut-off-calls", "model.valid-history", RECORDS_REPLIES, after_reply(remember_cut_off_calls))
server(
    "repeats-the-key",
    "model.key-secret",
    wrap(
        "attempts.failure_of",
        lambda original, settings, error: original(settings._replace(api_key=""), error),
    ),
)
server(
    "logs-the-key",
    "model.key-secret",
    on_failed_attempt(lambda session, error: print(error, file=sys.stderr, flush=True)),
)
server("glues-reasoning-together", "model.failed-text-not-shown", glue_attempts("reasoning"))


def complete_open_turns(runtime):
    for session in runtime.sessions.values():
        if session.turn_open:
            session.end_turn({"kind": "completed"})


server("completes-a-turn-at-shutdown", "model.failure-is-error", before_stop(complete_open_turns))
