"""Builds requests, and reads responses at the level of events and HTTP chunks."""

import json
import re

import anyio

PROMPT = "Say something."
ASK = {"model": "m", "stream": True, "messages": [{"role": "user", "content": PROMPT}]}


def raw_request(path, body=None, headers="connection: close\r\n"):
    content = json.dumps(ASK).encode() if body is None else body
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\n{headers}content-length: {len(content)}\r\n\r\n"
    return head.encode() + content


async def connect(fake):
    return await anyio.connect_tcp("127.0.0.1", int(fake.url.rpartition(":")[2]))


async def raw_response(fake, request):
    async with await connect(fake) as stream:
        await stream.send(request)
        return b"".join([data async for data in stream])


def http_chunks(response):
    chunks, rest = [], response.partition(b"\r\n\r\n")[2]
    while rest != b"0\r\n\r\n":
        size, _, rest = rest.partition(b"\r\n")
        chunks.append(rest[: int(size, 16)])
        rest = rest[int(size, 16) + 2 :]
    return chunks


def outline(body):
    """A stream of either API as its text deltas and landmarks."""
    return [mark for data in re.findall(r"data: ([^\r\n]*)", body) if (mark := _landmark(data))]


def _landmark(data):
    if data in ("[DONE]", '{"type":"message_stop"}'):
        return "<terminator>"
    try:
        event = json.loads(data)
    except ValueError:
        return "<not json>"
    if "error" in event:
        return "<error>"
    choice = event.get("choices", [event])[0]
    delta = choice.get("delta", {})
    if choice.get("finish_reason") or delta.get("stop_reason"):
        return "<finish>"
    return delta.get("content") or delta.get("text")
