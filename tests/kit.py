"""Runs `dsh-tck` as a user does, and keeps what a test wants to know."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

KIT = [sys.executable, "-m", "dsh_tck"]
REFERENCE = [sys.executable, "-m", "dsh_reference"]
WITNESS = "TEST_WITNESS"


class Verdict(NamedTuple):
    code: int
    output: str
    report: dict | None
    peak_megabytes: float

    def with_status(self, status, part="requirements"):
        return {item["id"] for item in self.report[part] if item["status"] == status}

    def scenario(self, name):
        return next(scenario for scenario in self.report["scenarios"] if scenario["id"] == name)


def survivors(witness):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(WITNESS) == witness:
                found.append(process)
    return psutil.wait_procs(found, timeout=10)[1]  # a kill takes a moment to land


def run_kit(*options, command, cwd=None, env=None, meanwhile=None):
    """Whatever the verdict, the kit must leave no traceback, no process and no temporary folder."""
    witness = uuid.uuid4().hex
    with tempfile.TemporaryDirectory() as folder:
        report, log, scratch = (Path(folder, name) for name in ("report.json", "log", "tmp"))
        scratch.mkdir()
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*KIT, "run", "--json", report, *options, "--", *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd or folder,
                env={**os.environ, **(env or {}), "TMPDIR": str(scratch), WITNESS: witness},
            )
        if meanwhile:
            meanwhile(process)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        text = log.read_text()
        assert "a fault of the kit" not in text and "\nTraceback" not in f"\n{text}", text
        assert not survivors(witness)
        assert not list(scratch.glob("dsh-tck-*"))
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Verdict(
            process.returncode, text, report.exists() and json.loads(report.read_text()), megabytes
        )
