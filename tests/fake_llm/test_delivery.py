"""Faults, gates and the cutting of bytes, seen from a socket."""

import json
import re

import anyio
import httpx
import pytest

from dsh_fake_llm import Gate, Reply, Script, Status, ToolCall, serve
from tests.fake_llm.support import ASK, PROMPT, connect, http_chunks, outline, raw_request, raw_response

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (None, ["<finish>", "<terminator>"]),
        ("truncate", []),
        ("malformed", ["<not json>", "<finish>", "<terminator>"]),
        ("error-event", ["<error>", "<terminator>"]),
        ("no-finish-reason", ["<terminator>"]),
    ],
)
async def test_a_fault_follows_the_content(fake, client, path, fault, ending):
    fake.add(Script(PROMPT, [Reply(["a", "b"], fault=fault)]))
    assert outline((await client.post(path, json=ASK)).text) == ["a", "b", *ending]


@pytest.mark.parametrize("fault", ["truncate", "malformed"])
async def test_a_fault_breaks_a_plain_answer(fake, client, path, fault):
    fake.add(Script(PROMPT, [Reply("a", fault=fault)]))
    response = await client.post(path, json=ASK | {"stream": False})
    with pytest.raises(json.JSONDecodeError):
        response.json()


async def test_a_status_carries_its_headers(fake, client, path):
    headers = {"Retry-After": "2", "Content-Length": "1"}
    fake.add(Script(PROMPT, [Reply("unsent", fault=Status(429, "Slow down", headers))]))
    response = await client.post(path, json=ASK)
    assert (response.status_code, response.headers["retry-after"]) == (429, "2")
    assert response.json()["error"]["message"] == "Slow down"


@pytest.mark.parametrize(("fault", "before_reset"), [("reset-before", b""), ("reset", b'"a"')])
async def test_a_reset_is_real(fake, path, fault, before_reset):
    gate = Gate()
    fake.add(Script(PROMPT, [Reply("a", fault=fault, hold=gate, hold_after=1)]))
    async with await connect(fake) as stream:
        await stream.send(raw_request(path))
        received = b""
        while before_reset not in received:
            received += await stream.receive()
        gate.open()
        with pytest.raises(anyio.BrokenResourceError) as broken:
            await stream.receive()
    assert isinstance(broken.value.__cause__, ConnectionResetError)
    assert (b"chunked" in received) == (fault == "reset")


async def test_split_cuts_inside_characters(fake, path):
    fake.add(Script(PROMPT, [Reply("😀", split=3)]))
    chunks = http_chunks(await raw_response(fake, raw_request(path)))
    assert {len(chunk) for chunk in chunks[:-1]} == {3}
    assert "😀".encode() in b"".join(chunks)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
async def test_each_event_can_be_a_chunk(fake, path, newline):
    deltas = [f"{number}\n\n" for number in range(1100)]
    fake.add(Script(PROMPT, [Reply(deltas, chunk_per_event=True, comments=True, crlf=newline != b"\n")]))
    chunks = http_chunks(await raw_response(fake, raw_request(path)))
    assert all(chunk.count(newline * 2) == 1 and chunk.endswith(newline * 2) for chunk in chunks)
    assert chunks.count(b": keep-alive" + newline * 2) > len(deltas)
    assert outline(b"".join(chunks).decode())[:-2] == deltas


async def call_deltas(fake, client, reply):
    fake.add(Script(PROMPT, [reply]))
    body = (await client.post("/chat/completions", json=ASK)).text
    deltas = [json.loads(data)["choices"][0]["delta"] for data in re.findall(r"data: (\{.*)", body)]
    return [call for delta in deltas for call in delta.get("tool_calls", ())]


@pytest.mark.parametrize(
    ("repeat", "expected"),
    [("omit", (..., ...)), ("same", ("i", "n")), ("empty", ("", "")), ("null", (None, None))],
)
async def test_later_deltas_repeat_id_and_name(fake, client, repeat, expected):
    first, later = await call_deltas(fake, client, Reply(calls=[ToolCall("n", "{not", "i", 2, repeat)]))
    assert (later.get("id", ...), later["function"].get("name", ...)) == expected
    assert first["function"]["arguments"] + later["function"]["arguments"] == "{not"


@pytest.mark.parametrize(("interleave", "order"), [(False, [0, 0, 0, 1, 1]), (True, [0, 1, 0, 1, 0])])
async def test_fragments_can_alternate(fake, client, interleave, order):
    reply = Reply(calls=[ToolCall("a", fragments=3), ToolCall("b", fragments=2)], interleave=interleave)
    assert [delta["index"] for delta in await call_deltas(fake, client, reply)] == order


@pytest.mark.parametrize(
    ("hold_after", "early"), [(None, []), (0, []), (2, ["a"]), (3, ["a", "b"]), (9, ["a", "b"])]
)
async def test_a_gate_holds_the_rest(changes, path, hold_after, early):
    async with serve(changes) as fake:
        gate = Gate()
        fake.add(Script(PROMPT, [Reply(["a", "b"], "thought", hold=gate, hold_after=hold_after)]))
        stream = await connect(fake)
        await stream.send(raw_request(path))
        await gate.reached()
    async with stream:  # the fake has stopped, so this is all that it ever wrote
        received = b"".join([data async for data in stream]).decode()
    assert outline(received) == early
    assert received.startswith("HTTP/1.1 200") == (hold_after is not None)
    assert changes.states == ["open", "held"]


async def test_others_pass_a_held_reply(fake, client, changes, path):
    gate = Gate()
    held = fake.add(Script(PROMPT, [Reply("late", hold=gate)]))
    async with await connect(fake) as stream:
        await stream.send(raw_request(path))
        await gate.reached()
        assert (await client.get("/models")).is_success
        gate.open()
        assert "late" in outline(b"".join([data async for data in stream]).decode())
    assert changes.states == ["open", "held", "open", "sent", "open", "sent"]
    assert held.exchanges[0].ended >= held.exchanges[0].time


def test_a_gate_can_be_made_and_opened_with_no_event_loop(changes):
    gate = Gate()
    gate.open()
    gate.open()

    async def ask():
        async with serve(changes) as fake:
            fake.add(Script(PROMPT, [Reply("a", hold=gate)]))
            await raw_response(fake, raw_request("/chat/completions"))

    assert (gate.is_open, gate.is_reached) == (True, False)
    anyio.run(ask)
    assert gate.is_reached
    assert changes.states == ["open", "sent"]


@pytest.mark.parametrize("hold_after", [None, 1])
async def test_a_hang_up_at_a_gate_is_noticed(fake, changes, path, hold_after):
    gate = Gate()
    fake.add(Script(PROMPT, [Reply("a", hold=gate, hold_after=hold_after)]))
    async with await connect(fake) as stream:
        await stream.send(raw_request(path))
        await gate.reached()
    await changes.until("hung-up")
    assert changes.states == ["open", "held", "hung-up"]


async def test_a_hang_up_in_mid_stream_is_noticed(fake, changes, path):
    fake.add(Script(PROMPT, [Reply("a" * 100_000, split=1)]))
    async with await connect(fake) as stream:
        await stream.send(raw_request(path))
        await stream.receive()
    await changes.until("hung-up")
    assert changes.states == ["open", "hung-up"]


async def test_leaving_closes_the_port_and_passes_an_error_on():
    with pytest.raises(LookupError):
        async with serve() as fake:
            raise LookupError
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        with pytest.raises(httpx.ConnectError):
            await client.get(fake.url)
