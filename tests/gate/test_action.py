import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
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


def run_step(name, folder, **variables):
    """As the runner does. Returns the exit code and the step's outputs."""
    script, output = next(step["run"] for step in STEPS if step.get("id") == name), folder / f"{name}.output"
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"} | {
        "RUNNER_OS": "Linux" if sys.platform == "linux" else "macOS",
        "RUNNER_TEMP": str(folder),
        "GITHUB_OUTPUT": str(output),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=env | variables, timeout=300)
    return done.returncode, dict(line.split("=", 1) for line in output.read_text().splitlines())


@pytest.fixture
def kit_home(tmp_path):
    """The Action's environment, with the packages of this one in place of an installation."""
    python = tmp_path / "tool cache/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    code, outputs = run_step("kit", tmp_path, KIT_PYTHON=str(python))
    assert code == 0
    (packages,) = Path(outputs["home"]).glob("lib/*/site-packages")
    (packages / "kit.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    return outputs["home"]


def test_no_step_changes_the_environment_of_later_ones():
    assert STEPS[0]["with"]["update-environment"] is False
    assert not [step for step in STEPS if re.search("GITHUB_(ENV|PATH)", step.get("run", ""))]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs the library path")
@pytest.mark.parametrize("jobs", [{}, {"LD_LIBRARY_PATH": "/the job's/lib"}], ids=["unset", "set"])
def test_the_kits_python_starts_with_its_libraries_and_passes_on_the_jobs(tmp_path, kit_home, jobs):
    facts = "[open('/proc/self/environ').read(), dict(os.environ), sys.prefix]"
    show = f"import json, os, sys; print(json.dumps({facts}))"
    again = f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', {show!r}])"
    shown = subprocess.check_output([f"{kit_home}/bin/python", "-c", again], env=jobs)
    at_start, passed_on, prefix = json.loads(shown)
    libraries = ":".join([str(tmp_path / "tool cache/lib"), *jobs.values()])
    assert f"LD_LIBRARY_PATH={libraries}" in at_start.split("\0")
    assert {name: value for name, value in passed_on.items() if "LIBRAR" in name} == jobs
    assert prefix == kit_home


def test_the_server_gets_the_jobs_python_and_the_kit_does_not(tmp_path, kit_home):
    (tmp_path / "click.py").write_text("raise SystemExit('this one is for the server')")
    jobs = {"LD_LIBRARY_PATH": "/job/lib", "PYTHONPATH": str(tmp_path)}
    command = f"sh -c 'env > {tmp_path}/seen'"
    assert run_step("run", tmp_path, KIT_HOME=kit_home, KIT_COMMAND=command, KIT_OPTIONS="", **jobs)[0] != 0
    seen = (tmp_path / "seen").read_text().splitlines()
    assert {f"{name}={value}" for name, value in jobs.items()} <= set(seen)
    assert f"PATH={os.environ['PATH']}:{kit_home}/commands" in seen
    assert sorted(os.listdir(f"{kit_home}/commands")) == ["dsh-ref", "dsh-tck"]


@pytest.mark.parametrize(("fault", "code"), [("none", 0), ("hides-max-tokens", 1)])
def test_the_run_step_gates_writes_the_summary_and_expands_nothing(tmp_path, kit_home, fault, code):
    status, outputs = run_step(
        "run",
        tmp_path,
        PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        KIT_HOME=kit_home,
        KIT_COMMAND=f"'{FAULTY[0]}' '{FAULTY[1]}' {fault} '$(touch expanded)'",
        KIT_OPTIONS="-k message.length-stop\n--revision 0.1.0",
    )
    assert status == code
    reports = Path(outputs["reports"])
    assert valid_report((reports / "report.json").read_text())["subject"].endswith("'$(touch expanded)'")
    assert (tmp_path / "summary").read_text() == (reports / "summary.md").read_text()
