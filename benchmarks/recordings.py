"""`check` against only parsing the same frames, and a tapped turn against the same turn untapped.

In every row less is better, and `target` is how many times less than the peer's figure ours should be:
0.25 allows four times as much. Run `python -m benchmarks.recordings [FRAMES]`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.reference import DSH_REF, new_script, serving, stage
from tests.official import releases
from tests.recordings.traffic import capture_lines, recording_lines, session_traffic

DSH_TCK = str(Path(sys.executable).with_name("dsh-tck"))
TIME_TARGET, MEMORY_TARGET, TAP_TARGET = 1 / 4, 1 / 1.1, 1 / 1.1
SHOW_TARGET = 1 / 2
TAP_DELTAS, TAP_ROUNDS = 50_000, 7
FRAMES_AROUND_DELTAS = 12

ONLY_PARSE = """
import json, sys
with open(sys.argv[1], encoding="utf-8") as file:
    for line in file:
        json.loads(line)
"""
# A child's peak memory starts at its parent's, so the parent has to be small.
COST_OF = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
sys.exit(os.waitstatus_to_exitcode(status))
"""

Traffic = Iterator[tuple[str, Any]]


def long_streams(frames: int) -> Traffic:
    return session_traffic(["s"] * (frames // 10_000), 10_000 - FRAMES_AROUND_DELTAS)


def short_turns(frames: int) -> Traffic:
    """A new session every third turn, so that their number grows with the file."""
    return session_traffic((f"s{turn // 3}" for turn in range(frames // (FRAMES_AROUND_DELTAS + 2))), 2)


def cost(*command: str | Path) -> list[float]:
    """CPU seconds and peak megabytes, start-up included."""
    return [
        float(word) for word in subprocess.check_output([sys.executable, "-c", COST_OF, *command]).split()
    ]


def written(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(lines)
    return path


def row(work: str, ours: float, peer: float, unit: str, target: float) -> dict[str, Any]:
    return {"work": work, "ours": ours, "peer": peer, "unit": unit, "target": target}


def check_rows(what: str, traffic: Callable[[int], Traffic], frames: int, file: Path) -> list[dict[str, Any]]:
    rows = []
    for kind, lines_of in (("recording", recording_lines), ("capture", capture_lines)):
        small_memory = cost(DSH_TCK, "check", written(file, lines_of(traffic(frames // 10))))[1]
        seconds, memory = cost(DSH_TCK, "check", written(file, lines_of(traffic(frames))))
        if kind == "capture":
            work = f"`show` on a capture of {frames:,} frames, {what}: CPU, against `check`"
            rows.append(row(work, cost(DSH_TCK, "show", file)[0], seconds, "s", SHOW_TARGET))
        if kind == "recording":
            with file.open("rb") as lines:
                bare = (line.split(b" ", 2)[2] for line in lines if line[:1] in b"<>")
                written(file.with_suffix(".bare"), bare).replace(file)
        parsing = cost(sys.executable, "-c", ONLY_PARSE, file)[0]
        work = f"`check` on a {kind} of {frames:,} frames, {what}"
        rows += [
            row(f"{work}: CPU, against `json.loads` alone", seconds, parsing, "s", TIME_TARGET),
            row(f"{work}: memory, against a tenth of them", memory, small_memory, "MB", MEMORY_TARGET),
        ]
    return rows


def turn_seconds(command: list[str]) -> float:
    """From the start of the process to the end of the turn."""
    with stage([script := new_script(TAP_DELTAS, chunk_per_event=True)]) as place:
        started = time.perf_counter()
        with serving(command, place) as server:
            server.run([script])
            return time.perf_counter() - started


def record_row(name: str, server: list[str], file: Path) -> dict[str, Any]:
    rounds = []
    for _ in range(TAP_ROUNDS):
        file.unlink(missing_ok=True)
        rounds.append(
            (turn_seconds([DSH_TCK, "record", "-o", str(file), "--", *server]), turn_seconds(server))
        )
    tapped, direct = map(statistics.median, zip(*rounds, strict=True))
    work = f"`record` of a {TAP_DELTAS:,}-delta turn of {name}, start included, against no tap"
    return row(work, tapped, direct, "s", TAP_TARGET)


def measure(frames: int = 1_000_000) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "traffic")
        return [
            *check_rows("long streams", long_streams, frames, file),
            *check_rows("short turns in many sessions", short_turns, frames, file),
            record_row("official 0.1.1rc1", releases.command("0.1.1rc1"), file),
            record_row("`dsh-ref`", [DSH_REF], file),
        ]


if __name__ == "__main__":
    for each in measure(*map(int, sys.argv[1:])):
        line = "{work}: {ours:.2f} against {peer:.2f} {unit}, {ratio:.2f}x as much (at most {limit:.1f}x)"
        print(line.format(**each, ratio=each["ours"] / each["peer"], limit=1 / each["target"]))
