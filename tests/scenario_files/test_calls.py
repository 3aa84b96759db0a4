"""The steps `call`, `when_asked` and `restart`, and `tests`."""

import json
import sys

import pytest

from tests.scenario_files.support import EXAMPLES, REFERENCE, kit

APPROVING = [sys.executable, EXAMPLES / "add-approval/server.py", "--revision", "0.2.1"]
ASK = "{call: session/approval/set, params: {sessionId: main, mode: ask}}"
RESUME = "{call: session/resume, params: {sessionId: main}}"
TURN, HELD = "{prompt: A, replies: [a], answer: a}", "{prompt: B, replies: [{text: b, hold: g}]}"
COMMAND = "{prompt: C, replies: [calls: [{shell: echo ran | tr a u, prints: run}], c]}"
GET = "call: session/working-directory/get, params: {sessionId: main}"
NO = "{code: 1, message: Never.}"
FILES = {
    "any-result": (f"[{{{GET}}}]", []),
    "wrong-result": (f"[{{{GET}, result: {{cwd: /nowhere}}}}]", ["scenario.response"]),
    "no-error": (f"[{{{GET}, error: {{}}}}]", ["scenario.response"]),
    "unknown": ("[{call: no/such}]", ["scenario.response"]),
    "error": ("[{call: session/wait, params: {sessionId: 7}, error: {code: -32602}}]", []),
    "wrong-code": ("[{call: no/such, error: {code: 1}}]", ["scenario.response"]),
    "waits": (f"[{HELD}, reached: g, {{call: session/wait, params: {{sessionId: main}}, until: sent}}]", []),
    "approved": (f"[{ASK}, {{when_asked: approval/request, result: {{approved: true}}}}, {COMMAND}]", []),
    "unanswered": (f"[{ASK}, {COMMAND}]", ["scenario.answer"]),
    "not-asked": (f"[{{when_asked: approval/request}}, {TURN}]", ["scenario.asked"]),
    "asked-otherwise": (
        f"[{ASK}, {{when_asked: approval/request, params: {{tool: x}}, error: {NO}}}, {COMMAND}]",
        ["scenario.answer", "scenario.asked"],
    ),
    "clean": (
        f"[{TURN}, restart: clean, {RESUME}, {TURN}]\nexpect: [with_gaps: [turn/start: {{turn: 2}}]]",
        [],
    ),
    "kill": (f"[{TURN}, {HELD}, reached: g, restart: kill, restart: clean, {RESUME}, {COMMAND}]", []),
    "tests": (f"[{{{GET}, error: {{}}}}]\ntests: [turn.completed]", ["turn.completed"]),
}
MISTAKES = {
    "[{call: shutdown}]": "use the step `exit: shutdown`",
    "[{call: x, result: {}, error: {}}]": "either a result or an error",
    "[{call: session/resume, params: {sessionId: 7}}]": "params/session/resume wants a string",
    f"[{HELD}, {{call: session/wait, params: {{sessionId: main}}}}]": "add `until: sent`",
    f"[{HELD}, restart: kill]": "may not have started",
    f"[{HELD[:-1]}, answer: b}}, reached: g, restart: kill]": "`restart` may cut this turn short",
    f"[{HELD}, reached: g, {{call: x, until: sent}}, exit: eof]": "`exit` may cut off the response",
    "[restart: soft]": "clean",
    f"[{TURN}]\ntests: [my.rule]": "there is no requirement my.rule",
    "[{prompt: A, replies: [a]}]\ntests: [turn.completed]": "the file expects nothing",
}
UNCONFINED = "--env=DSH_PERMISSION_MODE=danger-full-access"


def write(folder, name, steps):
    (folder / f"{name}.yaml").write_text(f"version: 1\nsteps: {steps}\n")


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, (steps, _) in FILES.items():
        write(folder, name, steps)
    done = kit("run", "--json", "report.json", "--scenario", ".", UNCONFINED, "--", *APPROVING, cwd=folder)
    assert done.returncode == 1, done.stderr
    return {each["id"]: each for each in json.loads((folder / "report.json").read_text())["scenarios"]}


@pytest.mark.parametrize("name", FILES)
def test_a_file_breaks_just_what_it_should(played, name):
    result, broken = played[f"file.{name}"], FILES[name][1]
    assert sorted(finding["requirement"] for finding in result["findings"]) == broken
    assert result["status"] == ("fail" if broken else "pass")


@pytest.mark.parametrize("steps", MISTAKES)
def test_a_mistake_is_named_with_its_line(tmp_path, steps):
    write(tmp_path, "mine", steps)
    done = kit("run", "--scenario", "mine.yaml", "--", *REFERENCE, "--revision", "0.2.1", cwd=tmp_path)
    assert (done.returncode, "mine.yaml:" in done.stderr, MISTAKES[steps] in done.stderr) == (2, True, True)


def test_a_resumed_session_is_held_to_its_history(tmp_path):
    write(tmp_path, "mine", f"[{TURN}, restart: clean, {RESUME}, {{prompt: B, replies: [b]}}]")
    forgets = (
        "from dsh_reference import agent, cli; resume = agent.Runtime.resume;"
        "agent.Runtime.resume = lambda *a: resume(*a).history.clear(); cli.main()"
    )
    server = [sys.executable, "-c", forgets, "--revision", "0.2.1"]
    assert "MUST session.history" in kit("run", "--scenario", ".", "--", *server, cwd=tmp_path).stdout


def test_the_steps_work_in_snapshots(tmp_path):
    for name in ("approved", "kill"):
        write(tmp_path, name, FILES[name][0])
    snapshot = ["snapshot", ".", "-k", "file.", UNCONFINED]
    assert kit(*snapshot, "--update", "--", *APPROVING, cwd=tmp_path).returncode == 0
    assert "  tool/call #1 bash\n  approval/request\n" in (tmp_path / "file.approved.trace").read_text()
    trace = (tmp_path / "file.kill.trace").read_text()
    assert (
        'user/message "A"' in trace and "turn/end 3 completed" in trace and "session/resume result" in trace
    )
    write(tmp_path, "tests", FILES["tests"][0])
    done = kit(*snapshot, "--", *APPROVING, cwd=tmp_path)
    assert "FAILED on revision 0.2.1: 2 unchanged, 1 failed" in done.stdout


def test_files_run_beside_the_suite_in_one_verdict(tmp_path):
    write(tmp_path, "mine", FILES["unknown"][0])
    options = ["--scenario", "mine.yaml", "--with-suite", "-k", "queue.in-order", "-k", "file.mine"]
    done = kit("run", *options, "--", *REFERENCE, cwd=tmp_path)
    assert (done.returncode, "pass     queue.in-order" in done.stdout) == (1, True)
    assert "MUST scenario.response" in done.stdout
