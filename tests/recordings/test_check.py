import codecs
import gzip
import json

import pytest

from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import MAX_LINE_BYTES
from dsh_tck.recording import long_rules, source
from tests.recordings.lines import (
    FROZEN,
    IDLE,
    RECEIPT,
    TURN_END,
    capture,
    frozen_capture,
    recording,
    statuses,
    until,
    without,
)
from tests.recordings.traffic import recording_lines, session_traffic


def test_a_recording_of_version_1_passes_and_shows_its_revision(judge):
    report = judge([FROZEN.read_bytes()], strict=True, closed=True)
    assert (report.conformant, report.revision, report.notes) == (True, "0.2.1", [])
    shown = statuses(report)
    assert {shown[name] for name in ("tool.one-result", "subagent.finished", "shutdown.exit-code")} == {
        "pass"
    }
    assert shown["framing.crlf"] == "untested"


def test_a_finding_names_its_line_and_shows_its_neighbours(tck, tmp_path):
    lines = [b"\n", *without(capture(), b'"step/end"')]
    (tmp_path / "out.jsonl").write_bytes(b"".join(lines))
    code, output = tck("check", "out.jsonl")
    number = len(until(lines, TURN_END))
    assert code == 1
    assert f"(out.jsonl:{number})" in output
    assert f"line {number - 1}: assistant/message" in output


def test_stdin_is_judged_and_excerpted_like_a_file(tck):
    code, output = tck("check", "-", stdin=b"\x1b[2Jready\n" + b"".join(capture()))
    assert code == 1
    assert "line 1: \\x1b[2Jready" in output and "\x1b" not in output


AS_SAVED = [
    lambda data: codecs.BOM_UTF8 + data,
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: data + b"\n",
    lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    lambda data: data.rstrip(),
    lambda data: data.replace(b"/", b"\\/"),
]


@pytest.mark.parametrize("saved", AS_SAVED)
def test_a_recording_reads_the_same_however_it_was_saved(judge, saved):
    clean, report = judge([FROZEN.read_bytes()]), judge([saved(FROZEN.read_bytes())])
    assert (report.revision, report.notes, statuses(report)) == ("0.2.1", [], statuses(clean))
    crashed = b"".join([*until(recording(), IDLE), b"= 1 -11\n"])
    assert judge([saved(crashed)]).fix_first == ["rpc.stays-alive"]


@pytest.mark.parametrize("saved", AS_SAVED)
def test_a_capture_reads_the_same_however_it_was_saved(judge, saved):
    clean, report = judge(frozen_capture()), judge([saved(b"".join(frozen_capture()))])
    assert (report.revision, report.notes, statuses(report)) == ("0.2.1", [], statuses(clean))
    assert report.conformant


@pytest.mark.parametrize(
    ("line", "requirement"),
    [(b"< 0.1 \n", "framing.stdout-json"), (b'<~ 0.2 {"json\n', "framing.stdout-newline")],
)
def test_in_a_recording_the_bytes_are_the_servers_own(judge, line, requirement):
    assert judge([*recording(), line]).fix_first == [requirement]


@pytest.mark.parametrize("lines", [frozen_capture(), capture("aab")], ids=["reference", "made-up"])
def test_no_cut_of_a_capture_is_blamed_on_the_server(judge, lines):
    for cut in range(1, len(lines) - 2):
        half = len(lines[cut]) // 2
        for part in (lines[cut:], [lines[cut][half:], *lines[cut + 1 :]], [*lines[:cut], lines[cut][:half]]):
            assert judge(part).fix_first == [], cut


def test_no_cut_of_a_recording_is_blamed_on_the_server(judge):
    data = FROZEN.read_bytes()
    for size in range(1000, len(data), 397):
        report = judge([data[:size]])
        assert report.fix_first == [] and "stops before the server's end" in report.notes[0]


def test_a_capture_from_mid_session_is_judged_from_the_next_idle(judge):
    lines = capture("aa")[5:]
    assert "starts in mid-session" in judge(lines).notes[0]
    assert judge([line.replace(b'"step":1', b'"step":2') for line in lines]).fix_first == ["step.numbering"]


def test_a_turn_without_its_receipt_fails_in_a_capture(judge):
    lines = [line.replace(RECEIPT, b'"inserted":[],"moved":[{') for line in capture()]
    assert judge(lines).fix_first == judge(lines[1:]).fix_first == ["prompt.receipt"]


