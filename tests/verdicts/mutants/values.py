"""Frames of the right shape, in the right order, with a wrong value."""

import itertools
import time

from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change
from tests.verdicts.tampering.hooks import background_children, on_child
from tests.verdicts.tampering.overrides import assign, returning, wrap

FINISHED = "subagent.finished"


def swapped(usage):
    return usage | {"inputTokens": usage["outputTokens"], "outputTokens": usage["inputTokens"]}


def with_cached_input(usage):
    return usage | {"inputTokens": usage["inputTokens"] + usage.get("cacheReadTokens", 0)}


server("swaps-usage", "message.usage", returning("dialects.usage_from", swapped))
server("counts-cached-tokens-twice", "message.usage", returning("dialects.usage_from", with_cached_input))
server(
    "names-another-model",
    "message.source",
    change("assistant/message", lambda f: f.data["message"]["source"].update(model="deepseek-chat")),
)


def without_calls(frame):
    message = frame.data["message"]
    message["content"] = [block for block in message["content"] if block["type"] != "tool-call"]


server("shows-no-tool-call-blocks", "message.tool-calls", change("assistant/message", without_calls))
server(
    "puts-every-block-at-zero",
    "message.chunks-agree",
    change(
        "block-start, block-end, text-delta, reasoning-delta, tool-call-delta",
        lambda f: f.data["chunk"].update(index=0),
    ),
)
server(
    "finishes-every-reply-with-stop",
    "message.chunks-agree",
    change("finish", lambda f: f.data["chunk"]["reason"].update(kind="stop")),
)
server(
    "numbers-messages-by-step",
    "event.message-ids",
    change("assistant/message", lambda f: f.data["message"].update(id=f"reply-{f.data['step']}")),
)
server(
    "renames-the-prompt",
    "event.message-ids",
    change("user/message", lambda f: f.data.update(id=f"u{f.count}")),
)
NUMBERS = itertools.count()
server(
    "counts-ids-afresh-in-each-process",
    "event.message-ids",
    wrap(
        "values.new_message", lambda new, *args, **source: new(*args, **source) | {"id": f"m{next(NUMBERS)}"}
    ),
    revision="0.2.1",
)
STARTED_AT = time.time_ns() // 10**6
server("stops-the-clock", "event.time", change("event", lambda f: f.event.update(time=STARTED_AT)))
server(
    "inserts-every-receipt-at-zero",
    "prompt.inbox-mirror",
    change("receipt", lambda f: f.data.update(start=0)),
)
server(
    "claims-from-the-wrong-queue",
    "prompt.inbox-mirror",
    change("claim", lambda f: f.data.update(target="next-step")),
)
OPPOSITE = {"completed": "error", "error": "completed"}
server(
    "inverts-the-stop-reason",
    "subagent.stop-reason",
    change(FINISHED, lambda f: f.params.update(stopReason=OPPOSITE.get(f.params["stopReason"], "completed"))),
)
server(
    "hands-the-parent-undefined",
    "subagent.answer-to-parent",
    returning("agent.Turn.delegate", lambda _: "undefined"),
)
server(
    "keeps-the-answer-out-of-the-notice",
    "subagent.answer-to-parent",
    background_children(lambda _: "A child has ended."),
)


async def hide_the_failure(run_call, turn, call):
    text, code = await run_call(turn, call)
    return text, None if code == "SUBAGENT_FAILED" else code


server("hides-a-childs-failure", "subagent.failure-to-parent", wrap("agent.Turn.run_call", hide_the_failure))
server(
    "leaves-children-in-the-workspace",
    "directory.child",
    on_child(lambda child, parent: setattr(child, "chosen_cwd", parent.route.workspace)),
    revision="0.2.1",
)
server(
    "announces-the-old-directory",
    "directory.event-cwd",
    change("working-directory/change", lambda f: f.data.update(cwd=f.data["cwd"].rpartition("/")[0])),
    revision="0.2.1",
)
server("gives-up-after-25-steps", "turn.long-loop", assign("agent.MAX_STEPS", 25))


async def complete_at_step_ten(run_step, turn, prompts):
    return await run_step(turn, prompts) or ("completed" if turn.session.step == 10 else None)


server("completes-at-step-ten", "turn.no-silent-cap", wrap("agent.Turn.run_step", complete_at_step_ten))


def add_a_first_gap(frame):
    for record in frame.data["stream"]:
        record.get("dt", []).insert(0, 0)


server(
    "gives-each-delta-a-gap",
    "message.stream-times",
    change("assistant/message", add_a_first_gap),
    revision="0.1.5",
)


def flatten_the_gaps(frame):
    for record in frame.data["stream"]:
        if "dt" in record:
            record.update(time0=frame.data["stream"][0]["time"], dt=[0] * len(record["dt"]))


server(
    "gives-all-deltas-one-time",
    "message.stream-times",
    change("assistant/message", flatten_the_gaps),
    revision="0.1.5",
)
server("leaves-an-idle-parent-asleep", "subagent.wakes-parent", background_children(wakes=False))
server(
    "takes-junk-for-its-own-fault",
    "rpc.unreadable-code",
    change("*", lambda f: f.error.update(code=-32603), lambda f: f.error and f.raw["id"] is None),
)
