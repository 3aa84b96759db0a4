"""What real endpoints send and accept, beyond the plainest spelling."""

import json
import time
from email.utils import formatdate

import httpx
import pytest

from dsh_reference import chat
from dsh_reference.attempts import retry_delay
from dsh_reference.reply import ModelError
from dsh_reference.revisions import Revision
from dsh_reference.settings import Route, read_settings
from tests.reference.driver import raw_model
from tests.reference.streams import DONE, answer, call, data, event

pytestmark = pytest.mark.anyio

STOP = event("stop") + DONE
TWO_CALLS = [("f", '{"a":1}'), ("g", '{"b":2}')]


def calls_in(reply):
    return [(block["name"], block["arguments"]) for block in reply.blocks]


def unindexed(arguments, name=None, **members):
    return event(tool_calls=[{**members, "function": {"name": name, "arguments": arguments}}])


ONE_CALL_SPELLINGS = {
    "no index, one id": [unindexed('{"a"', "f", id="x"), unindexed(":1}")],
    "no index, no id": [unindexed("", "f"), unindexed('{"a"'), unindexed(":1}")],
    "null members": [call(None, "x", "f", None), call(None, None, None, '{"a":1}')],
    "an index at first": [call(0, "x", "f", '{"a"'), unindexed(":1}")],
    "the name repeated": [call(0, "x", "f", '{"a"'), call(0, None, "f", ":1}"), call(0, None, "f", "")],
    "both repeated": [call(0, "x", "f", '{"a"'), call(0, "x", "f", ":1}")],
    "a new id each time": [call(0, "x", "f", '{"a"'), call(0, "y", None, ":1}")],
    "a late name": [call(0, "x", None, '{"a"'), call(0, None, "f", ":1}")],
    "a late id": [call(0, None, "f", '{"a"'), call(0, "x", "f", ":1}")],
    "an object": [call(0, "x", "f", {"a": 1})],
    "a new id and the name": [call(0, "x", "f", '{"a"'), call(0, "y", "f", ":1}")],
    "a rising index": [call(0, "x", "f", ""), call(1, None, None, '{"a"'), call(2, None, None, ":1}")],
    "an empty object first": [call(0, "x", "f", {}), call(0, None, None, '{"a":1}')],
    "an empty object last": [call(0, "x", "f", '{"a":1}'), call(0, None, None, "{}")],
    "all of it again": [call(0, "x", "f", '{"a"'), call(0, "", "", ":1}"), call(0, None, "f", '{"a":1}')],
    "an empty call beside it": [call(0, "x", "f", '{"a":1}'), call(1, "", "", "")],
    "function_call": [event(function_call={"name": "f"}), event(function_call={"arguments": '{"a":1}'})],
}
TWO_CALL_SPELLINGS = {
    "both at 0": [call(0, "x", "f", '{"a":1}'), call(0, "y", "g", '{"b"'), call(0, None, None, ":2}")],
    "both at 0, no ids": [call(0, "", "f", '{"a":1}'), call(0, "", "g", '{"b":2}')],
    "no index": [unindexed('{"a":1}', "f", id="x"), unindexed("", "g", id="y"), unindexed('{"b":2}')],
    "no index, no ids": [unindexed('{"a":1}', "f"), unindexed("", "g"), unindexed('{"b":2}')],
    "interleaved by id": [
        call(0, "x", "f", '{"a"'),
        call(0, "y", "g", '{"b"'),
        call(0, "x", None, ":1}"),
        call(0, "y", None, ":2}"),
    ],
    "counted from 1": [call(1, "x", "f", '{"a":1}'), call(2, "y", "g", '{"b":2}')],
}


@pytest.mark.parametrize("name", ONE_CALL_SPELLINGS)
async def test_fragments_make_one_call(ask, name):
    assert calls_in(await ask(answer(*ONE_CALL_SPELLINGS[name], STOP))) == TWO_CALLS[:1]


@pytest.mark.parametrize("name", TWO_CALL_SPELLINGS)
async def test_two_calls_stay_apart(ask, name):
    reply = await ask(answer(*TWO_CALL_SPELLINGS[name], STOP))
    assert calls_in(reply) == TWO_CALLS
    assert len({block["id"] for block in reply.blocks} - {""}) == 2


