"""Gating the protocol: `diff`, and an edited spec under `check` and `run`."""

import codecs
import json
import sys

import pytest

from tests.recordings.traffic import capture_lines, session_traffic
from tests.spec.conftest import Export

RUN_REFERENCE = ["-k", "prompt.receipt", "--", sys.executable, "-m", "dsh_reference"]
REMOVED = "result/session/prompt:messageId:removed"
CAPTURE = b"".join(capture_lines(session_traffic("a")))


@pytest.fixture
def exported(tmp_path):
    (tmp_path / "out.jsonl").write_bytes(CAPTURE)
    return Export(tmp_path / "spec")


def test_diff_groups_changes_by_who_breaks(tck):
    code, output = tck("diff", "0.1.2", "0.1.5")
    assert code == 1
    order = ["Breaks clients (", "event/assistant/chunk:removed", "Breaks nobody", "event/assistant/attempt"]
    assert sorted(order, key=output.index) == order


def test_only_a_listed_break_passes_and_an_unused_entry_is_reported(tck, exported, tmp_path):
    exported.edit("result/session/prompt", "properties/queued", {"type": "boolean"})
    assert tck("diff", "0.1.0", "spec")[0] == 0
    exported.edit("result/session/prompt", "properties/messageId", ...)
    exported.edit("result/session/prompt", "required", [])
    allow = tmp_path / "breaks.txt"

    allow.write_text(f'version = 1\n[breaks]\n"{REMOVED[:-1]}" = "A typo"\n')
    code, output = tck("diff", "--allow", allow, "0.1.0", "spec")
    assert code == 1 and "match no breaking change (1)" in output and f"Did you mean {REMOVED}?" in output

    allow.write_bytes(codecs.BOM_UTF8 + f'version = 1\r\n[breaks]\r\n"{REMOVED}" = "Unused"\r\n'.encode())
    code, output = tck("diff", "--allow", allow, "0.1.0", "spec")
    assert code == 0 and "Intended: Unused" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[breaks]", "version is missing; this kit reads version 1"),
        ("version = 2", "version 2 is not supported"),
        ("version = 1\n[brakes]", 'unknown key "brakes"; did you mean breaks?'),
        ('version = 1\n[breaks]\n"a:removed" = " "', "a:removed: needs a reason"),
        ("version = 1\n[breaks]\na:removed = 'why'", "not valid TOML"),
    ],
)
def test_a_bad_file_of_intended_breaks_is_refused(tck, tmp_path, text, message):
    (tmp_path / "breaks.toml").write_text(text)
    code, output = tck("diff", "--allow", "breaks.toml", "0.1.0", "0.1.0")
    assert code == 2 and "breaks.toml" in output and message in output


@pytest.mark.parametrize(("command", "args"), [("check", ["out.jsonl"]), ("run", RUN_REFERENCE)])
def test_editing_an_exported_schema_changes_the_verdict(failed, exported, command, args):
    assert failed(command, "--spec", "spec", *args) == (0, [])
    exported.edit("event/turn/end", "properties/data/required", ["turn", "reason", "cost"])
    assert failed(command, "--spec", "spec", *args) == (1, ["event.shape"])


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        (
            {"params": {"sessionId": "b", "event": {"type": "x/y", "seq": 0, "time": 2**41, "data": {}}}},
            "event x/y",
        ),
        ({"id": 5, "method": None, "result": {"messageId": "m", "eta": 1}}, "result/session/prompt: eta"),
        ({"id": "q", "method": "approval/request"}, "server request approval/request"),
    ],
)
def test_closed_fails_on_what_the_spec_does_not_declare(tck, extra, name):
    frame = {
        key: value for key, value in ({"jsonrpc": "2.0", "method": "session.event"} | extra).items() if value
    }
    data = CAPTURE + json.dumps(frame).encode()
    (open_code, output), (closed_code, _) = (
        tck("check", *flag, "-", stdin=data) for flag in ([], ["--closed"])
    )
    assert (open_code, closed_code) == (0, 1)
    assert name in output


def test_closed_fails_a_run_on_a_member_that_the_spec_has_lost(tck, exported):
    assert tck("run", "--closed", "--spec", "spec", *RUN_REFERENCE)[0] == 0
    exported.edit("event/turn/end", "properties/data/properties/turn", ...)
    code, output = tck("run", "--closed", "--spec", "spec", *RUN_REFERENCE)
    assert code == 1 and "event/turn/end: data.turn" in output
