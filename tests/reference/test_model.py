"""The model client, against respx."""

import httpx
import pytest

from dsh_reference.attempts import retry_delay
from dsh_reference.network import tls_context
from dsh_reference.reply import ModelError
from tests.reference.streams import DONE, call, event

pytestmark = pytest.mark.anyio


def stream(*events):
    async def byte_by_byte():
        for byte in "".join(events).encode():
            yield bytes([byte])

    return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=byte_by_byte())


@pytest.mark.parametrize(("key", "header"), [("dummy", "Bearer dummy"), ("", None)])
async def test_text_survives_any_split_and_the_key_is_optional(ask, respx_mock, key, header):
    events = (
        "\ufeff",
        event(reasoning_content="会"),
        ": alive\r\n\r\n",
        event("stop", content="a\u2028b"),
        DONE,
    )
    reply = await ask(stream(*events), DEEPSEEK_API_KEY=key)
    assert reply.blocks == [{"type": "reasoning", "text": "会"}, {"type": "text", "text": "a\u2028b"}]
    assert respx_mock.calls.last.request.headers.get("authorization") == header


async def test_a_call_keeps_its_first_id_and_name(ask):
    events = (
        call(0, "a", "bash", "{"),
        call(1, "b", "other", "["),
        call(0, "", "", "}"),
        call(1, None, None, "]"),
    )
    reply = await ask(stream(*events, event("tool_calls"), DONE))
    calls = [(block["id"], block["name"], block["arguments"]) for block in reply.blocks]
    assert calls == [("a", "bash", "{}"), ("b", "other", "[]")]


async def test_a_length_stop_drops_the_calls(ask):
    reply = await ask(stream(event(content="so"), call(0, "a", "bash", "{"), event("length"), DONE))
    assert reply.cut_off and reply.blocks == [{"type": "text", "text": "so"}]


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (httpx.Response(400), "INVALID_REQUEST"),
        (httpx.Response(401, text="[" * 60_000), "AUTH"),
        (httpx.Response(402, json={"error": {"message": "Insufficient Balance"}}), "QUOTA"),
        (httpx.Response(503, text="<html>"), "SERVER"),
        (httpx.Response(200, json={}), "MALFORMED_RESPONSE"),
        (httpx.ConnectError("refused"), "TRANSPORT"),
        (httpx.ReadTimeout("silent"), "TIMEOUT"),
        (stream(event("stop"), DONE), "EMPTY_RESPONSE"),
        (stream(event("stop", content="a")), "STREAM_CLOSED"),
        (stream(event(content="a"), DONE), "MALFORMED_RESPONSE"),
        (stream(event("content_filter", content="a"), DONE), "MODEL_STOPPED"),
        (stream(event(content="a"), 'data: {"error": "overloaded"}\n\n', DONE), "STREAM_ERROR"),
        (stream("data: {\n\n"), "MALFORMED_RESPONSE"),
        (stream("data: [1]\n\n"), "MALFORMED_RESPONSE"),
        (stream(f"data: {'[' * 20_000}\n\n"), "MALFORMED_RESPONSE"),
        (stream(event(content=5)), "MALFORMED_RESPONSE"),
        (
            stream(call(0, "a", "f", ""), call(1, "a", "f", ""), event("tool_calls"), DONE),
            "MALFORMED_RESPONSE",
        ),
    ],
)
async def test_each_failure_has_its_code(ask, outcome, code):
    with pytest.raises(ModelError) as failure:
        await ask(outcome)
    assert failure.value.code == code


@pytest.mark.parametrize("header", ["nan", "-1", "soon"])
async def test_an_unreadable_retry_after_leaves_the_doubling_delays(ask, header):
    with pytest.raises(ModelError) as failure:
        await ask(httpx.Response(429, headers={"retry-after": header}))
    assert [retry_delay(failure.value, retry) for retry in range(1, 7)] == [0.5, 1, 2, 4, 8, None]


def test_https_is_verified_against_the_root_certificates():
    context = tls_context("https://127.0.0.1:1")
    assert context.check_hostname and context.get_ca_certs()
