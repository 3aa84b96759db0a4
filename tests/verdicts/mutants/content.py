from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    delay,
    drop,
    edit,
    insert,
    twice,
)

WHOLE = 'whole = "".join(draft["pieces"])'
CALL_ERROR = "except ToolError as error:"


def edit_text(kind, modify):
    def apply(frame):
        for block in frame.data["message"]["content"]:
            if block["type"] == kind:
                block["text"] = modify(block["text"])

    return apply


def merge_reasoning(frame):
    for block in frame.data["message"]["content"]:
        if block["type"] == "reasoning":
            block["type"] = "text"


def drop_a_packed_delta(frame):
    for record in frame.data["stream"]:
        if len(record.get("texts", ())) > 20:
            del record["texts"][10], record["dt"][10]


def not_of_a_child(frame):
    return not frame.parent


server(
    "trims-the-answer",
    "message.text",
    edit("reply", WHOLE, WHOLE + '; whole = whole.strip() if draft["type"] == "text" else whole'),
)
server(
    "drops-repeated-deltas",
    "message.text",
    insert(
        "reply",
        "draft = self._extend(kind, kind, text)",
        'if kind == "text" and self._drafts.get(kind, {}).get("pieces", [])[-1:] == [text]: return',
    ),
)
server(
    "cuts-long-answers",
    "message.text",
    change("assistant/message", edit_text("text", lambda text: text[:65536])),
)
server("repeats-the-message", "message.text", twice("assistant/message", lambda f: f.turn == 2))
server(
    "drops-reasoning",
    "message.reasoning",
    change("assistant/message", edit_text("reasoning", lambda text: ""), not_of_a_child),
)
server(
    "shows-reasoning-as-text",
    "message.reasoning",
    change("assistant/message", merge_reasoning, not_of_a_child),
)
server("sends-no-deltas", "message.deltas-add-up", drop("text-delta, reasoning-delta"))
server(
    "loses-a-delta-deep-in-a-stream",
    "message.deltas-add-up",
    drop("text-delta", lambda f: f.seen["text-delta"] == 3000),
)
server(
    "repeats-the-first-delta",
    "message.deltas-add-up",
    twice("text-delta", lambda f: f.seen["text-delta"] == 1),
)
server(
    "buffers-deltas", "message.streams-live", delay("text-delta, reasoning-delta", until="block-end, finish")
)
server(
    "loses-a-packed-delta",
    "message.stream-adds-up",
    change("assistant/message", drop_a_packed_delta),
    revision="0.1.5",
)
server("hides-failed-attempts", "message.failed-attempt", drop("assistant/attempt"), revision="0.1.5")

