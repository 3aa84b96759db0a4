"""An output replaces only an empty file or an earlier one of its kind, in one step."""

import errno
import importlib
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import dsh_spec
from dsh_tck.cli.reporting import FORMATS
from dsh_tck.config.baseline_file import load_baseline
from dsh_tck.config.outputs import JSON_REPORT, TRANSCRIPT, open_output
from dsh_tck.core.errors import UsageError
from dsh_tck.snapshot.folder import Folder
from dsh_tck.snapshot.trace import Trace
from dsh_tck.verdict.baseline import with_baseline
from tests.gate.support import FROZEN, MUST, ROOT, failing, kit, report_from, valid_report
from tests.recordings.lines import FROZEN as RECORDING

KINDS = [*(kind for _, kind in FORMATS.values()), TRANSCRIPT]


def is_replaced(path, kind):
    before = path.read_bytes()
    try:
        with open_output(path, kind) as file:
            file.write(b"new")
    except UsageError:
        assert path.read_bytes() == before
        return False
    return path.read_bytes() == b"new"


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("module", "kind"), FORMATS.values())
def test_a_report_replaces_one_of_its_kind_only(tmp_path, module, kind):
    red, path = report_from(failing("a", MUST)), tmp_path / "report"
    gated = with_baseline(red, load_baseline(FROZEN / "baseline.toml"))
    for report in (report_from(), red, gated, replace(report_from(), stopped=True, objections=["Stopped."])):
        text = importlib.import_module(f"dsh_tck.reports.{module}").render(report)
        for other in KINDS:
            path.write_text(text, encoding="utf-8-sig", newline="\r\n")
            assert is_replaced(path, other) == (other == kind)


def test_a_report_of_version_1_is_replaced(tmp_path):
    assert is_replaced(Path(shutil.copy(FROZEN / "report.json", tmp_path)), JSON_REPORT)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_else_is_replaced_but_an_empty_file(tmp_path, kind):
    texts = ['{"format": "ours"}', '<?xml version="1.0"?><testsuites name="pytest">', "## ✅ Done", "\n", ""]
    for text in (*texts, "<!DOCTYPE html><title>Ours</title>", (ROOT / "README.md").read_text()):
        (tmp_path / "file").write_text(text)
        assert is_replaced(tmp_path / "file", kind) == (not text)


def test_a_file_that_appears_while_the_output_is_written_stays(tmp_path):
    with pytest.raises(UsageError), open_output(tmp_path / "file", TRANSCRIPT):
        (tmp_path / "file").write_text("ours")
    assert files_in(tmp_path) == {tmp_path / "file": b"ours"}


@pytest.mark.parametrize(
    "arguments",
    [
        "check --json a.rec b.rec",
        "run --html server.py -- python server.py",
        "run --transcript link -- python server.py",
        "check --json new --junit ./new a.rec",
    ],
)
def test_a_slip_is_refused_before_anything_runs(tmp_path, arguments):
    for name in ("a.rec", "b.rec"):
        shutil.copy(RECORDING, tmp_path / name)
    (tmp_path / "server.py").write_text("open('started', 'w')")
    (tmp_path / "link").symlink_to("server.py")
    before, done = files_in(tmp_path), kit(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, files_in(tmp_path)) == (2, "", before)


def test_devices_pipes_and_a_log_behind_stdout_are_just_written(tmp_path):
    log, pipe = tmp_path / "log", tmp_path / "pipe"
    log.write_text("earlier\n")
    os.mkfifo(pipe)
    options = ["--markdown", "/dev/stdout", "--junit", os.devnull, "--html", os.devnull, "--transcript", pipe]
    with log.open("a") as stdout:
        command = [sys.executable, "-m", "dsh_tck", "run", "-k", "preflight", *options, "--", "dsh-ref"]
        process = subprocess.Popen(command, stdout=stdout, cwd=tmp_path)
    assert pipe.read_text().count("dsh-tck transcript 1") == 1
    assert process.wait() == 0
    assert log.read_text().startswith("earlier\nRevision")
    assert "## ✅ CONFORMANT" in log.read_text() and "\nCONFORMANT" in log.read_text()


@pytest.mark.parametrize(
    "arguments", ["check --json r.json a.rec", "export 0.2.1 old", "export 0.2.1 new/spec"]
)
def test_without_room_the_old_state_stays_and_a_retry_works(tmp_path, arguments):
    shutil.copy(RECORDING, tmp_path / "a.rec")
    shutil.copy(FROZEN / "report.json", tmp_path / "r.json")
    dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path / "old")
    before, command = files_in(tmp_path), [sys.executable, "-B", "-m", "dsh_tck", *arguments.split()]
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=limit)
    assert (done.returncode, "File too large" in done.stderr, files_in(tmp_path)) == (2, True, before)
    assert ".dsh-tck-" not in done.stderr
    assert kit(*arguments.split(), cwd=tmp_path).returncode == 0
    assert valid_report((tmp_path / "r.json").read_text())


def test_snapshots_are_updated_all_or_not_at_all(tmp_path, monkeypatch):
    old, new = Trace("0.1.0", ("requests",)), Trace("0.1.5", ("requests",))
    Folder(tmp_path).update({"a": old, "b": old, "c": old}, [])
    before, room = files_in(tmp_path), [1]

    def sync(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, "no room")
        room.pop()

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match=r"b\.trace"):
        Folder(tmp_path, ignore=["x"]).update({"a": new, "b": new}, ["c"])
    assert files_in(tmp_path) == before


def test_a_pipe_is_not_replaced_by_a_baseline(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    done = kit("check", "--baseline", "pipe", "--update-baseline", RECORDING, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "pipe").is_fifo()) == (2, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_behind_stdout_exits_2():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "dsh_tck", "list"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
