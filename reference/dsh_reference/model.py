"""One HTTP request to the model. The only module that knows httpx; imported on first use."""

import functools
import ssl
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress

from dsh_reference.reply import ModelError, Reply, error_text
from dsh_reference.settings import DEFAULT_BASE_URL, Settings
from dsh_reference.values import decode

# Otherwise httpx loads its own command line, and with it click, rich and pygments.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402
from httpx_sse import EventSource, SSEError  # noqa: E402

MAX_EVENT_BYTES = 32 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
CONNECT_TIMEOUT = 30
STATUS_CODES = {401: "AUTH", 402: "QUOTA", 403: "AUTH", 408: "TIMEOUT", 429: "RATE_LIMIT"}


async def stream_reply(
    settings: Settings, body: bytes, reply: Reply, keep_pace: Callable[[], Awaitable[None]]
) -> None:
    """Feeds `reply` to its end, or raises ModelError."""
    url = f"{settings.base_url}/chat/completions"
    upload = _send_once(body)
    try:
        async with (
            _new_client(settings) as client,
            client.stream(
                "POST", url, content=upload, headers={"content-length": str(len(body))}
            ) as response,
        ):
            if not response.is_success:
                raise await _status_error(response)
            await _read_events(response, reply, keep_pace)
    except httpx.TimeoutException as error:
        raise ModelError("TIMEOUT", f"the model was silent for too long: {type(error).__name__}") from None
    except (SSEError, httpx.DecodingError) as error:
        raise ModelError("MALFORMED_RESPONSE", f"the model did not send an event stream: {error}") from None
    except httpx.TransportError as error:
        raise ModelError("TRANSPORT", f"the connection to the model failed: {error!r}") from None


async def _send_once(body: bytes) -> AsyncIterator[bytes]:
    """A finished request sits in a reference cycle. Given bytes, it would pin a copy of the history."""
    yield body


def _new_client(settings: Settings) -> httpx.AsyncClient:
    """A client per request: a shared pool scans all its connections for each, which is quadratic."""
    headers = {
        "content-type": "application/json",
        "accept": "text/event-stream",
        "accept-encoding": "identity",
    }
    if settings.api_key:
        headers["authorization"] = f"Bearer {settings.api_key}"
    elif settings.base_url == DEFAULT_BASE_URL:
        raise ModelError(
            "MISSING_CREDENTIAL", "set DEEPSEEK_API_KEY, or DEEPSEEK_BASE_URL for another endpoint"
        )
    timeout = httpx.Timeout(settings.stream_timeout, connect=CONNECT_TIMEOUT)
    is_local = httpx.URL(settings.base_url).host in (
        "127.0.0.1",
        "::1",
        "localhost",
    )  # No proxy can reach it.
    verify = _tls_context(settings.base_url)
    return httpx.AsyncClient(headers=headers, timeout=timeout, verify=verify, trust_env=not is_local)


@functools.cache
def _tls_context(url: str) -> ssl.SSLContext:
    """Loading the root certificates is slow, so plain HTTP gets a context that trusts nobody."""
    return httpx.create_ssl_context() if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def _read_events(
    response: httpx.Response, reply: Reply, keep_pace: Callable[[], Awaitable[None]]
) -> None:
    response.encoding = "utf-8-sig"
    response.stream = body = _BoundedBody(response)
    async with aclosing(EventSource(response).aiter_sse()) as events:
        async for event in events:
            body.bytes_since_event = 0
            if event.data == "[DONE]":
                return reply.finish()
            if event.data:
                reply.feed(event.data)
                await keep_pace()
    raise ModelError("STREAM_CLOSED", "the model's stream ended before its terminator")


class _BoundedBody(httpx.AsyncByteStream):
    """The SSE parser would buffer an endless line for ever."""

    def __init__(self, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream = response.stream
        self.bytes_since_event = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in self._stream:
            self.bytes_since_event += len(data)
            if self.bytes_since_event > MAX_EVENT_BYTES:
                raise ModelError(
                    "RESPONSE_TOO_LARGE", f"the model sent an event of over {MAX_EVENT_BYTES:,} bytes"
                )
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _status_error(response: httpx.Response) -> ModelError:
    status = response.status_code
    code = STATUS_CODES.get(status, "SERVER" if status >= 500 else "INVALID_REQUEST")
    message = f"the model answered HTTP {status}: {await _error_detail(response)}"
    return ModelError(code, message, status, _retry_after(response))


async def _error_detail(response: httpx.Response) -> str:
    detail = ""
    # The status says enough if the body is cut off or is not JSON.
    with suppress(httpx.RequestError, ValueError):
        async for text in response.aiter_text():
            if len(detail := detail + text) > MAX_ERROR_BYTES:
                break
        detail = error_text(decode(detail))
    return detail


def _retry_after(response: httpx.Response) -> float | None:
    with suppress(ValueError):
        if (seconds := float(response.headers.get("retry-after", ""))) >= 0:
            return seconds
    return None
