from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    edit,
    insert,
)

STREAM = "await stream_reply(settings, body, reply, listener.keep_pace)"
CLOSED = 'raise ModelError("STREAM_CLOSED"'
CANNED = (
    'reply.feed(\'{"choices":[{"delta":{"content":"Canned."},"finish_reason":"stop"}]}\'); reply.finish()'
)
NEVER_ASKS = edit("attempts", STREAM, CANNED)
COMPLETES_TRUNCATED = insert("model", CLOSED, 'reply._finish_reason = "stop"; return reply.finish()')
FAILED = 'if packed:\n            session.emit_in_step("assistant/attempt"'

server("never-asks-the-model", "model.called", NEVER_ASKS)
server(
    "decodes-each-chunk",
    "model.stream-framing",
    edit("model", "yield data", 'yield data if len(data) > 99 else data.decode(errors="replace").encode()'),
)
server(
    "chokes-on-comments",
    "model.stream-framing",
    edit("model", "yield data", 'yield data.replace(b"\\n\\n: ", b"\\n\\ndata: : ")'),
)
server(
    "hangs-on-402",
    "model.failure-ends-turn",
    insert("attempts", "retry = next(retries)", "if error.status == 402: await asyncio.Future()"),
)
server(
    "hangs-when-retries-run-out",
    "model.failure-ends-turn",
    edit(
        "attempts",
        "is None:\n                raise",
        "is None:\n                retry > 5 and await asyncio.Future()\n                raise",
    ),
)
server("completes-a-truncated-stream", "model.failure-is-error", COMPLETES_TRUNCATED)
server(
    "skips-malformed-events",
    "model.failure-is-error",
    insert("reply", 'raise ModelError("MALFORMED_RESPONSE", f"the model sent an unr', "return"),
)
server(
    "completes-an-empty-reply",
    "model.failure-is-error",
    insert("reply", 'raise ModelError("EMPTY_RESPONSE"', 'return "stop"'),
)
server(
    "completes-when-retries-run-out",
    "model.failure-is-error",
    edit(
        "agent",
        'reason = {"kind": "error", "error": self.describe(error)}',
        'reason = {"kind": "completed"} if getattr(error, "status", 0) == 502 else {"kind": "error", "error": self.describe(error)}',
    ),
)
server(
    "glues-attempts-together",
    "model.failed-text-not-shown",
    edit(
        "attempts",
        "reply = Reply(on_chunk)",
        'reply = Reply(on_chunk); old = STATE.pop((session.id, session.turn), None); old and "text" in old._drafts and reply._drafts.update(text=old._drafts["text"])',
    ),
    insert("attempts", FAILED, "STATE[session.id, session.turn] = reply"),
)
server(
    "remembers-failed-attempts",
    "model.failed-text-not-kept",
    insert(
        "attempts",
        FAILED,
        'if "text" in reply._drafts: session.history.append(json.dumps({"role": "assistant", "content": "".join(reply._drafts["text"]["pieces"])}))',
    ),
)
server(
    "stays-broken-after-a-failure",
    "model.usable-after-failure",
    insert(
        "agent",
        "session.log.flush()\n        message = new",
        'if session.outcome.get("kind") == "error" and not session.driver: raise Refusal("the session has failed")',
    ),
)
server("never-retries", "model.retries", edit("attempts", "MAX_RETRIES = 5", "MAX_RETRIES = 0"))
server(
    "retries-a-bad-key",
    "model.no-futile-retry",
    edit("reply", "RETRYABLE_CODES = {", 'RETRYABLE_CODES = {"AUTH", '),
    edit("attempts", "FIRST_DELAY = 0.5", "FIRST_DELAY = 0.01"),
)
server(
    "ignores-retry-after",
    "model.retry-after",
    edit("attempts", "else error.retry_after", "else min(error.retry_after, 0.01)"),
)
server(
    "has-one-error-code",
    "model.error-codes",
    edit("attempts", '{"code": error.code,', '{"code": "LLM_ERROR",'),
)
server(
    "needs-no-finish-reason",
    "model.no-finish-reason",
    insert("reply", 'raise ModelError("MALFORMED_RESPONSE", "the model\'s reply ended', 'return "stop"'),
)
server(
    "ignores-error-events",
    "model.error-event",
    insert("reply", 'raise ModelError("STREAM_ERROR"', 'self._finish_reason = "stop"; return'),
)
server(
    "keeps-cut-off-calls",
    "model.valid-history",
    insert("reply", "if not (self.cut_off and", 'self.dropped = [*getattr(self, "dropped", []), block]'),
    insert(
        "agent",
        "if reply.cut_off:",
        "if reply.cut_off and calls_of(reply.dropped): session.history.append(chat.assistant_entry(calls_of(reply.dropped)))",
    ),
)
server("repeats-the-key", "model.key-secret", edit("attempts", "settings.redact(str(error))", "str(error)"))
server(
    "logs-the-key",
    "model.key-secret",
    insert("attempts", "retry = next(retries)", "print(error, file=sys.stderr, flush=True)"),
)
server(
    "glues-reasoning-together",
    "model.failed-text-not-shown",
    edit(
        "attempts",
        "reply = Reply(on_chunk)",
        'reply = Reply(on_chunk); old = STATE.pop((session.id, session.turn), None); old and "reasoning" in old._drafts and reply._drafts.update(reasoning=old._drafts["reasoning"])',
    ),
    insert("attempts", FAILED, "STATE[session.id, session.turn] = reply"),
)
server(
    "completes-a-turn-at-shutdown",
    "model.failure-is-error",
    insert(
        "agent",
        "for driver in drivers:",
        'for s in self.sessions.values():\n    if s.turn_open: s.end_turn({"kind": "completed"})',
    ),
)
