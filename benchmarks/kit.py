"""The kit's own speed, through its command line. Rows are as in `benchmarks.reference`."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.recordings import DSH_TCK, row
from benchmarks.reference import DSH_REF, medians, start_up
from dsh_tck.config.target import DEFAULT_TIMEOUT
from tests.official import releases
from tests.verdicts.mutants import events, prompts  # noqa: F401
from tests.verdicts.servers import SERVERS

ROUNDS = 5
# Runs the command line, and then says how much CPU the kit and all that it started have used.
WITH_CPU = """
import atexit, os, sys
atexit.register(lambda: print(sum(os.times()[:2]), sum(os.times()[2:4]), file=sys.stderr))
from dsh_tck.cli import main
main()
"""


class Run(NamedTuple):
    seconds: float
    own_cpu: float
    server_cpu: float
    report: dict[str, Any]
    html_megabytes: float

    @property
    def verdicts(self) -> list[tuple[str, str]]:
        return [
            (item["id"], item["status"]) for item in self.report["requirements"] + self.report["scenarios"]
        ]


def run(command: list[str], *options: str, html: bool = False) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        report, page = Path(folder, "report.json"), Path(folder, "report.html")
        files = ["--json", str(report), *["--html", str(page)] * html]
        started = time.perf_counter()
        words = [sys.executable, "-c", WITH_CPU, "run", *files, *options, "--", *command]
        finished = subprocess.run(words, capture_output=True, text=True, cwd=folder)
        seconds = time.perf_counter() - started
        own_cpu, server_cpu = map(float, finished.stderr.split())
        size = page.stat().st_size / 1e6 if html else 0
        return Run(seconds, own_cpu, server_cpu, json.loads(report.read_text()), size)


def one_scenario_ms(command: list[str]) -> list[float]:
    started = time.perf_counter()
    subprocess.run([DSH_TCK, "run", "-k", "prompt.one-turn", "--", *command], check=True, capture_output=True)
    return [(time.perf_counter() - started) * 1000]


def measure() -> list[dict[str, Any]]:
    runs = [run([DSH_REF]) for _ in range(ROUNDS)]
    seconds, count = statistics.median(each.seconds for each in runs), len(runs[0].report["scenarios"])
    rows = [
        row(
            f"Full suite on `dsh-ref` ({count} scenarios), each, against 50 ms",
            seconds / count * 1e3,
            50,
            "ms",
            1,
        )
    ]
    for name, fault in (
        ("sends-no-receipt", "never sends the receipt"),
        ("never-goes-idle", "never goes idle"),
    ):
        work = f"Full suite on a server that {fault}, against 3x the correct one plus a timeout"
        rows.append(row(work, run(SERVERS[name].command).seconds, 3 * seconds + DEFAULT_TIMEOUT, "s", 1))
    allowed = 2 * medians(start_up, [DSH_REF])[1] + 300
    work = "`run -k` of one scenario on `dsh-ref`, against 2x its start to first answer plus 0.3 s"
    rows.append(row(work, medians(one_scenario_ms, [DSH_REF])[0], allowed, "ms", 1))
    size = run(SERVERS["omits-seq"].command, "--isolate", html=True).html_megabytes
    return [*rows, row("HTML report of a run where every turn fails, against 5 MB", size, 5, "MB", 1)]


def measure_on_official() -> list[dict[str, Any]]:
    command = releases.command("0.2.1rc2")
    usual, serial = run(command), run(command, "--isolate", "-j", "1")
    assert usual.verdicts == serial.verdicts, set(usual.verdicts) ^ set(serial.verdicts)
    return [
        row(
            "Full suite on official 0.2.1rc2, against `--isolate -j 1`", usual.seconds, serial.seconds, "s", 5
        ),
        row(
            "The kit's CPU in that run, against the server's", usual.own_cpu, usual.server_cpu, "s", 1 / 0.15
        ),
    ]
