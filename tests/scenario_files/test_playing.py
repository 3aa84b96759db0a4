"""Scenario files against the reference."""

import json
import sys
from pathlib import Path

import pytest

from tests.scenario_files.support import EXAMPLES, REFERENCE, kit

CALL = "{prompt: A, replies: [{calls: [%s]}, done]}"
SKIPPED_GATE = """
- {prompt: A, replies: [{fault: {code: 400}}, {text: a, hold: g}]}
- open: g
- {prompt: B, replies: [{fault: {code: 400}}, {text: b, hold: h}]}
- {prompt: C, replies: [{text: c, hold: later}]}
- reached: h"""
FILES = {
    "wrong-answer": ("[{prompt: A, replies: [a], answer: b}]", ["scenario.answer"]),
    "wrong-outcome": ("[{prompt: A, replies: [a], outcome: error}]", ["scenario.answer"]),
    "wrong-output": (f"[{CALL % '{shell: echo a, prints: zebra}'}]", ["scenario.answer"]),
    "right-output": (f"[{CALL % '{shell: echo abc | tr a z, prints: zbc}'}]", []),
    "wrong-order": ("[{prompt: A, replies: [a]}]\nexpect: [{never: [turn/end, idle]}]", ["scenario.order"]),
    "unoffered": (f"[{CALL % '{name: bsah}'}]", ["scenario.tool-offered"]),
    "unoffered-meant": (f"[{CALL % '{name: bsah}'}]\nallow: [unoffered-tools]", []),
    "no-subagent": (
        f"[{CALL % '{delegate: B, replies: [b]}'}]",
        ["scenario.reply-used", "scenario.tool-offered"],
    ),
    "unused": ("[{prompt: A, replies: [a, b]}]", ["scenario.reply-used"]),
    "unused-meant": ("[{prompt: A, replies: [a, b]}]\nallow: [unused-replies]", []),
    "gate-passed-by": (SKIPPED_GATE, ["scenario.reply-used"]),
    "gate-passed-by-meant": (f"{SKIPPED_GATE}\nallow: [unused-replies]", []),
    "same-text-twice": (
        "[{prompt: A, replies: [a], answer: a, until: sent}, {prompt: A, replies: [b], answer: b}]",
        [],
    ),
    "text-is-not-altered": (
        "[{prompt: 'A {marker}', replies: [a]}]\n"
        "expect: [{with_gaps: [{user/message: {content: [{text: 'A {marker}'}]}}]}]",
        [],
    ),
    "blocks-after-a-failure": (
        "[{prompt: A, replies: [fault: {code: 402}]}, {prompt: [B, C], replies: [b], answer: b}]",
        [],
    ),
    "exit-in-mid-turn": ("[{prompt: A, replies: [{text: a, hold: g}]}, reached: g, exit: shutdown]", []),
}
WRAPS_PROMPTS = """
from dsh_reference import chat, cli
entry = chat.user_entry
chat.user_entry = lambda blocks: entry([{"type": "text", "text": "Beta. Task: " + blocks[0]["text"]}])
cli.main()
"""


def run(folder, *arguments):
    done = kit("run", "--json", "report.json", *arguments, cwd=folder)
    assert done.returncode in (0, 1), done.stderr
    return done, {s["id"]: s for s in json.loads((folder / "report.json").read_text())["scenarios"]}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, (steps, _) in FILES.items():
        (folder / f"{name}.yaml").write_text(f"version: 1\nsteps: {steps}\n")
    (folder / "needs.yaml").write_text(f"version: 1\nneeds: [subagent]\nsteps: {FILES['no-subagent'][0]}\n")
    unconfined = ["--env", "DSH_PERMISSION_MODE=danger-full-access"]
    return run(folder, "--scenario", ".", *unconfined, "--", *REFERENCE, "--profile", "sdk-minimal")


@pytest.mark.parametrize("name", FILES)
def test_a_file_breaks_just_what_it_should(played, name):
    result, broken = played[1][f"file.{name}"], FILES[name][1]
    assert sorted(finding["requirement"] for finding in result["findings"]) == broken
    assert result["status"] == ("fail" if broken else "pass")


def test_a_file_is_skipped_for_a_tool_that_it_needs(played):
    assert played[1]["file.needs"]["status"] == "skip"


def test_a_finding_names_its_line(played):
    assert played[0].returncode == 1
    assert played[1]["file.wrong-answer"]["findings"][0]["expected"] == 'the answer "b" (wrong-answer.yaml:2)'


@pytest.mark.parametrize("revision", ["0.1.0", "0.2.1"])
def test_the_examples_and_the_frozen_file_pass(tmp_path, revision):
    folders = ["--scenario", EXAMPLES / "scenarios", "--scenario", Path(__file__).with_name("version-1")]
    done, results = run(tmp_path, *folders, "--strict", "--", *REFERENCE, "--revision", revision)
    assert done.returncode == 0, done.stdout
    assert {result["status"] for result in results.values()} == {"pass"}
    assert "file.frozen" in results


def test_an_ambiguous_match_is_the_files_error(tmp_path):
    steps = "- {prompt: Beta., replies: [b]}\n- {prompt: Alpha., session: b, replies: [a]}"
    (tmp_path / "twins.yaml").write_text(f"version: 1\nsteps:\n{steps}\n")
    done = kit("run", "--scenario", "twins.yaml", "--", sys.executable, "-c", WRAPS_PROMPTS, cwd=tmp_path)
    assert done.returncode == 2
    assert "twins.yaml:4: the fake LLM cannot tell which prompt is meant" in done.stderr
