from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    delay,
    drop,
    edit,
    insert,
)

PROMPT = 'return {"messageId": self.runtime.prompt('
CLAIM = 'prompt = self.session.claim("next-turn")'
RUN_TURN = "await Turn(self, session, parent).run()"
BAD_BLOCKS = 'raise InvalidParams("contentBlocks must be a non-empty array")'
OPEN = "if session_id not in self.sessions:"


def trim(message):
    for block in message["content"]:
        block["text"] = block["text"].strip()


server(
    "is-busy-during-a-turn",
    "prompt.accepted",
    insert("server", PROMPT, 'if self.open_session(session_id).driver: raise Refusal("busy")'),
)
server("answers-after-the-turn", "prompt.returns-at-once", delay("result session/prompt", until="turn/end"))
server(
    "numbers-messages-by-session",
    "prompt.unique-id",
    insert(
        "agent",
        'session.enqueue("next-turn", message)',
        'STATE[session.id] = n = STATE.get(session.id, 0) + 1; message["id"] = f"m{n}"',
    ),
)
server("sends-no-receipt", "prompt.receipt", drop("receipt, claim"))
server(
    "sends-no-receipt-for-queued-prompts",
    "prompt.receipt",
    drop("receipt", lambda f: f.seen["running"] > f.seen["idle"]),
)
server(
    "sends-a-receipt-with-another-id",
    "prompt.receipt",
    change("receipt", lambda f: f.data["inserted"][0].update(id=f"other-{f.count}")),
)
server(
    "sends-the-receipt-after-turn-start",
    "prompt.receipt-before-turn",
    delay("receipt", "turn/start", lambda f: f.turn == f.seen["turn/end"]),
)
server(
    "sends-the-receipt-after-the-answer",
    "prompt.receipt-before-turn",
    delay("receipt", "step/end", lambda f: f.turn == 0),
)
server("never-claims", "prompt.claim", drop("claim"))
server(
    "sits-on-the-fortieth-prompt",
    "prompt.runs",
    edit("agent", "if not session.driver:", "if not session.driver and session.turn != 39:"),
)
server(
    "trims-the-receipt", "prompt.verbatim-receipt", change("receipt", lambda f: trim(f.data["inserted"][0]))
)
server("trims-the-user-message", "prompt.verbatim-event", change("user/message", lambda f: trim(f.data)))
server("sends-no-user-message", "prompt.verbatim-event", drop("user/message"))
server(
    "sends-the-first-block-only",
    "prompt.verbatim-model",
    edit("chat", 'text_of(blocks, separator="\\n")', "text_of(blocks[:1])"),
)
server(
    "normalises-unicode",
    "prompt.verbatim-model",
    edit(
        "chat",
        'text_of(blocks, separator="\\n")',
        '__import__("unicodedata").normalize("NFC", text_of(blocks))',
    ),
)
server(
    "runs-the-newest-first",
    "prompt.fifo",
    edit("session", "message = self.inbox[target][0]", "message = self.inbox[target][-1]"),
    edit("session", '"start": 0, "removedCount"', '"start": len(self.inbox[target]) - 1, "removedCount"'),
)
server(
    "merges-queued-prompts",
    "prompt.turn-each",
    edit(
        "agent",
        "self.run_step([prompt])",
        'self.run_step([prompt, *(self.session.claim("next-turn") for _ in list(self.session.inbox["next-turn"]))])',
    ),
)
server(
    "steers-with-queued-prompts",
    "prompt.turn-each",
    edit(
        "agent",
        "self.run_step([])",
        'self.run_step([self.session.claim("next-turn") for _ in list(self.session.inbox["next-turn"])])',
    ),
)
server(
    "goes-idle-between-turns",
    "prompt.no-idle-between",
    edit(
        "agent",
        RUN_TURN,
        RUN_TURN
        + '\n            if session.inbox["next-turn"] and session.outcome["kind"] != "error": self.report_status(session, "idle"); self.report_status(session, "running")',
    ),
)
server(
    "strands-the-queue-after-an-error",
    "prompt.queue-after-error",
    edit("agent", RUN_TURN, RUN_TURN + '\n            if session.outcome["kind"] == "error": break'),
)
server(
    "invents-a-session-id",
    "prompt.missing-params",
    insert(
        "server",
        "session_id, blocks =",
        'if isinstance(params, dict): params.setdefault("sessionId", "default")',
    ),
)
server(
    "dies-on-odd-blocks",
    "prompt.survives-malformed",
    insert("params", "match block:", "if block is None: os._exit(1)"),
)
server(
    "hangs-on-odd-blocks",
    "prompt.survives-malformed prompt.refuses-malformed",
    insert(
        "server",
        "session_id, blocks =",
        'if isinstance(params, dict) and params.get("contentBlocks") == []: return {"messageId": "never"}',
    ),
)
server(
    "takes-a-string-for-blocks",
    "prompt.refuses-malformed",
    insert(
        "params",
        "if not isinstance(blocks :=",
        'if isinstance(params.get("contentBlocks"), str): return [{"type": "text", "text": params["contentBlocks"]}]',
    ),
)
server(
    "drops-images",
    "prompt.image",
    edit(
        "params",
        "enumerate(blocks)]",
        'enumerate(blocks) if not (isinstance(block, dict) and block.get("type") == "image")]',
    ),
    revision="0.1.2",
)

