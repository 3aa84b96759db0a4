"""Proxies, certificates and descriptors: each works, or fails at once and names the cause."""

import os
import resource
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from dsh_fake_llm import Reply
from dsh_reference.attempts import retry_delay
from dsh_reference.network import proxy_for, tls_context
from dsh_reference.reply import ModelError
from dsh_reference.revisions import Revision
from dsh_reference.settings import read_settings
from tests.reference.driver import bash, raw_model
from tests.reference.streams import DONE, event

pytestmark = pytest.mark.anyio

# Only ever handed to a proxy of the test's own, and never resolved.
REMOTE = "model.invalid"
PROXY = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    tls_context.cache_clear()


def says_hi(connection):
    connection.sendall((event("stop", content="hi") + DONE).encode())


@contextmanager
def listener(answer):
    """Reads once from each connection, and sends `answer`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            self.request.sendall(answer)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


async def fails_at_once(request, cause):
    with pytest.raises(ModelError, match=cause) as failure:
        await request
    assert (failure.value.code, retry_delay(failure.value, 1)) == ("ENVIRONMENT", None)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("a.invalid", "[::1],fd00::/8,,*.b.invalid, <local>", True),
        ("a.invalid", "x *", False),
        ("a.invalid", ".Invalid", False),
        ("a.invalid", "*.invalid", False),
        ("a.invalid", "a.invalid:443", False),
        ("a.invalid:8", "a.invalid:443", True),
        ("aa.invalid", "a.invalid", True),
        ("[fd00::5]", "[::1],fd00::/8", False),
        ("[fd00::5]:8", "[fd00::5]:8", False),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "192.0.2.0/30,::/0", True),
        ("127.0.0.2", "", False),
        ("[::1]", "", False),
        ("localhost", "", False),
    ],
)
def test_no_proxy_takes_names_addresses_and_ranges(monkeypatch, host, no_proxy, is_proxied):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{host}/v1") == (PROXY if is_proxied else None)


async def test_only_the_proxy_for_this_url_matters_and_a_query_is_kept(request_reply, monkeypatch):
    with raw_model(says_hi, seen=(requests := [])) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.removeprefix("http://"))
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
        monkeypatch.setenv("NO_PROXY", "[::1],fd00::/8")
        await request_reply(f"http://{REMOTE}/v1/?api-version=1/#top")
    assert requests == [(f"http://{REMOTE}/v1/chat/completions?api-version=1/", {})]


@pytest.mark.parametrize(
    ("proxy", "cause"),
    [
        ("socks5://me:hunter2@127.0.0.1:1", r"httpx\[socks\]"),
        ("socks4://me:hunter2@127.0.0.1:1", "ALL_PROXY"),
        ("http://me:hunter2/@127.0.0.1:1", "ALL_PROXY"),
        ("http://127.0.0.1:99999", "port"),
    ],
)
async def test_an_unusable_proxy_is_named(request_reply, monkeypatch, proxy, cause):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy)
    await fails_at_once(request_reply(f"http://{REMOTE}"), cause)


async def test_a_proxy_that_wants_a_password_is_named(request_reply, monkeypatch):
    with listener(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n") as address:
        monkeypatch.setenv("HTTPS_PROXY", address)
        await fails_at_once(request_reply(f"https://{REMOTE}"), "407 Proxy")


async def test_a_refused_connection_is_named_and_retried(request_reply):
    with listener(b"") as address:
        pass
    with pytest.raises(ModelError, match="ConnectionRefusedError") as failure:
        await request_reply(f"http://{address}")
    assert failure.value.code == "TRANSPORT"


async def test_https_to_a_plain_port_is_named(request_reply):
    with listener(b"HTTP/1.1 400 Bad Request\r\n\r\n") as address:
        await fails_at_once(request_reply(f"https://{address}"), "SSL")


async def test_a_certificate_is_trusted_only_through_a_readable_file(request_reply, monkeypatch, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with raw_model(says_hi, tls=tls) as url:
        await fails_at_once(request_reply(url), "self.signed.*SSL_CERT_FILE")
        tls_context.cache_clear()
        for name in ("absent", "key"):
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
            await fails_at_once(request_reply(url), f"SSL_CERT_FILE=.*{name}")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert (await request_reply(url)).blocks == [{"type": "text", "text": "hi"}]


def test_secrets_in_the_base_url_are_masked():
    settings = read_settings({"DEEPSEEK_BASE_URL": "http://me:password@127.0.0.1/?key=0123"}, Revision())
    assert settings.redact("no /chat?key=0123 for password") == "no /chat?[redacted] for [redacted]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_with_no_descriptor_left_a_turn_says_so_and_the_next_one_works(ref, model):
    model.script("hello", Reply("hi"))
    model.script("run it", bash("true"), Reply("done"))
    client = ref.server("--revision", "0.2.1")
    client.call("session/working-directory/get", sessionId="s")
    limits = resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE)
    for prompt in ("hello", "run it"):  # At first an import fails, and then the socket.
        resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        error = client.turn("never sent")["error"]
        assert error["code"] == "ENVIRONMENT" and "Too many open files" in error["message"]
        resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE, limits)
        assert client.turn(prompt) == {"kind": "completed"}
    assert not client.data("llm/retry")
