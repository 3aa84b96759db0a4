"""Sends a request to the model: the proxy, the certificates, and why a connection failed."""

import asyncio
import errno
import functools
import hashlib
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx

from dsh_reference.reply import ModelError
from dsh_reference.settings import DEFAULT_BASE_URL, Settings

CONNECT_TIMEOUT = 30
NEVER_PROXIED = "localhost,127.0.0.0/8,::1"
HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "accept-encoding": "identity"}


def new_client(settings: Settings) -> httpx.AsyncClient:
    """A client per request: a shared pool scans all its connections for each, which is quadratic."""
    if not settings.api_key and settings.base_url == DEFAULT_BASE_URL:
        raise ModelError("MISSING_CREDENTIAL", "set DEEPSEEK_API_KEY, or another DEEPSEEK_BASE_URL")
    timeout = httpx.Timeout(settings.stream_timeout, connect=CONNECT_TIMEOUT)
    verify, proxy = tls_context(settings.base_url), proxy_for(settings.base_url)
    try:
        return httpx.AsyncClient(timeout=timeout, verify=verify, proxy=proxy, trust_env=False)
    except ImportError:
        raise ModelError("ENVIRONMENT", "a SOCKS proxy needs: pip install 'httpx[socks]'") from None
    except (ValueError, httpx.InvalidURL):  # Their text may quote a password.
        problem = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http, https or socks5 URL"
        raise ModelError("ENVIRONMENT", problem) from None


async def post(client: httpx.AsyncClient, settings: Settings, body: bytes, session_id: str) -> httpx.Response:
    base = urlsplit(settings.base_url)
    url = base._replace(path=f"{base.path}/chat/completions").geturl()
    headers = HEADERS | {"content-length": str(len(body))}
    # A gateway may keep a session on one cache. An id can hold anything, so only its hash is sent.
    headers["x-session-id"] = hashlib.sha256(session_id.encode(errors="surrogatepass")).hexdigest()[:32]
    if settings.api_key:
        headers["authorization"] = f"Bearer {settings.api_key}"
    try:
        request = client.build_request("POST", url, content=_send_once(body), headers=headers)
        async with asyncio.timeout(settings.stream_timeout):  # httpx puts no limit on a SOCKS handshake.
            return await client.send(request, stream=True)
    except Exception as error:  # The layers below httpx let errors of their own through.
        raise connection_error(error) from None


async def _send_once(body: bytes) -> AsyncIterator[bytes]:
    """A finished request sits in a reference cycle. Given bytes, it would pin a copy of the history."""
    yield body


@functools.cache
def tls_context(url: str) -> ssl.SSLContext:
    """Loading the root certificates is slow, so plain HTTP gets a context that trusts nobody."""
    if not url.startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        source = f"SSL_CERT_FILE={path}" if (path := os.environ.get("SSL_CERT_FILE")) else "certificates"
        raise ModelError("ENVIRONMENT", f"cannot load {source}: {error}") from None


def proxy_for(base_url: str) -> str | None:
    """httpx would fail on a variable that does not concern this URL, and on some forms of NO_PROXY."""
    url, proxies = urlsplit(base_url), getproxies()
    direct = f"{NEVER_PROXIED},{proxies.get('no', '')}".lower().replace(",", " ").split()
    port = url.port or (443 if url.scheme == "https" else 80)
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_covers(entry.removesuffix(f":{port}"), url.hostname or "") for entry in direct):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.')}")


def connection_error(error: Exception) -> ModelError:
    """What no retry can mend is `ENVIRONMENT`."""
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return ModelError("TIMEOUT", f"the model was silent for too long: {type(error).__name__}")
    cause = _first_cause(error)
    message = f"the connection to the model failed: {type(cause).__name__}: {cause}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ModelError("ENVIRONMENT", f"{message}; SSL_CERT_FILE names the authorities to trust")
    is_lasting = (
        (isinstance(error, httpx.ConnectError) and type(cause) is ssl.SSLError)
        or (isinstance(error, httpx.ProxyError) and not str(error).startswith("5"))
        or (isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE))
        or not isinstance(error, httpx.TransportError | OSError)
    )
    return ModelError("ENVIRONMENT" if is_lasting else "TRANSPORT", message)


def _first_cause(error: BaseException) -> BaseException:
    """The errors of httpx often have no text, and wrap the system's."""
    cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return _first_cause(cause) if cause and not getattr(error, "errno", None) else error
