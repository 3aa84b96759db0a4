import json

from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    delay,
    drop,
    edit,
    insert,
    notification,
    replace,
    sibling,
)


def legal(name, *tampers, revision="0.1.0"):
    server(name, "", *tampers, revision=revision)


def spelled(**options):
    def apply(frame):
        frame.spelling = lambda raw: (
            " " + json.dumps(raw, **options).encode(errors="backslashreplace").decode() + " \r"
        )

    return apply


def add_members(frame):
    for part in (frame.raw, frame.params, frame.event, frame.data, frame.raw.get("result", {})):
        if part:
            part["vendor"] = {"trace": [1, None]}


def with_context(frame):
    content = [{"type": "text", "text": "Today is a day."}]
    context = sibling(
        frame,
        "user/message",
        id=f"context-{frame.count}",
        role="user",
        content=content,
        source={"kind": "clock"},
    )
    context.event["surfaceOp"] = "append"
    return [context, frame]


def coalesce():
    pending = {}

    def apply(frame):
        held = pending.get(frame.session)
        if held is not None and frame.kind == held.kind and len(held.data["chunk"]["text"]) < 40:
            held.data["chunk"]["text"] += frame.data["chunk"]["text"]
            return []
        flushed = [pending.pop(frame.session)] if held else []
        if frame.kind in ("text-delta", "reasoning-delta"):
            pending[frame.session] = frame
            return flushed
        return [*flushed, frame]

    return replace("event", apply)


def split_in_two(frame):
    first, text = frame.copy(), frame.data["chunk"]["text"]
    first.data["chunk"]["text"], frame.data["chunk"]["text"] = text[:1], text[1:]
    return [first, frame]


def compact(frame):
    """Re-emits the session's last tool result in a later turn, as compaction does."""
    if frame.kind == "tool/result":
        OLD_RESULTS[frame.session] = frame.copy()
    elif old := OLD_RESULTS.pop(frame.session, None):
        old.event["surfaceOp"] = {"op": "replace", "start": 1, "end": 1}
        return [frame, old]
    return [frame]


OLD_RESULTS = {}
STREAM = "await stream_reply(settings, body, reply, listener.keep_pace)"
BACKGROUND = """
async def finish():
    await child.until_idle()
    notice = new_message("user", text_blocks("A child has ended."), kind="child-ended")
    parent = self.session
    parent.enqueue("next-turn", notice)
    if not parent.driver:
        self.runtime.report_status(parent, "running")
        parent.driver = asyncio.create_task(self.runtime.drive(parent, None))
    self.runtime.listener.notify("subagent.finished", family | self.report_on(child))
STATE[child.id] = asyncio.create_task(finish())
return "Started in the background."
""".strip()
TITLE = """
if session.turn == 1 and session.step == 1:
    quoted = json.loads(session.history[-1])["content"]
    messages = [{"role": "user", "content": f'Write a short title for this request: "{quoted}"'}]
    errand = json.dumps({"model": "a-small-model", "stream": True, "messages": messages}).encode()
    await stream_reply(settings, errand, Reply(lambda chunk: None), listener.keep_pace)
""".strip()
# The bare prompt, with no tools. Children, whose ids are UUIDs, are not labelled: see the fake's limits.
LABEL = TITLE.replace("f'Write a short title for this request: \"{quoted}\"'", "quoted").replace(
    "if session.turn", "if len(session.id) != 36 and session.turn"
)

