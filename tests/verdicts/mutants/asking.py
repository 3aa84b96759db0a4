"""The model is not asked properly, or its reply is read in one spelling only."""

import json
import os
import re

from dsh_reference.reply import ModelError
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change
from tests.verdicts.tampering.hooks import on_child
from tests.verdicts.tampering.incoming import on_request
from tests.verdicts.tampering.model import (
    STOP,
    model_chunks,
    model_deltas,
    model_documents,
    model_events,
    model_head,
    model_messages,
    model_request,
    model_response,
    parsed,
)
from tests.verdicts.tampering.overrides import after, alter, assign, before, returning, wrap

server("sends-no-key", "model.key-sent", model_head(lambda request: request.headers.pop("authorization")))
server(
    "sends-the-key-without-bearer",
    "model.key-sent",
    model_head(lambda request: request.headers.update({"authorization": os.environ["DEEPSEEK_API_KEY"]})),
)


def with_path(convert):
    return model_head(lambda r: setattr(r, "url", r.url.copy_with(path=convert(r.url.path))))


server("drops-the-base-path", "model.base-path", with_path(lambda path: "/chat/completions"))
server("doubles-the-slash", "model.base-slash", with_path(lambda path: re.sub("(?<=.)/chat", "//chat", path)))
server(
    "sends-bare-tools",
    "model.request-valid",
    model_request(lambda body: body.update(tools=[tool["function"] for tool in body["tools"]])),
)
server(
    "sends-empty-tool-calls",
    "model.request-valid",
    model_messages("assistant", lambda message: message.setdefault("tool_calls", [])),
)
server("asks-for-no-usage", "model.asks-for-usage", model_request(lambda body: body.pop("stream_options")))
server(
    "keeps-reasoning-from-the-model",
    "model.reasoning-returned model.empty-reasoning",
    model_messages("assistant", lambda message: message.pop("reasoning_content", None)),
)


def remind_before_the_last_result(body):
    if body["messages"][-1]["role"] == "tool":
        body["messages"].insert(-1, {"role": "user", "content": "Remember the rules."})


server(
    "speaks-between-call-and-result",
    "model.results-follow-calls",
    model_request(remind_before_the_last_result),
)
server(
    "ignores-the-effort",
    "initialize.effort-forwarded",
    returning("params.route", lambda route: route._replace(reasoning_effort=None)),
    revision="0.1.2",
)
server(
    "gives-children-no-effort",
    "initialize.effort-forwarded",
    on_child(lambda child, parent: setattr(child, "route", child.route._replace(reasoning_effort=None))),
    revision="0.1.2",
)


SIZE_OF = {"image/png": (3, 2), "image/jpeg": (1, 4)}


def hide_images(line):
    blocks = line.params.get("contentBlocks")
    for index, block in enumerate(blocks if isinstance(blocks, list) else ()):
        if isinstance(block, dict) and "mimeType" in block:
            width, height = SIZE_OF[block["mimeType"]]
            facts = {
                "attachmentId": f"a{index}",
                "mediaType": block["mimeType"],
                "width": width,
                "height": height,
            }
            blocks[index] = {"type": "text", "text": f"image {json.dumps(facts | {'bytes': 69})}"}


def show_attachments(frame):
    for message in frame.data.get("inserted", [frame.data]):
        for index, block in enumerate(message["content"]):
            if block["text"].startswith("image {"):
                message["content"][index] = {"type": "image", "attachment": json.loads(block["text"][6:])}


STORES_IMAGES = on_request("session/prompt", hide_images), change("receipt, user/message", show_attachments)
server("keeps-images-from-the-model", "prompt.image-to-model", STORES_IMAGES, revision="0.1.2")
server(
    "needs-a-space-after-data", "model.sse-syntax", model_chunks(lambda data: data.replace(b"data:{", b":{"))
)
server(
    "needs-a-choice-in-each-chunk",
    "model.chunk-forms",
    model_events(lambda data, _: ["{no choice" if parsed(data).get("choices") == [] else data]),
)


def forget_unless_finished(event):
    if not event.get("choices"):
        event.pop("usage", None)


server("misses-late-usage", "model.chunk-forms", model_documents(forget_unless_finished))


def start_with_undefined(delta, earlier):
    for call in delta.get("tool_calls") or ():
        call["function"].setdefault("arguments", "undefined")


server("appends-missing-arguments", "model.call-forms", model_deltas(start_with_undefined))


def drop_calls_that_end_with_stop(_, reply):
    if reply._finish_reason == "stop":
        reply.blocks = [block for block in reply.blocks if block["type"] != "tool-call"]