async def test_a_name_may_come_in_pieces_and_be_left_out_of_a_second_calls_arguments(ask):
    pieces = (
        call(0, "", "ba", ""),
        call(0, "", "sh", '{"a":1}'),
        call(0, "", "bash", ""),
        call(0, "", "", "{ }"),
    )
    assert calls_in(await ask(answer(*pieces, STOP))) == [("bash", '{"a":1}'), ("bash", "{ }")]


async def test_each_call_of_a_reply_that_was_not_streamed_stands_alone(ask):
    calls = [{"function": {"name": "f", "arguments": arguments}} for arguments in ('{"a', '{"a":1}')]
    whole = {"choices": [{"message": {"tool_calls": calls}, "finish_reason": "stop"}]}
    assert calls_in(await ask(httpx.Response(200, json=whole))) == [("f", '{"a'), ("f", '{"a":1}')]


@pytest.mark.parametrize("reason", ["length", "max_output_tokens"])
async def test_a_closing_stop_does_not_undo_a_length_stop(ask, reason):
    reply = await ask(answer(call(0, "x", "f", "{}"), event(reason), STOP))
    assert (reply.cut_off, reply.blocks) == (True, [])


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
WHOLE = {"choices": [{"message": {"reasoning_content": "hm", "content": "hi"}, "finish_reason": "stop"}]}
PLAIN = event(reasoning_content="hm") + event(content="hi")
TEXT_SPELLINGS = {
    "reasoning": answer(event(reasoning="hm", content=""), event(content="hi"), STOP),
    "both names": answer(event(reasoning="hm", reasoning_content="hm"), event(content="hi"), STOP),
    "parts": answer(event(content=[THOUGHT]), event(content=[{"type": "text", "text": "h"}, "i"]), STOP),
    "details": answer(
        event(reasoning_details=[{"type": "reasoning.text", "text": "hm"}], content="hi"), STOP
    ),
    "a summary": answer(event(content=[{"type": "reasoning", "summary": [{"text": "hm"}]}, "hi"]), STOP),
    "one whole event": answer(data(**WHOLE), DONE),
    "the whole again": answer(PLAIN, data(**WHOLE), DONE),
    "refusal": answer(event(reasoning="hm"), event(content=None, refusal="hi"), STOP),
    "nulls": answer(data(choices=None, usage=None, error=None), data(choices=[{"delta": None}]), PLAIN, STOP),
    "no choices": answer(data(choices=[]), PLAIN, event("stop"), data(choices=[], usage={}), DONE),
    "a null reason last": answer(PLAIN, event("stop"), event(content="", tool_calls=None), DONE),
    "pings": answer("event: ping\ndata: alive\n\n", "data:\n\n", PLAIN, STOP),
    "eos": answer(PLAIN, event("eos"), DONE),
    "capitals": answer(PLAIN, event("STOP"), DONE),
    "a bare terminator": answer(PLAIN, event("stop"), "data:[DONE]"),
    "a padded terminator": answer(PLAIN, event("stop"), "data: [DONE] \n\n"),
    "another content type": httpx.Response(200, text=PLAIN + STOP),
    "not streamed": httpx.Response(200, text=f"\n\n{json.dumps(WHOLE, indent=1)}"),
}


@pytest.mark.parametrize("name", TEXT_SPELLINGS)
async def test_reasoning_and_text_are_found(ask, name):
    reply = await ask(TEXT_SPELLINGS[name])
    assert reply.blocks == [{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "hi"}]


async def test_text_about_an_error_is_no_error(ask):
    for shift in range(7):
        text = "x" * shift + "error: " * 1000 + "x" * shift
        assert (await ask(answer(event(content=text), STOP))).blocks == [{"type": "text", "text": text}]


