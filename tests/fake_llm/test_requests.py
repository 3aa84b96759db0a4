"""What is recorded of a request, and what happens to a bad one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fake_llm import Gate, Message, Reply, Script, Shapes, Tool, ToolCall, connection, exchange
from dsh_fake_llm.binding import Binder
from dsh_fake_llm.pool import Pool
from dsh_fake_llm.request import InvalidRequest, read_body, read_head
from dsh_fake_llm.response import render
from tests.fake_llm.support import ASK, PROMPT, connect, outline, raw_request, raw_response

pytestmark = pytest.mark.anyio

ODD = "a\u2028\ud83d"
SCHEMA = {"type": "object"}
CHAT = {
    "max_completion_tokens": 7,
    "tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": ODD}, {"type": "image_url"}]},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm.",
            "tool_calls": [
                {"id": "c", "type": "function", "function": {"name": "bash", "arguments": '{"n": 1}'}}
            ],
        },
        {"role": "tool", "tool_call_id": "c", "content": "out"},
        {"role": "user", "content": "Context."},
    ],
}
MESSAGES = {
    "max_tokens": 7,
    "tools": [{"name": "bash", "input_schema": SCHEMA}],
    "system": "Be brief.",
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": ODD}, {"type": "image"}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c", "name": "bash", "input": {"n": 1}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c", "content": "out"},
                {"type": "text", "text": "Context."},
            ],
        },
    ],
}


@pytest.mark.parametrize(
    ("api", "target", "body", "headers"),
    [
        ("chat", "/v1/chat/completions?x=1", CHAT, {"Authorization": "Bearer k"}),
        ("messages", "/v1/messages?beta=true", MESSAGES, {"X-Api-Key": "k"}),
    ],
)
async def test_both_apis_give_the_same_view(fake, client, api, target, body, headers):
    content = json.dumps(body | {"model": "m", "dsh_session_log": ["long"]})
    for _ in range(2):
        await client.post(target, content=content, headers=headers)
    request, again = (exchange.request for exchange in fake.exchanges)
    assert (request.api, request.key, request.model, request.max_tokens) == (api, "k", "m", 7)
    assert request.tools == (Tool("bash", SCHEMA),)
    assert request.messages == (
        Message("system", ("Be brief.",)),
        Message("user", (ODD,), images=1),
        Message("assistant", reasoning="Hm.", calls=(ToolCall("bash", '{"n": 1}', "c"),)),
        Message("tool", ("out",), call_id="c"),
        Message("user", ("Context.",)),
    )
    assert request.body == body | {"model": "m"}
    assert again.tools is request.tools
    assert again.messages[1] is request.messages[1]


BAD_REQUESTS = {
    "not-http": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "endless-header": (b"POST / HTTP/1.1\r\nx: " + b"y" * 20_000, 431),
    "bad-chunk": (b"POST / HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n", 400),
    "head": (b"HEAD /chat/completions HTTP/1.0\r\n\r\n", 404),
    "not-json": (raw_request("/v1/messages", b"{"), 400),
    "not-utf8": (raw_request("/v1/messages", b'{"a":"\xff"}'), 400),
    "not-an-object": (raw_request("/v1/messages", b"[]"), 400),
    "no-messages": (raw_request("/v1/messages", b"{}"), 400),
    "bad-role": (raw_request("/v1/messages", b'{"messages":[{"role":"\\ud83d"}]}'), 400),
    "deep": (raw_request("/v1/messages", b'{"messages":[],"a":' + b"[" * 10**5 + b"]" * 10**5 + b"}"), 400),
    "too-many-values": (raw_request("/v1/messages", b"[" + b"[]," * 10**6 + b"0]"), 413),
}


@pytest.mark.parametrize(("sent", "status"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
async def test_a_bad_request_is_refused_and_the_fake_goes_on(fake, client, sent, status):
    assert (await raw_response(fake, sent)).startswith(b"HTTP/1.1 %d " % status)
    assert (await client.post("/v1/messages", json=ASK)).is_success
    assert [(each.kind, bool(each.problem)) for each in fake.exchanges] == [
        ("invalid", True),
        ("unmatched", True),
    ]


async def test_another_api_is_unsupported(fake, client):
    assert (await client.post("/v1/responses", json={"input": "hi"})).status_code == 404
    (exchange,) = fake.exchanges
    assert exchange.kind == "unsupported"
    for part in ("not one that the fake speaks", "/v1/responses", "/chat/completions", "/messages"):
        assert part in exchange.problem


async def test_a_side_request_names_its_script_but_is_not_listed_there(fake, client):
    script = fake.add(Script(PROMPT, [Reply("a")]))
    fake.expect(Shapes(side_texts=("small",)))
    for model in ("small", "smaller"):
        await client.post("/chat/completions", json=ASK | {"model": model})
    assert [(each.kind, each.script) for each in fake.exchanges] == [("side", script), ("scripted", script)]
    assert script.exchanges == fake.exchanges[1:]


@pytest.mark.parametrize(("limit", "status"), [("MAX_BODY_BYTES", 413), ("MAX_BUFFERED_BYTES", 503)])
async def test_a_body_past_a_limit_is_refused(client, monkeypatch, limit, status):
    monkeypatch.setattr(connection, limit, 200_000)
    assert (await client.post("/v1/messages", json=ASK | {"pad": "x" * 200_000})).status_code == status
    assert (await client.post("/v1/messages", json=ASK | {"pad": "x" * 199_000})).is_success


async def test_the_oldest_exchanges_are_forgotten(fake, client, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_RECORD_BYTES", 100_000)
    script = fake.add(Script(PROMPT, [Reply("a")]))
    await client.post("/v1/messages", json=ASK)
    (oldest,) = fake.exchanges
    for number in range(30):
        await client.post("/v1/messages", json=ASK | {"pad": f"{number:10000}"})
    assert 3 < len(fake.exchanges) < 10
    assert fake.forgotten + len(fake.exchanges) == 31
    assert script.exchanges == fake.exchanges
    assert (oldest.is_forgotten, oldest.request.body, script.unused) == (True, None, [])


async def test_a_request_may_be_pipelined_behind_a_held_one(fake, path):
    gate = Gate()
    fake.add(Script(PROMPT, [Reply("a", hold=gate)]))
    async with await connect(fake) as stream:
        await stream.send(raw_request(path, headers=""))
        await gate.reached()
        await stream.send(raw_request(path))
        gate.open()
        assert outline(b"".join([data async for data in stream]).decode()).count("a") == 2


async def test_a_client_that_expects_to_continue_is_told_to(fake, path):
    request = raw_request(path, headers="expect: 100-continue\r\n")
    head_size = request.index(b"\r\n\r\n") + 4
    async with await connect(fake) as stream:
        await stream.send(request[:head_size])
        assert (await stream.receive()).startswith(b"HTTP/1.1 100")
        await stream.send(request[head_size:])
        assert (await stream.receive()).startswith(b"HTTP/1.1 200")


async def test_http_1_0_gets_no_chunks(fake):
    response = await raw_response(fake, raw_request("/chat/completions").replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert response.partition(b"\r\n\r\n")[2].startswith(b"data: ")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize(("target", "valid"), [("/chat/completions", CHAT), ("/v1/messages", MESSAGES)])
@given(data=st.data())
def test_a_member_of_any_type_is_answered_or_refused(target, valid, data):
    body = json.loads(json.dumps(valid | {"model": "m", "stream": True}))
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(places(body))))
        holder[key] = json.loads(
            data.draw(st.sampled_from(["null", "true", "NaN", '""', "[]", "[1]", "[{}]", "{}"]))
        )
    binder = Binder()
    binder.add(Script(ODD, [Reply(calls=[ToolCall("bash", id="c")]), Reply("a")]))
    try:
        request = read_body(read_head(target, {}), json.dumps(body).encode(), Pool())
    except InvalidRequest as error:
        assert "must be" in str(error)
    else:
        assert list(render(binder.bind(request).exchange).writes)
