import subprocess

import dsh_spec
from tests.kit import KIT


def kit(*arguments):
    return subprocess.run([*KIT, *arguments], capture_output=True, text=True)


def test_list_shows_what_belongs_to_a_revision():
    old, new = (kit("list", "--revision", revision).stdout for revision in ("0.1.0", "0.2.1"))
    assert "message.streams-live" in old and "message.streams-live" not in new
    assert "resume.after-clean-exit" in new and "resume." not in old


def test_explain_gives_the_reason_and_both_traces():
    shown, requirement = (
        kit("explain", "status.idle-after-turn-end").stdout,
        dsh_spec.catalogue()["status.idle-after-turn-end"],
    )
    assert requirement.why in shown
    assert "<- turn/end\n  <- status idle" in shown and "<- status idle\n  <- turn/end" in shown


def test_explain_knows_scenarios_and_suggests_a_name():
    assert "prompt.fifo" in kit("explain", "queue.long").stdout
    mistyped = kit("explain", "prompt.reciept")
    assert mistyped.returncode == 2 and "did you mean prompt.receipt?" in mistyped.stderr


def test_export_writes_a_folder_that_loads(tmp_path):
    assert kit("export", "0.1.5", tmp_path / "spec").returncode == 0
    assert dsh_spec.load(tmp_path / "spec").events == dsh_spec.load("0.1.5").events