@pytest.mark.parametrize(
    "cached",
    [
        {"prompt_cache_hit_tokens": 900, "prompt_tokens_details": None},
        {"prompt_tokens_details": {"cached_tokens": 900}},
        {"cached_tokens": 900},
        {"cache_read_input_tokens": 900.0},
        {"cache_read_input_tokens": 900, "prompt_tokens": 100},
    ],
)
async def test_cached_tokens_are_not_input_tokens(ask, cached):
    usage = {"prompt_tokens": 1000, "completion_tokens": 7, **cached}
    zeros = data(usage={"prompt_tokens": 0, "completion_tokens": 0})
    reply = await ask(answer(event("stop", content="hi"), data(choices=[], usage=usage), zeros, DONE))
    assert reply.usage == {"inputTokens": 100, "outputTokens": 7, "cacheReadTokens": 900}


QUOTA = {"error": {"message": "Check your plan.", "type": "insufficient_quota"}}
CONTEXT = "CONTEXT_WINDOW_EXCEEDED"
TOO_LONG = {"code": 400, "message": "the request exceeds the available context size"}


@pytest.mark.parametrize(
    ("outcome", "code", "text"),
    [
        (httpx.Response(429, json=QUOTA), "QUOTA", ": Check your plan."),
        (httpx.Response(200, json=QUOTA), "QUOTA", ": Check your plan."),
        (answer(json.dumps(QUOTA)), "QUOTA", ": Check your plan."),
        (answer(data(**QUOTA)), "QUOTA", ": Check your plan."),
        (
            httpx.Response(400, json={"error": {"message": "No", "code": "context_length_exceeded"}}),
            CONTEXT,
            "No",
        ),
        (
            httpx.Response(400, json={"message": "The maximum context length is 8"}),
            CONTEXT,
            "400: The maximum",
        ),
        (httpx.Response(500, json={"error": TOO_LONG}), CONTEXT, "500: the request"),
        (answer(f"error: {json.dumps(TOO_LONG)}\n\n", DONE), CONTEXT, ": the request"),
        (answer(PLAIN, data(object="error", message="No"), DONE), "STREAM_ERROR", ": No"),
        (answer(PLAIN, event("stop"), "event: error\ndata: No\n\n", DONE), "STREAM_ERROR", ": No"),
        (httpx.Response(404, json={"error": "No"}), "INVALID_REQUEST", "404: No"),
        (httpx.Response(422, json={"detail": "No"}), "INVALID_REQUEST", "422: No"),
        (httpx.Response(400, json=[{"error": {"message": "No"}}]), "INVALID_REQUEST", "400: No"),
        (httpx.Response(400, json={"error": None, "message": "No"}), "INVALID_REQUEST", "400: No"),
        (httpx.Response(308, headers={"location": "/v2"}), "INVALID_REQUEST", "/v2"),
        (httpx.Response(200, html="<p>Sign in"), "MALFORMED_RESPONSE", "<p>Sign in"),
        (answer(PLAIN, event("abort"), DONE), "MODEL_STOPPED", "abort"),
        (answer(PLAIN, event("content_filter"), STOP), "MODEL_STOPPED", "content_filter"),
        (answer(PLAIN, event("model_context_window_exceeded"), DONE), CONTEXT, "stopped early"),
        (answer(PLAIN, data(choices=[{"error": {"message": "No"}}]), DONE), "STREAM_ERROR", ": No"),
        (answer(PLAIN, json.dumps(QUOTA)), "QUOTA", ": Check your plan."),
        (answer(PLAIN.replace("\n\n", "\n"), "data: [DONE]"), "MALFORMED_RESPONSE", "event stream"),
        (httpx.Response(400, json={"message": "Input is too long for it"}), CONTEXT, "Input"),
        (httpx.Response(400, json={"error": {"type": "budget_exceeded"}}), "QUOTA", "budget"),
        (
            httpx.Response(400, json={"error": {"message": "It failed", "metadata": {"raw": "No"}}}),
            "INVALID_REQUEST",
            "It failed: No",
        ),
        (
            httpx.Response(422, json={"detail": [{"msg": "No", "input": "a context window"}]}),
            "INVALID_REQUEST",
            "422: No",
        ),
        (answer(event("content_filter"), DONE), "MODEL_STOPPED", "content_filter"),
    ],
)
async def test_a_lasting_failure_is_named_and_not_retried(ask, outcome, code, text):
    with pytest.raises(ModelError, match=text) as failure:
        await ask(outcome)
    assert (failure.value.code, retry_delay(failure.value, 1)) == (code, None)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, {"message": "Too many tokens per minute", "code": "token_quota_exceeded"}),
        (429, {"message": "Quota exceeded. Please retry in 1.2s."}),
        (503, {"message": "It crashed", "context_length": 4096}),
    ],
)
async def test_a_passing_failure_is_retried_whatever_words_it_holds(ask, status, error):
    with pytest.raises(ModelError) as failure:
        await ask(httpx.Response(status, json={"error": error}))
    assert retry_delay(failure.value, 1) == 0.5


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"retry-after": formatdate(1_000_003, usegmt=True)}, 3),
        ({"retry-after": time.asctime(time.gmtime(1_000_003))}, 3),
        ({"retry-after": formatdate(1_000_060, usegmt=True)}, None),
        ({"retry-after": formatdate(999_000, usegmt=True)}, 0.5),
        ({"retry-after": "Mon, 01 Jan 99999999999999999999 00:00:00 GMT"}, 0.5),
    ],
)
async def test_retry_after_may_be_a_date(ask, monkeypatch, headers, delay):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    with pytest.raises(ModelError) as failure:
        await ask(httpx.Response(429, headers=headers))
    assert retry_delay(failure.value, 1) == delay


