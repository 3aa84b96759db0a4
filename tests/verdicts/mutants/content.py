import json
import os
import re
from contextlib import suppress

from dsh_reference import chat
from dsh_reference.reply import ModelError
from dsh_reference.tools import ToolError
from dsh_reference.values import calls_of, new_message, text_blocks
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, delay, drop, twice
from tests.verdicts.tampering.hooks import RECORDS_REPLIES, after_reply, ended_blocks, on_emit
from tests.verdicts.tampering.model import model_deltas, model_messages
from tests.verdicts.tampering.overrides import after, before, returning, wrap
from tests.verdicts.tampering.process import commands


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


def trim_blocks(blocks):
    for block in blocks:
        if block.get("type") == "text":
            block["text"] = block["text"].strip()


server(
    "trims-the-answer",
    "message.text",
    on_emit("assistant/chunk", lambda session, data: trim_blocks([data["chunk"].get("block", {})])),
    on_emit("assistant/message", lambda session, data: trim_blocks(data["message"]["content"])),
)


def drop_if_repeated(delta, earlier):
    texts = (old["content"] for old in earlier if old.get("content"))
    if delta.get("content") and delta["content"] == next(texts, None):
        del delta["content"]


server("drops-repeated-deltas", "message.text", model_deltas(drop_if_repeated))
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
    "buffers-deltas",
    "message.streams-live",
    delay("text-delta, reasoning-delta", until="block-end, finish", ahead=True),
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


def extend_call_ids(delta, earlier):
    for call in delta.get("tool_calls") or ():
        if call.get("id"):
            call["id"] += "-x"


server("invents-call-ids", "tool.call-announced", model_deltas(extend_call_ids))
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
    returning("agent.Turn.run_step", lambda kind: kind or "completed"),
)
server(
    "sends-the-model-empty-results",
    "tool.results-to-model",
    model_messages("tool", lambda message: message.update(content="ok")),
)


def command_result(convert):
    """`convert` gets what a command printed, and the line with its exit code if it failed."""

    def apply(result):
        failed = re.fullmatch(r"(.*)\n(\[exit code: -?\d+\])", result, re.DOTALL)
        return convert(*failed.groups()) if failed else convert(result, None)

    return returning("shell.run_command", apply)


server(
    "loses-output",
    "tool.output",
    command_result(lambda output, code: f"(no output)\n{code}" if code else "(no output)"),
)


def note_calls(turn, calls):
    turn.calls = calls


def run_the_opposite_call(run_call, turn, call):
    if all(each["name"] == "bash" for each in turn.calls):
        call = turn.calls[-1 - turn.calls.index(call)]
    return run_call(turn, call)


server(
    "swaps-results",
    "tool.output",
    before("agent.Turn.run_calls", note_calls),
    wrap("agent.Turn.run_call", run_the_opposite_call),
)


def pass_unknown_tools(result):
    text, code = result
    return text, None if code == "UNKNOWN_TOOL" else code


server(
    "pretends-unknown-tools-ran",
    "tool.unknown-is-error",
    returning("agent.Turn.run_call", pass_unknown_tools),
)


def fail_on_unknown_tools(_, turn, calls):
    if any(call["name"].startswith("tck") for call in calls):
        raise ModelError("NO_TOOL", "no such tool")


server(
    "fails-the-turn-on-unknown-tools",
    "tool.unknown-is-error",
    after("agent.Turn.run_calls", fail_on_unknown_tools),
)


def default_the_command(parse_arguments, settings, call):
    with suppress(ValueError, TypeError):
        call = call | {"arguments": json.dumps({"command": "true"} | json.loads(call["arguments"]))}
    return parse_arguments(settings, call)


server("runs-an-empty-command", "tool.invalid-arguments", wrap("tools.parse_arguments", default_the_command))


def die_unless_json(settings, call):
    try:
        json.loads(call["arguments"])
    except ValueError:
        if call["name"] in ("bash", "subagent"):
            os._exit(1)


server(
    "dies-on-broken-arguments", "tool.non-object-arguments", before("tools.parse_arguments", die_unless_json)
)
server(
    "answers-a-repeated-id-once",
    "tool.repeated-ids",
    drop(
        "tool/result",
        lambda f: f.seen["tool/result"] == 2 and f.data["message"]["source"]["callId"] == "call_twice",
    ),
)


def raise_if_failed(output, code):
    if code:
        raise ToolError("FAILED", output)
    return output


server("takes-a-failed-command-for-an-error", "tool.nonzero-exit", command_result(raise_if_failed))


def keep_every_block(_, reply):
    reply.blocks = ended_blocks(reply)


server(
    "runs-cut-off-calls",
    "tool.not-run-after-length",
    RECORDS_REPLIES,
    after("reply.Reply.finish", keep_every_block),
)


def forget_the_name(reply, call):
    draft = reply._drafts.get(("call", call.get("index")))
    if draft and "name" in call["function"]:
        draft["name"] = ""


server("overwrites-the-identity", "tool.keeps-identity", before("reply.Reply._add_call", forget_the_name))
server("shares-stdin-with-tools", "tool.no-stdin", commands(lambda: {"stdin": None}))
server("shares-the-key-with-tools", "tool.no-key", commands(lambda: {"env": None}))


async def ask_once_more(run_step, turn, prompts):
    kind = await run_step(turn, prompts)
    if kind == "completed" and not turn.depth:
        await run_step(turn, [])
    return kind


server("asks-once-more-after-the-answer", "message.text", wrap("agent.Turn.run_step", ask_once_more))


def add_an_empty_message(session, reply):
    if not calls_of(reply.blocks):
        message = new_message("assistant", [], kind="model", provider="p", model="m")
        session.emit_in_step("assistant/message", message=message)


server("ends-with-an-empty-message", "message.text", after_reply(add_an_empty_message))
server(
    "buffers-reasoning",
    "message.streams-live",
    delay("reasoning-delta", until="block-start, block-end, finish", ahead=True),
)
server(
    "buffers-later-steps",
    "message.streams-live",
    delay("text-delta", "block-end, finish", lambda f: f.data["step"] > 1, ahead=True),
)


async def append_twice(run_command, settings, command, *places):
    if ">>" in command:
        await run_command(settings, command, *places)
    return await run_command(settings, command, *places)


server("runs-commands-twice", "tool.output", wrap("shell.run_command", append_twice))
server(
    "loses-the-output-of-failed-commands", "tool.output", command_result(lambda output, code: code or output)
)


def forget_arguments(message):
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = "{}"


server("forgets-arguments", "tool.results-to-model", model_messages("assistant", forget_arguments))


def summarise_the_first_step(_, turn, prompts):
    if turn.session.step == 4:
        text = json.loads(turn.session.history[1])["content"] or "A summary."
        turn.session.history[1:3] = [chat.assistant_entry(text_blocks(text))]


server(
    "keeps-only-the-last-step",
    "tool.results-to-model",
    after("agent.Turn.start_step", summarise_the_first_step),
)
