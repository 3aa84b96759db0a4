"""The official Python clients drive dsh-ref through their public API."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_fake_llm import Reply
from tests.official import releases
from tests.reference.driver import bash, delegate, environment, scripted_model

pytestmark = pytest.mark.official

DSH_REF = str(Path(sys.executable).with_name("dsh-ref"))
DRIVER = Path(__file__).with_name("drive_client.py")
FIRST_TURNS = [["It printed 42.", "completed", []], ["The child is done.", "completed", ["ok"]]]


@pytest.fixture
def model():
    with scripted_model() as model:
        model.script("use the shell", bash("echo $((6 * 7))"), Reply("It printed 42."))
        model.script("use a subagent", delegate("the child's task"), Reply("The child is done."))
        model.script("the child's task", Reply("the child's answer"))
        model.script("say where you are", bash("pwd"), Reply("In the inner folder."))
        yield model


def drive(release, folder, model, **options):
    env = environment(folder, model.url) | {"DSH_REF_REVISION": releases.REVISION_OF[release]}
    command = [releases.python(release), DRIVER, json.dumps(options)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=env, timeout=60))


def tool_results(model):
    return [text for role, text in model.last_history() if role == "tool"]


@pytest.mark.parametrize(
    ("release", "options"),
    [
        releases.param("0.1.1rc1", {"runtime_bin": DSH_REF}),
        releases.param("0.1.5rc1", {"dsh_bin": DSH_REF, "reasoning_effort": "low"}),
    ],
)
def test_a_client_runs_a_tool_and_a_subagent(tmp_path, model, release, options):
    assert drive(release, tmp_path, model, **options) == {"turns": FIRST_TURNS}
    assert tool_results(model) == ["42\n", "the child's answer"]


@pytest.mark.sample
def test_the_latest_client_also_changes_directory_and_resumes(tmp_path, model):
    (inner := tmp_path / "inner").mkdir()
    assert drive("0.2.1rc2", tmp_path, model, dsh_bin=DSH_REF) == {
        "turns": [*FIRST_TURNS, ["In the inner folder.", "completed", []]],
        "directories": [str(tmp_path), str(inner), str(inner)],
    }
    assert tool_results(model) == ["42\n", "the child's answer", f"{inner}\n"]