server(
    "ends-the-loop-at-stop",
    "model.calls-before-stop",
    after("reply.Reply.finish", drop_calls_that_end_with_stop),
)
server(
    "reads-one-name-for-reasoning",
    "model.gateway-forms",
    assign("dialects.REASONING_FIELDS", ["reasoning_content"]),
)
server(
    "completes-filtered-replies",
    "model.stopped-early",
    alter("dialects.FINISH_KINDS", lambda kinds: kinds | {"content_filter": "stop"}),
)
server("retries-in-a-burst", "model.backs-off", assign("attempts.FIRST_DELAY", 0))
server(
    "hides-the-endpoints-message",
    "model.error-details",
    returning("attempts.failure_of", lambda failure: failure | {"message": "The request failed."}),
)


def swap_sides(frame):
    for message in frame.data.get("inserted", [frame.data]):
        for attachment in filter(None, (block.get("attachment") for block in message["content"])):
            attachment.update(width=attachment["height"], height=attachment["width"])


server(
    "swaps-width-and-height",
    "prompt.image-values prompt.image-to-model",
    STORES_IMAGES,
    change("receipt, user/message", swap_sides),
    revision="0.1.2",
)


def fold_reasoning_in(message):
    message["content"] = message.get("reasoning_content", "") + message["content"]


server("says-its-reasoning-aloud", "session.history-exact", model_messages("assistant", fold_reasoning_in))


def repeat_the_system_prompt(body):
    messages = body["messages"]
    messages[0:1] = messages[:1] * min(2, sum(message["role"] == "user" for message in messages))


server("repeats-the-system-prompt", "model.same-setup", model_request(repeat_the_system_prompt))
LEAKED = []


def keep_the_socket(response):
    if not response.is_success:
        LEAKED.append(response.extensions["network_stream"].get_extra_info("socket").dup())


server("leaks-refused-connections", "model.closes-connections", model_response(keep_the_socket))
server(
    "announces-its-delay-in-seconds",
    "model.retry-events",
    change("llm/retry", lambda frame: frame.data.update(delayMs=frame.data["delayMs"] / 1000)),
)
server(
    "counts-retries-from-zero",
    "model.retry-events",
    change("llm/retry", lambda frame: frame.data.update(retry=frame.data["retry"] - 1)),
)


def keep_only_the_first_name(delta, earlier):
    for call in delta.get("tool_calls") or ():
        if not call.get("id"):
            call["function"].pop("name", None)


server("misses-the-rest-of-a-name", "model.gateway-forms", model_deltas(keep_only_the_first_name))
server(
    "takes-an-error-event-for-silence",
    "model.error-event",
    model_events(lambda data, _: [] if "error" in parsed(data) else [data]),
)


def drop_a_repeated_fragment(delta, earlier):
    """As a server that guards against arguments that come twice, and overdoes it."""
    previous = next(earlier, {}).get("tool_calls")
    for call in delta.get("tool_calls") or ():
        if previous == [call]:
            call["function"]["arguments"] = ""


server("drops-repeated-fragments", "tool.call-announced", model_deltas(drop_a_repeated_fragment))


def drop_empty_reasoning(message):
    if not message.get("reasoning_content"):
        message.pop("reasoning_content", None)


def drop_what_is_no_choice(data, earlier):
    return [STOP if parsed(data).get("object") == "error" else data]


def drop_fragments_at_a_new_index(delta, earlier):
    calls = delta.get("tool_calls") or []
    if calls and not any(call.get("id") for call in calls):
        known = {call.get("index") for old in earlier for call in old.get("tool_calls") or ()}
        delta["tool_calls"] = [call for call in calls if call.get("index") in known]


def keep_the_first_braces(role_of_fragment, *arguments):
    return "more" if (role := role_of_fragment(*arguments)) == "arguments" else role


server("drops-empty-reasoning", "model.empty-reasoning", model_messages("assistant", drop_empty_reasoning))
server("knows-one-form-of-error-event", "model.error-event", model_events(drop_what_is_no_choice))
server("trusts-each-index", "model.gateway-forms", model_deltas(drop_fragments_at_a_new_index))
server(
    "appends-to-empty-arguments",
    "model.gateway-forms",
    wrap("dialects.role_of_fragment", keep_the_first_braces),
)
server(
    "promises-one-retry-too-many",
    "model.retry-events",
    change("llm/retry", lambda frame: frame.data.update(maxRetries=frame.data["maxRetries"] + 1)),
)


def fail_if_empty(reply):
    if not reply._started and reply._finish_reason == "length":
        raise ModelError("NO_CONTENT", "the reply is empty")


server("fails-an-empty-length-stop", "turn.max-tokens", before("reply.Reply.finish", fail_if_empty))
