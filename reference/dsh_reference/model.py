"""Reads the model's HTTP response. Imported on first use, and with it httpx."""

import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from email.utils import mktime_tz, parsedate_tz

from dsh_reference.dialects import error_text, lasting_cause
from dsh_reference.reply import ModelError, Reply, stream_error
from dsh_reference.settings import Settings
from dsh_reference.values import is_object

# Otherwise httpx loads its own command line, and with it click, rich and pygments.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402
from httpx_sse import EventSource  # noqa: E402

from dsh_reference.network import connection_error, new_client, post  # noqa: E402

MAX_EVENT_BYTES = 32 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
TAIL_BYTES = 2**11
STATUS_CODES = {401: "AUTH", 402: "QUOTA", 403: "AUTH", 408: "TIMEOUT", 429: "RATE_LIMIT"}


async def stream_reply(
    settings: Settings,
    body: bytes,
    reply: Reply,
    keep_pace: Callable[[], Awaitable[None]],
    session_id: str = "",
) -> None:
    """Feeds `reply` to its end, or raises ModelError."""
    try:
        async with (
            new_client(settings) as client,
            aclosing(await post(client, settings, body, session_id)) as response,
        ):
            response.stream = watched = _WatchedBody(response, settings.stream_timeout)
            if not response.is_success:
                raise await _status_error(response)
            await _read_events(response, watched, reply, keep_pace)
    except httpx.DecodingError as error:
        raise ModelError("MALFORMED_RESPONSE", f"the model did not send an event stream: {error}") from None
    except (httpx.TransportError, OSError) as error:
        raise connection_error(error) from None


class _WatchedBody(httpx.AsyncByteStream):
    """Bounds the size and the time between events. Keep-alives would put off the timeout of httpx."""

    def __init__(self, response: httpx.Response, timeout: float) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream = response.stream
        self._timeout = timeout
        self.last_progress = time.monotonic()
        self.recent = bytearray(b"\n")  # What came since the last event, and a little before.

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._stream:
            self.recent += data
            if len(self.recent) > MAX_EVENT_BYTES:
                raise ModelError("RESPONSE_TOO_LARGE", f"a model event went past {MAX_EVENT_BYTES:,} bytes")
            yield data
            if time.monotonic() - self.last_progress > self._timeout:
                raise ModelError("TIMEOUT", f"the model's reply did not grow for {self._timeout:g} s")

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _read_events(
    response: httpx.Response, body: _WatchedBody, reply: Reply, keep_pace: Callable[[], Awaitable[None]]
) -> None:
    response.encoding = "utf-8-sig"
    is_labelled = "text/event-stream" in response.headers.get("content-type", "")
    response.headers["content-type"] = "text/event-stream"  # Some endpoints mislabel their streams.
    data = None
    async with aclosing(EventSource(response).aiter_sse()) as events:
        async for event in events:
            if (data := event.data.strip()) == "[DONE]":
                break
            if event.event == "error":
                raise stream_error(data)
            if data and event.event != "ping" and reply.feed(data):
                await keep_pace()
                body.last_progress = time.monotonic()
            del body.recent[:-TAIL_BYTES]
    # The parser drops llama.cpp's `error` field, a body of plain JSON, and an event with no blank line.
    text = body.recent.decode(errors="replace")
    if failure := re.search(r'\n(?:error: |(?=\{\s?"error"))(.*)', text):
        raise stream_error(failure[1])
    if data is None and is_object(text) and re.search('"(choices|error)"', text):
        reply.feed(text)
    elif data is None and (not is_labelled or text.count("\ndata:") > 1):
        raise ModelError("MALFORMED_RESPONSE", f"the model did not send an event stream: {text.strip()}")
    elif data != "[DONE]" and not re.search(r"\ndata: ?\[DONE]\s*$", text):
        raise ModelError("STREAM_CLOSED", "the model's stream ended before its terminator")
    reply.finish()


async def _status_error(response: httpx.Response) -> ModelError:
    status, body = response.status_code, ""
    with suppress(httpx.RequestError, ModelError):  # The status says enough if the body is cut off.
        async for text in response.aiter_text():
            if len(body := body + text) > MAX_ERROR_BYTES:
                break
    code = lasting_cause(body) or STATUS_CODES.get(status, "SERVER" if status >= 500 else "INVALID_REQUEST")
    detail = f"see {response.headers['location']}" if response.has_redirect_location else error_text(body)
    wait = _seconds_until(response.headers.get("retry-after", ""))
    return ModelError(code, f"the model answered HTTP {status}: {detail}", status, wait)


def _seconds_until(retry_after: str) -> float | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        if (seconds := mktime_tz(date) - time.time() if date else float(retry_after)) >= 0:
            return seconds
    return None
