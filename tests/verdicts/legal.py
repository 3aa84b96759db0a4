import asyncio
import json
import os
import time

from dsh_reference.store import log_path
from dsh_reference.values import Refusal, well_formed
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, delay, drop, notification, renumber, replace, sibling
from tests.verdicts.tampering.hooks import after_reply, background_children, before_stop, prompt_text
from tests.verdicts.tampering.model import model_messages, model_request, side_request
from tests.verdicts.tampering.overrides import alter, assign, before, instead, returning, wrap
from tests.verdicts.tampering.process import environment, raw_stdout, when_ready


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
    model_request(lambda body: body["messages"].append({"role": "user", "content": "Context: none."})),
)
legal("wraps-the-prompt", prompt_text(lambda texts: f"<request>{''.join(texts)}</request>"))
legal("compacts", replace("tool/result, turn/start", compact))
legal("stays-silent-on-junk", drop("*", lambda f: f.error and f.raw["id"] is None))
legal(
    "words-errors-otherwise",
    change("*", lambda f: f.error.update(message="Nein.", data=[f.error["message"]]), lambda f: f.error),
)
legal(
    "spells-json-otherwise",
    change("*", spelled(sort_keys=True, separators=(" , ", " : "), ensure_ascii=False)),
)


def fragments(data):
    size = 97 if len(data) < 20000 else 4093
    return [data[start : start + size] for start in range(0, len(data), size)]


legal("writes-in-fragments", raw_stdout(fragments))
legal(
    "floods-stderr",
    before("agent.Turn.run_step", lambda *_: os.write(2, "é\x1b[31m{not json}\n".encode() * 8000)),
)
legal("starts-slowly", when_ready(lambda: time.sleep(1)))
legal("offers-no-tools", instead("tools.offered", []))


def renamed(tool):
    parameters = tool["parameters"]
    properties = {"why": {"type": "string", "description": "The reason."}, **parameters["properties"]}
    parameters = parameters | {"properties": properties, "required": ["command", "why"]}
    return tool | {"name": "run_shell", "parameters": parameters}


legal("names-its-tools-otherwise", alter("tools.BASH", renamed))
legal("runs-children-in-the-background", background_children())
legal("runs-children-elsewhere", drop("*", lambda f: f.parent and f.kind != "subagent.started"))
legal("delegates-one-level", assign("agent.MAX_DEPTH", 1))
legal("counts-a-childs-seq-from-seven", renumber("event", lambda seq: seq + 7, lambda f: f.parent))
legal("counts-a-length-stop-as-success", environment(DSH_MAX_TOKENS_AS_SUCCESS="true"))


async def run_alone(run_call, turn, call):
    async with vars(turn).setdefault("call_lock", asyncio.Lock()):
        await asyncio.sleep(0)  # lets the last call's result be announced first
        return await run_call(turn, call)


legal("runs-calls-one-by-one", wrap("agent.Turn.run_call", run_alone))
legal("coalesces-deltas", coalesce())
legal("splits-deltas", replace("text-delta", split_in_two))
legal("sends-only-deltas", drop("block-start, block-end, usage, finish, llm/retry, llm/retry-started"))


def ask_a_small_model(template):
    """Puts a session's first prompt into a request with no system prompt and no tools."""

    def make_body(body):
        message = {"role": "user", "content": template.format(body["messages"][-1]["content"])}
        return {"model": "a-small-model", "stream": True, "messages": [message]}

    return side_request(make_body)


legal("asks-for-a-title-first", ask_a_small_model('Write a short title for this request: "{}"'))
legal(
    "retries-broken-streams",
    alter("reply.RETRYABLE_CODES", lambda codes: codes | {"STREAM_CLOSED", "STREAM_ERROR"}),
)


def refuse_without_a_route(server):
    if not server.route:
        raise Refusal("the server is not initialized; send initialize first")


legal("refuses-early-prompts", before("server.Server.current_route", refuse_without_a_route))


def refuse_odd_and_stored_ids(runtime, session_id, route):
    if session_id in runtime.sessions:
        return
    is_odd = not 0 < len(session_id) < 200 or "/" in session_id
    if is_odd or os.path.exists(log_path(runtime.settings.session_root, session_id)):
        raise Refusal("no")


legal("refuses-odd-and-stored-ids", before("agent.Runtime.open", refuse_odd_and_stored_ids))


def abort_turns(runtime):
    for session in runtime.sessions.values():
        if session.driver and session.turn_open:
            session.end_turn({"kind": "aborted"})
            runtime.report_status(session, "idle")


legal("aborts-turns-at-exit", before_stop(abort_turns))
legal("adds-members-on-0.2.1", change("*", add_members), revision="0.2.1")
legal("labels-the-prompt-first", ask_a_small_model("{}"))


def as_json(message):
    message["content"] = json.dumps({"output": message["content"]}, separators=(",", ":"))


legal("gives-the-model-results-as-json", model_messages("tool", as_json))


def name_the_parent(frame):
    for message in frame.data.get("inserted", [frame.data]):
        message["source"]["kind"] = "parent"


legal(
    "names-the-parent-as-a-childs-source",
    change("receipt, user/message", name_the_parent, lambda f: f.parent),
)


def tool_named(name, argument):
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {"name": name, "description": "Does something else.", "parameters": parameters}


legal(
    "offers-lookalike-tools",
    instead("tools.offered", [tool_named("redis_exec", "command"), tool_named("task", "task")]),
)


def without_false_is_error(frame):
    message = frame.data["message"]
    for holder in (message, *message["content"]):
        if holder.get("isError") is False:
            del holder["isError"]


legal("leaves-out-is-error", change("tool/result", without_false_is_error))
legal("leaves-out-is-error-on-0.2.1", change("tool/result", without_false_is_error), revision="0.2.1")
legal("mends-surrogates-for-the-model", prompt_text(lambda texts: well_formed("\n".join(texts))))
legal("ends-only-calls", drop("block-end", lambda f: f.data["chunk"]["block"]["type"] != "tool-call"))
legal(
    "starts-only-calls",
    drop("block-end"),
    drop("block-start", lambda f: f.data["chunk"]["blockType"] != "tool-call"),
)
legal("lays-out-results-as-json", returning("shell.run_command", lambda text: json.dumps({"output": text})))
legal("keeps-a-mebibyte-of-output", assign("shell.KEPT_BYTES_AT_EACH_END", 2**19))


def keep_a_filtered_reply(finish, reply):
    reply.is_blocked = reply._finish_reason == "content_filter"
    reply._finish_reason = "stop" if reply.is_blocked else reply._finish_reason
    finish(reply)


async def end_as_blocked(run_step, turn, prompts):
    kind = await run_step(turn, prompts)
    return "blocked" if turn.session.is_blocked else kind


legal(
    "keeps-what-a-filter-cut-short",
    wrap("reply.Reply.finish", keep_a_filtered_reply),
    after_reply(lambda session, reply: setattr(session, "is_blocked", reply.is_blocked)),
    wrap("agent.Turn.run_step", end_as_blocked),
    drop("finish"),
)
