"""`check` on stored session logs."""

import json
import shutil
from pathlib import Path

import pytest

from dsh_fake_llm import Gate, Reply
from tests.kit import REFERENCE
from tests.official.recorded import Session, calling, recorded
from tests.sessions.logs import events, packed, write_log
from tests.sessions.support import kit


def check(path, cwd, *options):
    done = kit("check", "--json", "report.json", *options, path, cwd=cwd)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads((cwd / "report.json").read_text())
    return report, {each["id"]: each["status"] for each in report["requirements"]}


def test_a_log_of_the_reference_is_judged_with_its_child_and_only_on_events(stored, tmp_path):
    report, status = check(stored[1], tmp_path, "--complete", "--closed", "--strict")
    assert (report["holds"], len(report["scenarios"])) == (True, 2)
    assert {status[name] for name in ("turn.closed", "tool.one-result", "prompt.claim")} == {"pass"}
    assert {status[name] for name in ("status.alternates", "framing.stdout-json", "rpc.envelope")} == {
        "untested"
    }


def test_a_log_of_version_1_is_read(tmp_path):
    [log] = Path(__file__).parents[1].glob("reference/logs-version-1/*.jsonl")
    assert check(log, tmp_path)[0]["holds"]


@pytest.mark.parametrize("name", ["session.jsonl", "session.jsonl.zstd"])
def test_an_official_log_is_read_with_its_descendants_and_no_others(tmp_path, name):
    log = write_log(tmp_path, "top", packed(events()), name)
    for session, parent in (
        ("child", "top"),
        ("grandchild", "child"),
        ("stranger", "other"),
        ("loop", "loop"),
    ):
        write_log(tmp_path, session, events(), name, parentSession=parent)
    (log.parent / "session.v9.jsonl.zstd").write_bytes(b"\x28\xb5\x2f\xfd damaged")
    report, status = check(log, tmp_path)
    assert [Path(each["id"]).parent.name for each in report["scenarios"]] == ["top", "child", "grandchild"]
    assert (report["holds"], status["message.deltas-add-up"], status["event.seq-step"]) == (
        True,
        "pass",
        "pass",
    )


@pytest.mark.parametrize(
    ("lost", "requirement"),
    [("step/end", "step.closed"), ("turn/end", "turn.closed"), ("turn/start", "step.scope")],
)
def test_a_fault_in_a_childs_log_is_found(tmp_path, lost, requirement):
    kept = [event for event in events(2) if (event["type"], event["data"].get("turn")) != (lost, 1)]
    write_log(tmp_path, "child", [event | {"seq": n} for n, event in enumerate(kept)], parentSession="top")
    report, _ = check(write_log(tmp_path, "top", events()), tmp_path)
    assert report["fix_first"] == [requirement]


def test_what_a_later_process_did_to_a_log_is_no_fault(tmp_path):
    with recorded(REFERENCE, tmp_path, "m") as runtime:
        session, gate = Session(runtime, "main"), Gate()
        session.prompt(calling("subagent", description="d", prompt=runtime.script(Reply("Late.", hold=gate))))
        runtime.reach(gate)
        session.prompt(Reply("Never."))
    (tmp_path / "traffic.rec").unlink()
    [log] = tmp_path.glob("sessions/main.*")
    log.write_text("".join(line for line in renumbered(log) if line))
    with recorded(REFERENCE, tmp_path, "m") as runtime:
        Session(runtime, "main").run(Reply("Again."))
    assert check(log, tmp_path, "--strict")[0]["fix_first"] == []
    shown = kit("show", log, cwd=tmp_path).stdout
    assert "ended      interrupted" in shown and "dropped" in shown


def renumbered(log):
    """As if the process had been killed before it announced its call."""
    header, *lines = log.read_text().splitlines(keepends=True)
    kept = (event for event in map(json.loads, lines) if event["type"] != "tool/call")
    return [header, *(json.dumps(event | {"seq": n}) + "\n" for n, event in enumerate(kept))]


def test_a_log_reads_the_same_as_windows_saves_it_and_with_a_torn_end(stored, tmp_path):
    log = Path(shutil.copy(stored[1], tmp_path))
    clean = check(log, tmp_path)[1]
    log.write_bytes(b"\xef\xbb\xbf\r\n" + log.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"type":"tu')
    report, status = check(log, tmp_path)
    assert (status, "ends in the middle of a line" in report["notes"][0]) == (clean, True)


@pytest.mark.parametrize("command", [["check"], ["show"], ["import", "-o", "out.yaml"]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{"type":"session","version":7,"id":"a"}\n', "a session log in an unknown format"),
        (b'{"role":"user","content":"Hello"}\n', "is in an unknown format"),
        (b"Dear diary,\n", "is in an unknown format"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "is damaged"),
        (b'{"type":"session","version":0,"id":"a"}\n{"type":\n{}\n', ":2: the session log is damaged"),
    ],
    ids=["version", "other-jsonl", "prose", "zstd", "line"],
)
def test_what_cannot_be_read_exits_2_and_says_why(tmp_path, command, content, complaint):
    (tmp_path / "file").write_bytes(content)
    done = kit(*command, "file", cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