server(
    "respells-arguments",
    "tool.call-announced",
    change("tool/call", lambda f: f.data.update(arguments=f.data["arguments"].replace("1.50", "1.5"))),
)
server("hides-tool-calls", "tool.call-announced", drop("tool/call, tool/result"))
server(
    "invents-call-ids",
    "tool.call-announced",
    edit("reply", 'or _string(call.get("id")) or', 'or _string(call.get("id")) + "-x" or'),
)
server("sends-no-results", "tool.one-result", drop("tool/result"))
server(
    "sends-one-result-for-many-calls",
    "tool.one-result",
    drop("tool/result", lambda f: f.seen["tool/result"] == 12),
)
server("sends-results-twice", "tool.one-result", twice("tool/result"))
server("sends-results-after-the-step", "tool.one-result", delay("tool/result", until="step/end"))
server(
    "stops-after-tools",
    "tool.results-to-model",
    edit("agent", 'return None if calls else "completed"', 'return "completed"'),
)
server(
    "sends-the-model-empty-results",
    "tool.results-to-model",
    edit("chat", '"content": text_of(result["content"])', '"content": "ok"'),
)
server(
    "loses-output",
    "tool.output",
    edit("shell", 'settings.redact(output.text()) or "(no output)"', '"(no output)"'),
)
server(
    "swaps-results",
    "tool.output",
    edit(
        "agent",
        "zip(calls, runs, strict=True)",
        'zip(calls, runs[::-1] if {c["name"] for c in calls} == {"bash"} else runs, strict=True)',
    ),
)
server(
    "pretends-unknown-tools-ran",
    "tool.unknown-is-error",
    edit(
        "agent",
        'f"Error: {error}", error.code',
        'f"Error: {error}", None if error.code == "UNKNOWN_TOOL" else error.code',
    ),
)
server(
    "fails-the-turn-on-unknown-tools",
    "tool.unknown-is-error",
    edit(
        "agent",
        "        if calls := calls_of(reply.blocks):\n            await self.run_calls(calls)",
        '        if calls := calls_of(reply.blocks):\n            await self.run_calls(calls)\n            if any(c["name"].startswith("tck") for c in calls): raise ModelError("NO_TOOL", "no such tool")',
    ),
)
server(
    "runs-an-empty-command",
    "tool.invalid-arguments",
    insert("tools", 'for name in schema["required"]:', 'arguments.setdefault("command", "true")'),
)
server(
    "dies-on-broken-arguments",
    "tool.non-object-arguments",
    insert("tools", 'raise ToolError("INVALID_ARGS", f"the arguments are not', "os._exit(1)"),
)
server(
    "answers-a-repeated-id-once",
    "tool.repeated-ids",
    drop(
        "tool/result",
        lambda f: f.seen["tool/result"] == 2 and f.data["message"]["source"]["callId"] == "call_twice",
    ),
)
server(
    "takes-a-failed-command-for-an-error",
    "tool.nonzero-exit",
    insert("shell", 'return f"{text}\\n[exit code', 'if process.returncode: raise ToolError("FAILED", text)'),
)
server(
    "runs-cut-off-calls",
    "tool.not-run-after-length",
    edit("reply", 'if not (self.cut_off and block["type"] == "tool-call"):', "if True:"),
)
server(
    "overwrites-the-identity",
    "tool.keeps-identity",
    edit(
        "reply",
        'draft.get("name") or _string(function.get("name"))',
        '_string(function["name"]) if "name" in function else draft["name"]',
    ),
)
server(
    "shares-stdin-with-tools", "tool.no-stdin", edit("shell", "            stdin=subprocess.DEVNULL,\n", "")
)
server("shares-the-key-with-tools", "tool.no-key", edit("shell", "env=tool_environment(settings),", ""))
server(
    "asks-once-more-after-the-answer",
    "message.text",
    edit(
        "agent",
        "reason: Json = {",
        'kind == "completed" and not self.depth and await self.run_step([]); reason: Json = {',
    ),
)
server(
    "ends-with-an-empty-message",
    "message.text",
    insert(
        "agent",
        'session.emit_in_step("step/end")',
        'calls or session.emit_in_step("assistant/message", message=new_message("assistant", [], kind="model", provider="p", model="m"))',
    ),
)
server(
    "buffers-reasoning",
    "message.streams-live",
    delay("reasoning-delta", until="block-start, block-end, finish"),
)
server(
    "buffers-later-steps",
    "message.streams-live",
    delay("text-delta", "block-end, finish", lambda f: f.data["step"] > 1),
)
server(
    "runs-commands-twice",
    "tool.output",
    insert(
        "agent",
        "return await run_command(",
        '">>" in arguments["command"] and await run_command(self.settings, arguments["command"], session.cwd, session.cwd)',
    ),
)
server(
    "loses-the-output-of-failed-commands",
    "tool.output",
    edit("shell", 'f"{text}\\n[exit code', 'f"[exit code'),
)
server(
    "forgets-arguments",
    "tool.results-to-model",
    edit("chat", '"arguments": arguments}', '"arguments": "{}"}'),
)
server(
    "keeps-only-the-last-step",
    "tool.results-to-model",
    insert(
        "agent",
        "body = chat.request_body(",
        'if session.step == 4: del session.history[1:3]; session.history[1:1] = [\'{"role":"assistant","content":"Step 0."}\']',
    ),
)