server(
    "creates-a-session-for-each-racing-prompt",
    "session.created-once",
    insert(
        "agent",
        OPEN,
        'if (old := self.sessions.get(session_id)) and not old.turn and old.driver: self.sessions.pop(session_id); STATE[len(STATE)] = old; self.settings = self.settings._replace(session_root=f"{self.settings.session_root}x")',
    ),
)
server("forgets-earlier-turns", "session.history", insert("agent", CLAIM, "self.session.history.clear()"))
server(
    "forgets-its-own-answers",
    "session.history",
    insert(
        "agent",
        CLAIM,
        'self.session.history[:] = [m for m in self.session.history if "tool_call" in m or \'"role":"user"\' in m]',
    ),
)
server(
    "keeps-twenty-messages",
    "session.history",
    insert("agent", CLAIM, "if len(self.session.history) > 40: del self.session.history[:2]"),
)
server(
    "repeats-the-prompt",
    "session.history",
    edit(
        "agent",
        "self.system_prompt, session.history,",
        "self.system_prompt, session.history + session.history[-1:] * bool(prompts and session.turn > 1),",
    ),
)
server(
    "starts-from-another-sessions-history",
    "session.isolation",
    insert(
        "agent",
        CLAIM,
        'if self.session.turn == 1 and not self.depth: self.session.history += STATE.setdefault("first", self.session).history[:2] * (len(STATE["first"].history) > 1)',
    ),
)
server(
    "confuses-similar-ids",
    "session.isolation",
    edit(
        "params",
        'return string(params, "sessionId", may_be_empty=True)',
        'return string(params, "sessionId", may_be_empty=True).replace("a_b", "a.b")',
    ),
)
server(
    "ignores-case",
    "session.case-sensitive",
    edit("params", "may_be_empty=True)", "may_be_empty=True).lower()"),
)
server(
    "runs-one-turn-at-a-time",
    "session.concurrent",
    edit(
        "agent",
        RUN_TURN,
        'async with asyncio.Lock() if parent else STATE.setdefault("lock", asyncio.Lock()): ' + RUN_TURN,
    ),
)
server(
    "hangs-on-a-stored-id",
    "session.stored-id",
    edit(
        "agent",
        "if not session.driver:",
        "if not session.driver and (STATE.setdefault(session.id, session.turn) == 0):",
    ),
)
server(
    "puts-the-id-into-a-header",
    "session.unicode-id",
    insert("attempts", "packed = PackedStream()", 'session.id.encode("latin-1")'),
)
server(
    "names-files-after-ids",
    "session.odd-id",
    insert("attempts", "packed = PackedStream()", "assert len(session.id) < 256"),
)
server(
    "goes-idle-before-a-prompt-queued-in-a-later-step",
    "prompt.no-idle-between",
    insert(
        "agent",
        'session.enqueue("next-turn", message)',
        "if session.turn_open and session.step > 1: STATE[session.id] = 1",
    ),
    edit(
        "agent",
        RUN_TURN,
        RUN_TURN
        + '\n            if STATE.pop(session.id, 0): self.report_status(session, "idle"); self.report_status(session, "running")',
    ),
)
server(
    "adds-a-turn-after-a-failure",
    "prompt.turn-each",
    edit(
        "agent",
        RUN_TURN,
        RUN_TURN
        + '\n            if session.outcome["kind"] == "error" and not parent and not session.inbox["next-turn"]: session.emit("turn/start", {"turn": session.turn + 1}); session.end_turn({"kind": "completed"})',
    ),
)
server(
    "drops-blank-blocks",
    "prompt.verbatim-model",
    edit("chat", 'text_of(blocks, separator="\\n")', 'text_of([b for b in blocks if b["text"].strip()])'),
)
server(
    "repeats-its-answers",
    "session.history",
    insert(
        "agent",
        CLAIM,
        "self.session.history += [m for m in self.session.history[-1:] if '\"assistant\"' in m]",
    ),
)
server(
    "shortens-earlier-prompts",
    "session.history",
    insert(
        "agent",
        CLAIM,
        'self.session.history[:] = [json.dumps(m | {"content": m["content"][:60]}) if m["role"] == "user" else json.dumps(m) for m in map(json.loads, self.session.history)]',
    ),
)
server(
    "blanks-earlier-results",
    "session.history",
    insert(
        "agent",
        CLAIM,
        'self.session.history[:] = [json.dumps(m | {"content": "-"} if m["role"] == "tool" else m) for m in map(json.loads, self.session.history)]',
    ),
)
server(
    "shares-an-answer",
    "session.isolation",
    insert(
        "agent",
        CLAIM,
        'if self.session.turn == 1 and not self.depth: self.session.history += [m for m in STATE.setdefault("first", self.session).history if \'"assistant"\' in m and "tool_calls" not in m][:1] * (STATE["first"] is not self.session)',
    ),
)