legal(
    "responds-before-the-receipt", delay("receipt, running", "result session/prompt", lambda f: not f.parent)
)
legal(
    "responds-inside-the-turn",
    delay(
        "result session/prompt",
        "claim",
        lambda f: f.seen["turn/start"] < f.seen["running"] == f.seen["receipt"],
    ),
)
legal(
    "says-running-before-the-receipt",
    delay("receipt", "running", lambda f: f.seen["running"] == f.seen["idle"]),
)
legal("claims-before-turn-start", delay("turn/start", until="claim"))
legal("shows-the-prompt-before-the-step", delay("step/start", "user/message", lambda f: f.data["step"] == 1))
legal(
    "adds-events-everywhere",
    replace("event", lambda f: [sibling(f, "vendor/before", turn=99), f, sibling(f, "vendor/after")]),
)
legal("adds-members-everywhere", change("*", add_members))
legal("adds-notifications", replace("*", lambda f: [notification("vendor.progress", sessionId="nobody"), f]))
legal(
    "asks-the-client",
    replace(
        "step/start", lambda f: [json.dumps({"jsonrpc": "2.0", "id": f.count, "method": "vendor/ask"}), f]
    ),
)
legal("adds-context-messages", replace("user/message", with_context))
legal(
    "adds-context-for-the-model",
    edit(
        "chat",
        "system_prompt}), *history])",
        'system_prompt}), *history, encode({"role": "user", "content": "Context: none."})])',
    ),
)
legal(
    "wraps-the-prompt",
    edit("chat", 'text_of(blocks, separator="\\n")', 'f"<request>{text_of(blocks)}</request>"'),
)
legal("compacts", replace("tool/result, turn/start", compact))
legal(
    "stays-silent-on-junk",
    insert("server", 'self.send({"id": request_id, "error"', "if request_id is None: return"),
)
legal(
    "words-errors-otherwise", edit("server", '"message": message}', '"message": "Nein.", "data": [message]}')
)
legal(
    "spells-json-otherwise",
    change("*", spelled(sort_keys=True, separators=(" , ", " : "), ensure_ascii=False)),
)
legal(
    "writes-in-fragments",
    edit("stdio", "os.write(1, rest)", "os.write(1, rest[: 97 if len(data) < 20000 else 4093])"),
)
legal(
    "floods-stderr",
    insert("agent", "self.start_step(prompts)", 'os.write(2, b"\\xff\\x1b[31m{not json}\\n" * 8000)'),
)
legal("starts-slowly", insert("server", "reader = asyncio.", "time.sleep(1)"))
legal(
    "offers-no-tools",
    edit("tools", "return [BASH, SUBAGENT] if settings.offers_subagents else [BASH]", "return []"),
)
legal(
    "names-its-tools-otherwise",
    edit("tools", '    "bash",', '    "run_shell",'),
    edit("tools", 'required=["command"],', 'required=["command", "why"], why="The reason.",'),
)
legal("runs-children-in-the-background", insert("agent", "await child.until_idle()", BACKGROUND))
legal("runs-children-elsewhere", drop("*", lambda f: f.parent and f.kind != "subagent.started"))
legal("delegates-one-level", edit("agent", "MAX_DEPTH = 5", "MAX_DEPTH = 1"))
legal(
    "counts-a-childs-seq-from-seven",
    change("event", lambda f: f.event.update(seq=lambda seq: seq + 7), lambda f: f.parent),
)
legal("counts-a-length-stop-as-success", edit("agent", "and self.settings.max_tokens_as_success", ""))
legal(
    "runs-calls-one-by-one",
    edit(
        "agent",
        "runs = [group.create_task(self.run_call(call)) for call in calls]",
        "runs = map(self.run_call, calls)",
    ),
)
legal("coalesces-deltas", coalesce())
legal("splits-deltas", replace("text-delta", split_in_two))
legal("sends-only-deltas", drop("block-start, block-end, usage, finish, llm/retry, llm/retry-started"))
legal("asks-for-a-title-first", insert("attempts", "packed = PackedStream()", TITLE))
legal(
    "retries-broken-streams",
    edit("reply", "RETRYABLE_CODES = {", 'RETRYABLE_CODES = {"STREAM_CLOSED", "STREAM_ERROR", '),
)
legal(
    "refuses-early-prompts",
    edit("server", "if not self.route and self.revision.strict_handshake:", "if not self.route:"),
)
legal(
    "refuses-odd-and-stored-ids",
    insert(
        "agent",
        "self.sessions[session_id] = Session(",
        'if not 0 < len(session_id) < 200 or "/" in session_id or os.path.exists(log_path(self.settings.session_root, session_id)): raise Refusal("no")',
    ),
)
legal(
    "aborts-turns-at-exit",
    insert(
        "agent",
        "for driver in drivers:",
        'for s in list(self.sessions.values()):\n    if s.driver and s.turn_open: s.end_turn({"kind": "aborted"}); self.report_status(s, "idle")',
    ),
)
legal("adds-members-on-0.2.1", change("*", add_members), revision="0.2.1")
legal(
    "asks-the-model-four-at-a-time",
    edit("attempts", STREAM, 'async with STATE.setdefault("slots", asyncio.Semaphore(4)): ' + STREAM),
)
legal("labels-the-prompt-first", insert("attempts", "packed = PackedStream()", LABEL))
legal(
    "gives-the-model-results-as-json",
    edit(
        "chat",
        '"content": text_of(result["content"])',
        '"content": encode({"output": text_of(result["content"])})',
    ),
)
legal(
    "names-the-parent-as-a-childs-source",
    edit("agent", 'blocks, kind="user")', 'blocks, kind="parent" if parent else "user")'),
)
