import json
import subprocess
import sys

import pytest

from dsh_tck.config.setup import Options, set_up
from dsh_tck.recording.check import check
from dsh_tck.running.verdict import report_of

DSH_TCK = [sys.executable, "-m", "dsh_tck"]


@pytest.fixture
def tck(tmp_path):
    """Runs the command in a scratch folder."""

    def run(*args, stdin=b""):
        done = subprocess.run([*DSH_TCK, *args], input=stdin, cwd=tmp_path, capture_output=True, timeout=120)
        assert b"Traceback" not in done.stderr and b"fault of the kit" not in done.stderr, done.stderr
        return done.returncode, " ".join((done.stdout + done.stderr).decode().split())

    return run


@pytest.fixture
def failed(tck, tmp_path):
    """The exit code of a command that gives a verdict, and the requirements that failed."""

    def run(command, *args):
        code, _ = tck(command, "--json", "report.json", *args)
        report = json.loads((tmp_path / "report.json").read_text())
        return code, [each["id"] for each in report["requirements"] if each["status"] == "fail"]

    return run


@pytest.fixture
def judge(tmp_path):
    def judged(lines, complete=False, **options):
        (file := tmp_path / "traffic").write_bytes(b"".join(lines))
        setup = set_up(Options(timeout=20, directory=tmp_path, **options), starts_a_server=False)
        return report_of(setup, check([str(file)], setup, complete=complete))

    return judged
