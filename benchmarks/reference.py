"""The reference beside the official runtime, on the same scripted work, both storing their logs.

CPU and memory are the server process's own. In every row less is better, and `target` is how many
times less than the peer's figure ours should be. Run `python -m benchmarks.reference [SCALE]`.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from anyio.from_thread import start_blocking_portal

from dsh_fake_llm import Reply, Script, new_marker, serve
from tests.official import releases

DSH_REF = str(Path(sys.executable).with_name("dsh-ref"))
STARTS = 5
MEMORY_SAMPLE_SECONDS = 0.01


@contextmanager
def stage(scripts: list[Script]) -> Iterator[dict[str, Any]]:
    """The directory and environment for a process that talks to a fake with these scripts."""
    with (
        tempfile.TemporaryDirectory() as folder,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(serve()) as fake,
    ):
        for script in scripts:
            portal.call(fake.add, script)
        env = {name: os.environ[name] for name in ("PATH", "HOME")}
        env |= {"DSH_HOME": f"{folder}/home", "DSH_SESSION_ROOT": f"{folder}/logs", "DSH_CWD": folder}
        env |= {"DEEPSEEK_BASE_URL": fake.url, "DEEPSEEK_API_KEY": "dummy-key", "DSH_TELEMETRY_DISABLED": "1"}
        yield {"cwd": folder, "env": env}


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", workspace: str) -> None:
        assert process.stdin and process.stdout
        self.process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._last_id = 0
        self._send("initialize", cwd=workspace, provider="deepseek-official", model="m")
        assert "result" in json.loads(self._stdout.readline())

    def _send(self, method: str, **params: object) -> None:
        self._last_id += 1
        frame = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._stdin.write(json.dumps(frame).encode() + b"\n")
        self._stdin.flush()

    def run(self, scripts: list[Script]) -> None:
        """Sends each prompt to a session of its own, and reads until all have completed."""

        def send_prompts() -> None:
            for number, script in enumerate(scripts):
                blocks = [{"type": "text", "text": script.prompt}]
                self._send("session/prompt", sessionId=f"s{number}", contentBlocks=blocks)

        threading.Thread(target=send_prompts, daemon=True).start()
        running = len(scripts)
        while running:
            line = self._stdout.readline()
            assert line and (b'"turn/end"' not in line or b'"completed"' in line), line
            running -= b'"status":"idle"' in line

    def cost(self, rounds: list[list[Script]]) -> list[float]:
        """The CPU seconds that the rounds take after the handshake, and the peak megabytes."""
        server, done = psutil.Process(self.process.pid), threading.Event()
        sizes = [server.memory_info().rss]

        def sample_memory() -> None:
            while not done.wait(MEMORY_SAMPLE_SECONDS):
                sizes.append(server.memory_info().rss)

        before = sum(server.cpu_times()[:2])
        threading.Thread(target=sample_memory, daemon=True).start()
        try:
            for scripts in rounds:
                self.run(scripts)
        finally:
            done.set()
        return [sum(server.cpu_times()[:2]) - before, max(*sizes, server.memory_info().rss) / 1e6]


@contextmanager
def serving(command: list[str], place: dict[str, Any]) -> Iterator[Server]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **place) as process:
        try:
            yield Server(process, place["cwd"])
        finally:
            process.kill()


def new_script(deltas: int, chunk_per_event: bool = False) -> Script:
    marker = new_marker()
    return Script(f"Answer {marker}", [Reply(["word "] * deltas, chunk_per_event=chunk_per_event)], marker)


def start_up(command: list[str]) -> list[float]:
    with stage(scripts := [new_script(1)]) as place:
        started = time.perf_counter()
        with serving(command, place) as server:
            initialized = time.perf_counter()
            server.run(scripts)
            return [(initialized - started) * 1000, (time.perf_counter() - started) * 1000]


def headless_task(command: list[str]) -> list[float]:
    with stage([script := new_script(1)]) as place:
        started = time.perf_counter()
        answer = subprocess.check_output([*command, script.prompt], stdin=subprocess.DEVNULL, **place)
        assert answer.strip() == b"word", answer
        return [(time.perf_counter() - started) * 1000]


def medians(work: Callable[[list[str]], list[float]], command: list[str]) -> list[float]:
    return [statistics.median(column) for column in zip(*(work(command) for _ in range(STARTS)), strict=True)]


def cost(command: list[str], rounds: list[list[Script]]) -> list[float]:
    with (
        stage([script for scripts in rounds for script in scripts]) as place,
        serving(command, place) as server,
    ):
        return server.cost(rounds)


def figures(server: list[str], headless: list[str], scale: int) -> list[float]:
    return [
        *medians(start_up, server),
        *cost(server, [[new_script(20) for _ in range(200 * scale)]]),
        cost(server, [[new_script(50_000 * scale, chunk_per_event=True)]])[0],
        cost(server, [[new_script(20)] for _ in range(100 * scale)])[0],
        *medians(headless_task, headless),
    ]


def measure(scale: int = 1) -> list[dict[str, Any]]:
    """`scale` multiplies the sessions, deltas and turns. Start-up and the headless task have no size."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1000 * scale), hard))
    rows = [
        ("Start to `initialize` result", "ms", 3),
        ("Start to first answer", "ms", 2),
        (f"{200 * scale:,} sessions at once, 20 deltas each: CPU", "s", 3),
        (f"{200 * scale:,} sessions at once, 20 deltas each: peak memory", "MB", 5),
        (f"One reply of {50_000 * scale:,} deltas, each its own HTTP chunk: CPU", "s", 2),
        (f"{100 * scale:,} turns in one session: CPU", "s", 2),
        ("Headless, one task", "ms", 5),
    ]
    our_figures = figures([DSH_REF], [DSH_REF, "--profile", "headless"], scale)
    peer_figures = figures(releases.command("0.1.1rc1"), releases.command("0.2.1rc2", "headless"), scale)
    return [
        {"work": work, "ours": ours, "peer": peer, "unit": unit, "target": target}
        for (work, unit, target), ours, peer in zip(rows, our_figures, peer_figures, strict=True)
    ]


if __name__ == "__main__":
    for row in measure(*map(int, sys.argv[1:])):
        line = "{work:64} {ours:8.2f} {peer:8.2f} {unit:2} {ratio:5.1f}x (target {target}x)"
        print(line.format(**row, ratio=row["peer"] / row["ours"]))
