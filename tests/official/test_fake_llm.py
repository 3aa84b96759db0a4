"""`dsh-tck llm` around an official runtime: its uploads, titles and children, and what the script lacks."""

import json
import subprocess

import pytest

from dsh_tck.scenarios.verifiers import IMAGES
from tests.kit import KIT
from tests.official import releases

pytestmark = pytest.mark.official

SCRIPT = """
version: 1
scripts:
  - {prompt: Ping, replies: [pong]}
  - {prompt: Dig, replies: [dug]}
  - prompt: Delegate
    replies: [{calls: [{name: subagent, arguments: {description: Dig, prompt: Dig}}]}, sent]
"""


@pytest.fixture
def llm(tmp_path):
    (tmp_path / "script.yaml").write_text(SCRIPT)
    return [*KIT, "llm", str(tmp_path / "script.yaml"), "--"]


def test_the_title_request_is_no_problem(llm, tmp_path):
    command = [*llm, *releases.command("0.2.1rc2", "headless"), "Ping"]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "pong\n")
    assert "unmatched" not in done.stderr


@pytest.mark.parametrize("release", ["0.1.5rc1", "0.2.1rc2"])
def test_only_the_prompt_that_the_script_lacks_is_a_problem(llm, tmp_path, release):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*llm, *releases.command(release)], cwd=tmp_path, text=True, **pipes) as server:
        frames = map(json.loads, server.stdout)

        def send(method, **params):
            frame = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(frame), file=server.stdin, flush=True)

        def outcome(session, text, *blocks):
            send("session/prompt", sessionId=session, contentBlocks=[{"type": "text", "text": text}, *blocks])
            events = (
                params for frame in frames if (params := frame.get("params", {})).get("sessionId") == session
            )
            end = next(each["event"] for each in events if each.get("event", {}).get("type") == "turn/end")
            return end["data"]["reason"]["kind"]

        send("initialize", cwd=str(tmp_path), provider="deepseek-official", model="deepseek-flash")
        assert "result" in next(frame for frame in frames if "id" in frame)
        assert outcome("parent", "Delegate") == "completed"
        assert outcome("s", "Ping", IMAGES[0]) == "completed"
        assert outcome("s", "Other") == "error"
        errors = server.communicate(timeout=120)[1]
    (problem,) = (line for line in errors.splitlines() if line.startswith("dsh-tck llm"))
    assert "no script has this prompt: 'Other'" in problem