def test_a_missing_idle_fails_only_if_the_capture_was_not_cut(judge):
    cut = until(capture(), TURN_END)
    report = judge(cut)
    assert report.conformant and "ends without the idle" in report.notes[0]
    assert judge(cut, complete=True).fix_first == ["status.idle-at-end"]
    assert judge(without(capture(), IDLE)).fix_first == ["status.idle-at-end"]


@pytest.mark.parametrize(
    "ending", [b"! %d SIGKILL\n", b'> %d {"jsonrpc":"2.0","id":9,"method":"shutdown"}\n']
)
@pytest.mark.parametrize(
    ("last", "missing"), [(TURN_END, "status.idle-at-end"), (b"Prompt 1", "rpc.answered")]
)
def test_what_a_client_waited_for_in_vain_fails(judge, ending, last, missing):
    lines = until(recording(), last)
    assert judge([*lines, ending % 21]).fix_first == [missing]
    assert statuses(judge([*lines, ending % 19]))[missing] == "untested"


def test_a_slow_model_is_not_a_hang(judge):
    assert judge([*until(recording(), b'"user/message"'), b"! 99 SIGTERM\n", b"= 99 0\n"]).conformant


def test_a_crash_fails(judge):
    assert judge([*until(recording(), IDLE), b"= 1 -11\n"]).fix_first == ["rpc.stays-alive"]


@pytest.mark.parametrize("lines_of", [recording, capture])
def test_sessions_and_ids_kept_on_disk_are_judged_like_any(judge, monkeypatch, lines_of):
    monkeypatch.setattr(long_rules, "SESSIONS_IN_MEMORY", 2)
    monkeypatch.setattr(long_rules, "IDS_IN_MEMORY", 1)
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    lines = lines_of("abcde\ud83dgab")

    def changed(old, new):
        return judge([line.replace(old, new) for line in lines]).fix_first

    assert judge(lines).fix_first == judge([FROZEN.read_bytes()]).fix_first == []
    assert changed(b'"turn":2', b'"turn":3') == ["turn.numbering"]
    assert changed(b"%036d" % 9, b"%036d" % 1) == ["prompt.unique-id"]
    frames = list(session_traffic("abcdefga"))
    for _, frame in frames[-16:]:
        if event := frame.get("params", {}).get("event"):
            event["seq"] += 1
    assert judge(recording_lines(frames)).fix_first == ["event.seq-step"]


def test_an_accepted_resume_tells_the_revision_and_a_refused_one_does_not(judge):
    asked = [*until(recording(), b"serverInfo"), b'> 1 {"id":7,"method":"session/resume"}\n']
    assert judge([*asked, b'< 1 {"jsonrpc":"2.0","id":7,"result":{}}\n']).revision == "0.2.1"
    refused = b'< 1 {"jsonrpc":"2.0","id":7,"error":{"code":-32601,"message":"no"}}\n'
    assert judge([*asked, refused]).detection.source == "assumed"


def test_files_of_different_revisions_are_not_judged_as_one(tck, failed, tmp_path):
    (tmp_path / "old.rec").write_bytes(b"".join(recording()))
    code, output = tck("check", "old.rec", FROZEN)
    assert code == 2 and "old.rec looks like 0.1.0" in output
    assert failed("check", "--revision", "0.2.1", "old.rec", FROZEN) == (1, ["event.shape"])
    scenarios = json.loads((tmp_path / "report.json").read_text())["scenarios"]
    assert [scenario["status"] for scenario in scenarios] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "nothing to judge"),
        ([b"\n\n"], "nothing to judge"),
        ([*recording()[:2], b"! 1 stdin closed\n", b"= 1 0\n"], "nothing to judge"),
        ([b'{"jsonrpc":"2.0","id":1,"method":"initialize"}\n'], "nothing to judge"),
        ([b"dsh-tck recording 2\n"], "version 2"),
        ([*recording()[:3], b"junk\n"], "traffic:4: the recording is damaged"),
        ([*recording()[:3], b"= 1 x\n"], "traffic:4: the recording is damaged"),
        ([b"".join(capture()).decode().encode("utf-16")], "not UTF-8"),
        ([gzip.compress(b"".join(capture()), mtime=0)], "compressed"),
        (
            [*capture()[:2], b"x" * (MAX_LINE_BYTES + 99)],
            "traffic:3: the line is longer than the limit of 16",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_judged_is_refused_with_the_cause(judge, lines, message):
    with pytest.raises(UsageError, match=message):
        judge(lines)
