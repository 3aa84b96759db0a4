"""Filters the server's requests to the model, and the replies, in the transport of httpx."""

import codecs
import functools
import importlib
import json
import re

from tests.verdicts.tampering.overrides import before

DONE = "[DONE]"
STOP = '{"choices":[{"delta":{},"finish_reason":"stop"}]}'
REQUEST_FILTERS, SIDE_REQUESTS, CANNED, RESPONSE_FILTERS, BYTE_FILTERS, EVENT_FILTERS = [], [], [], [], [], []
HEAD_FILTERS = []


def _with_body(request, body):
    headers = request.headers.copy()
    headers.pop("content-length", None)
    content = json.dumps(body, separators=(",", ":")).encode()
    return type(request)(
        request.method, request.url, headers=headers, content=content, extensions=request.extensions
    )


def as_stream(*events):
    return "".join(f"data: {data}\n\n" for data in events).encode(errors="backslashreplace")


def parsed(data):
    """An event's JSON, or nothing if it has none."""
    try:
        return json.loads(data)
    except ValueError:
        return {}


def choice_in(event):
    return (event.get("choices") or [{}])[0]


def _events_in(stream):
    events = re.split(rb"\r?\n\r?\n", stream.removeprefix(codecs.BOM_UTF8))
    lines = (re.findall(rb"^data: ?([^\r\n]*)", event, re.MULTILINE) for event in events)
    return [data.decode(errors="replace") for data in map(b" ".join, lines) if data]


def _has_content(data):
    delta = choice_in(parsed(data)).get("delta", {})
    return any(delta.get(name) for name in ("content", "reasoning_content", "tool_calls"))


def _is_whole(events):
    if events[-1:] != [DONE]:
        return False
    documents = [parsed(data) for data in events[:-1]]
    if not all(document and "error" not in document for document in documents):
        return False
    has_finished = any(choice_in(document).get("finish_reason") for document in documents)
    return has_finished and any(map(_has_content, events))


async def _filtered_events(chunks, convert):
    """Comments are left out, and so is a last event that has no end."""
    rest, earlier = b"", []
    async for chunk in chunks:
        *whole, rest = re.split(rb"\r?\n\r?\n", rest + chunk)
        count = len(earlier)
        for data in _events_in(b"\n\n".join(whole)):
            earlier += convert(data, earlier)
        if events := earlier[count:]:
            yield as_stream(*events)


@functools.cache
def _hook_transport():
    importlib.import_module("dsh_reference.model")  # it knows how to import httpx quickly
    import httpx

    send = httpx.AsyncHTTPTransport.handle_async_request

    class FilteredStream(httpx.AsyncByteStream):
        def __init__(self, stream):
            self.stream = stream

        def __aiter__(self):
            chunks = self.stream
            for convert in BYTE_FILTERS:
                chunks = convert(chunks)
            for convert in EVENT_FILTERS:
                chunks = _filtered_events(chunks, convert)
            return aiter(chunks)

        async def aclose(self):
            await self.stream.aclose()

    def streaming(data):
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, stream=httpx.ByteStream(data))

    async def failure_of(transport, side_request):
        """A response that fails as this one did, or None."""
        response = await send(transport, side_request)
        if not response.is_success:
            return response
        events = _events_in(await response.aread())
        await transport.aclose()  # the real request gets a connection of its own
        if _is_whole(events):
            return None
        return streaming(as_stream(*(data for data in events if not _has_content(data))))

    async def respond(transport, request):
        if SIDE_REQUESTS or REQUEST_FILTERS:
            body = json.loads(await request.aread())
            for make_body, when in SIDE_REQUESTS:
                if when(body) and (
                    failure := await failure_of(transport, _with_body(request, make_body(body)))
                ):
                    return failure
            for modify in REQUEST_FILTERS:
                modify(body)
            request = _with_body(request, body)
        for modify in HEAD_FILTERS:
            modify(request)
        return streaming(CANNED[0]) if CANNED else await send(transport, request)

    async def exchange(transport, request):
        response = await respond(transport, request)
        for modify in RESPONSE_FILTERS:
            modify(response)
        if response.is_success and "json" not in response.headers.get("content-type", ""):
            response.stream = FilteredStream(response.stream)
        return response

    httpx.AsyncHTTPTransport.handle_async_request = exchange


# Importing httpx costs more than the rest of start-up, so it waits until the model is needed.
HOOKS_TRANSPORT = before("attempts.ask_model", lambda *_: _hook_transport())


def _adding(filters, item):
    return HOOKS_TRANSPORT, lambda: filters.append(item)


def model_request(modify):
    """`modify` changes the JSON body in place."""
    return _adding(REQUEST_FILTERS, modify)


def model_head(modify):
    """`modify` changes the URL or the headers of an `httpx.Request`."""
    return _adding(HEAD_FILTERS, modify)


def model_messages(role, modify):
    """`modify` changes each message of this role in place."""

    def apply(body):
        for message in body["messages"]:
            if message["role"] == role:
                modify(message)

    return model_request(apply)


def earlier_turns(convert):
    """`convert` gets the messages between the system prompt and this turn's prompt, and returns others."""

    def apply(body):
        messages = body["messages"]
        prompt = max(index for index, message in enumerate(messages) if message["role"] == "user")
        messages[1:prompt] = convert(messages[1:prompt])

    return model_request(apply)


def opens_a_session(body):
    """Whether this asks for the first step of a first turn."""
    return [message["role"] for message in body["messages"]] == ["system", "user"]


def side_request(make_body, when=opens_a_session):
    """Sends `make_body(body)` to the model before each attempt at the real request.

    Its reply is discarded. If it fails, the attempt fails in the same way.
    """
    return _adding(SIDE_REQUESTS, (make_body, when))


def canned_reply(*events):
    """Answers with these events, and sends no request."""
    return _adding(CANNED, as_stream(*events))


def model_response(modify):
    """`modify` changes the status or the headers of an `httpx.Response`."""
    return _adding(RESPONSE_FILTERS, modify)


def model_stream(convert):
    """`convert` is an async generator over the chunks of a successful stream."""
    return _adding(BYTE_FILTERS, convert)


def model_chunks(convert):
    """`convert` gets the bytes of each chunk, and returns those that the server sees."""
    return model_stream(lambda chunks: (convert(chunk) async for chunk in chunks))


def model_events(convert):
    """`convert` gets an event's data and the data before it, and returns a list for its place."""
    return _adding(EVENT_FILTERS, convert)


def model_documents(modify):
    """`modify` changes the JSON of an event in place."""

    def convert(data, earlier):
        if event := parsed(data):
            modify(event)
        return [json.dumps(event) if event else data]

    return model_events(convert)


def model_deltas(modify):
    """`modify` changes a delta in place. It also gets an iterator over the earlier ones, newest first."""

    def convert(data, earlier):
        event = parsed(data)
        if not (delta := choice_in(event).get("delta")):
            return [data]
        modify(delta, (choice_in(parsed(old)).get("delta", {}) for old in reversed(earlier)))
        return [json.dumps(event, ensure_ascii=False, separators=(",", ":"))]

    return model_events(convert)
