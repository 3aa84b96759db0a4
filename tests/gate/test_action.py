import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.gate.support import FAULTY, ROOT, valid_report

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def test_no_expression_is_pasted_into_a_script():
    assert not [step for step in STEPS if "${{" in step.get("run", "")]


@pytest.mark.skipif(shutil.which("actionlint") is None, reason="actionlint is not on PATH")
def test_actionlint_accepts_the_action_and_its_steps(tmp_path):
    """It reads an action's metadata only, so the steps also go into a workflow."""
    use = {"uses": "./", "id": "kit", "with": dict.fromkeys(ACTION["inputs"], "x")}
    workflow = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {
            "user": {"runs-on": "ubuntu-latest", "steps": [use]},
            "steps": {
                "runs-on": "ubuntu-latest",
                "outputs": {name: output["value"] for name, output in ACTION["outputs"].items()},
                "steps": STEPS,
            },
        },
    }
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/gate.yml").write_text(yaml.safe_dump(workflow))
    shutil.copy(ROOT / "action.yml", tmp_path)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(("fault", "code"), [("none", 0), ("hides-max-tokens", 1)])
def test_the_run_step_gates_writes_the_summary_and_expands_nothing(tmp_path, fault, code):
    script = next(step["run"] for step in STEPS if step.get("id") == "run")
    env = os.environ | {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "KIT_BIN": str(Path(sys.executable).parent),
        "KIT_COMMAND": f"'{FAULTY[0]}' '{FAULTY[1]}' {fault} '$(touch expanded)'",
        "KIT_OPTIONS": "-k message.length-stop\n--revision 0.1.0",
    }
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=env, timeout=300)
    assert done.returncode == code
    reports = Path((tmp_path / "output").read_text().strip().removeprefix("reports="))
    assert valid_report((reports / "report.json").read_text())["subject"].endswith("'$(touch expanded)'")
    assert (tmp_path / "summary").read_text() == (reports / "summary.md").read_text()
