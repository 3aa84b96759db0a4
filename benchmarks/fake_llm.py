"""The fake LLM against llmock: each in its own process, streaming the same words to the same client.

llmock is taken from $LLMOCK, else from PATH. Both send each event as an HTTP chunk of its own.
"""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from dsh_fake_llm import Reply, Script, serve

TARGET = 5
ROUNDS = 5
ROUND_SECONDS = 0.4
START_SECONDS = 30
# The work, the deltas in each reply, and whether requests or chunks are counted.
WORKLOADS = [
    ("Fake LLM, replies of 20 deltas", 20, "requests/s"),
    ("Fake LLM, replies of 5,000 deltas", 5000, "chunks/s"),
]
WORD = "word "
PROMPT = "Say the words."


def measure() -> list[dict[str, Any]]:
    rows = []
    for work, deltas, unit in WORKLOADS:
        with _our_server(deltas) as ours, _peer_server(deltas) as peer:
            rounds = [(_rate(ours, deltas), _rate(peer, deltas)) for _ in range(ROUNDS)]
        scale = deltas if unit == "chunks/s" else 1
        our_rate, peer_rate = (max(rates) * scale for rates in zip(*rounds, strict=True))
        rows.append({"work": work, "ours": our_rate, "peer": peer_rate, "unit": unit, "target": TARGET})
    return rows


def _rate(port: int, deltas: int) -> float:
    """Requests a second on one kept-alive connection. The client is a bare socket, which costs little."""
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": PROMPT}]})
    request = (
        "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    with socket.create_connection(("127.0.0.1", port), timeout=START_SECONDS) as client:
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            client.sendall(request)
            response = bytearray()
            while not response.endswith(b"\r\n0\r\n\r\n"):
                response += client.recv(1 << 18) or sys.exit(f"the server hung up: {response[:300]!r}")
            count += 1
    if response.count(f'"{WORD}"'.encode()) != deltas:
        sys.exit(f"expected {deltas} deltas: {response[:300]!r}")
    return count / elapsed


@contextmanager
def _our_server(deltas: int) -> Iterator[int]:
    with _listening([sys.executable, "-P", __file__, str(deltas)]) as port:
        yield port


@contextmanager
def _peer_server(deltas: int) -> Iterator[int]:
    command = [os.environ.get("LLMOCK", "llmock"), "serve", "--host", "127.0.0.1", "--log-level", "error"]
    with _listening([*command, "--port"]) as port:
        scenario = {"behaviors": [{"type": "reply", "text": WORD * deltas, "times": None}]}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"http://127.0.0.1:{port}/_llmock/scenario", json.dumps(scenario).encode()).close()
        yield port


@contextmanager
def _listening(command: list[str]) -> Iterator[int]:
    """Runs the command with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{command[0]} did not start")
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


async def _serve_words(deltas: int, port: int) -> None:
    async with serve(port=port) as fake:
        fake.add(Script(PROMPT, [Reply([WORD] * deltas, chunk_per_event=True)]))
        await anyio.sleep_forever()


if __name__ == "__main__":
    if sys.argv[1:]:
        anyio.run(_serve_words, int(sys.argv[1]), int(sys.argv[2]))
    else:
        for row in measure():
            ratio = row["ours"] / row["peer"]
            print(f"{row['work']}: {row['ours']:,.0f} against {row['peer']:,.0f} {row['unit']}, {ratio:.1f}x")