@pytest.mark.parametrize(
    ("status", "piece", "code"),
    [
        (200, ": keep-alive\n\n", "TIMEOUT"),
        (200, "\n", "TIMEOUT"),
        (200, event(content=""), "TIMEOUT"),
        (200, call(0, "x", "f", ""), "TIMEOUT"),
        (503, " ", "SERVER"),
    ],
)
async def test_signs_of_life_do_not_put_off_the_timeout(ask, status, piece, code):
    async def for_ever():
        while True:
            yield piece.encode()

    with pytest.raises(ModelError) as failure:
        await ask(httpx.Response(status, content=for_ever()), DSH_REF_STREAM_TIMEOUT="0.01")
    assert failure.value.code == code


def test_the_history_suits_the_endpoint_and_events_keep_what_it_said(ref):
    broken = call(0, "a", "bash", '{"command": "tr'), call(1, "b", None, ""), call(2, "c", "x<|y|>", "[]")
    replies = iter(
        [
            event(reasoning_content="") + "".join(broken),
            event(reasoning="hm") + call(0, "d", "f", '{"n": 1.50}'),
            event(content=[THOUGHT, "one"]),
            event(content="two"),
        ]
    )
    requests = []
    with raw_model(
        lambda connection: connection.sendall((next(replies) + STOP).encode()), seen=requests
    ) as url:
        first = ref.server(DEEPSEEK_BASE_URL=url)
        assert first.turn("hello") == {"kind": "completed"}
        first.close()
        assert ref.server(DEEPSEEK_BASE_URL=url).turn("again") == {"kind": "completed"}
    raw = [(data["name"], data["arguments"]) for data in first.data("tool/call")]
    assert raw[:3] == [("bash", '{"command": "tr'), ("", ""), ("x<|y|>", "[]")]
    sent = [message for message in requests[-1][1]["messages"] if message["role"] == "assistant"]
    assert [[tuple(call["function"].values()) for call in each.pop("tool_calls", ())] for each in sent] == [
        [("bash", "{}"), ("unnamed", "{}"), ("x__y__", "{}")],
        [("f", '{"n": 1.50}')],
        [],
    ]
    assert sent == [
        {"role": "assistant", "content": "", "reasoning_content": ""},
        {"role": "assistant", "content": "", "reasoning": "hm"},
        {"role": "assistant", "content": "one"},
    ]


@pytest.mark.parametrize(("effort", "sent"), [("off", "none"), ("high", "high")])
def test_the_openai_dialect_sends_nothing_that_openai_refuses(effort, sent):
    settings = read_settings({"DSH_REF_DIALECT": "openai"}, Revision())
    body = json.loads(chat.request_body(settings, Route("/", "m", 7, effort), "", []))
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (7, sent)
    assert not body.keys() & {"max_tokens", "thinking"}
