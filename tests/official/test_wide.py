"""`dsh-tck check` blames no official release, with every tool that stays on the machine in play."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from dsh_fake_llm import Reply
from tests.kit import KIT
from tests.official import exercises, releases
from tests.official.recorded import Session, recorded

pytestmark = pytest.mark.official

WIDE_CONFIG = Path(__file__).with_name("wide-0.1.0.cordis.yml")
ADDED_IN_0_1_1 = """\
- {id: search, name: '@deepseek-ai/dsh-tool-fs-search', config: {sampleOverCapGlobResults: false}}
- {id: ralph, name: '@deepseek-ai/dsh-tool-ralph', config: {subagentProvider: spawn}}
"""
DEPLOYMENTS = [
    releases.param(release, profile)
    for release, revision in releases.REVISION_OF.items()
    for profile in (["wide"] if revision == "0.1.0" else ["sdk", "sdk-minimal"])
]
# Exercises follow what is offered, so this shows that the main ones have run.
MUST_BE_SEEN = {"subagent.started-once", "subagent.status", "subagent.last-message", "event.seq-step"}


def command(release, profile, folder):
    if profile != "wide":
        return releases.command(release, profile)
    config = folder / "cordis.yml"
    config.write_text(WIDE_CONFIG.read_text() + (ADDED_IN_0_1_1 if release == "0.1.1rc1" else ""))
    return [releases.executable(release), config]


def image_model(release):
    """read_image refuses a model that is not known to take images."""
    return "deepseek-flash" if releases.REVISION_OF[release] == "0.2.1" else "deepseek-v4-flash-vision-exp"


def use_every_tool(runtime, profile):
    Session(runtime, "first").run(Reply("Hello."))
    tools = runtime.offered()
    features = {*tools, *(f"{tool}.{argument}" for tool in tools for argument in tools[tool])}
    if profile != "sdk-minimal":
        assert "send_message" in tools
        features.add("compaction")
    if profile == "sdk":
        features.add("message to parent")
    for exercise, needs in exercises.EXERCISES:
        if needs <= features:
            exercise(Session(runtime, exercise.__name__))
            runtime.settle()
    # Children are offered tools of their own, so look again.
    assert runtime.offered().keys() - exercises.LEAVE_THE_MACHINE == runtime.called()
    exercises.leave_work_open(Session(runtime, "last"))


def is_a_child(log):
    return re.fullmatch(r"[0-9a-f-]{36}", log.parent.name)


def passed(folder, files, *options):
    report = folder / "report.json"
    check = [*KIT, "check", "--complete", "--json", report, *options, *files]
    done = subprocess.run(check, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {each["id"] for each in json.loads(report.read_text())["requirements"] if each["status"] == "pass"}


@pytest.mark.parametrize(("release", "profile"), DEPLOYMENTS)
def test_no_must_fails_with_every_tool_in_play(tmp_path, release, profile):
    is_minimal = profile == "sdk-minimal"
    exercises.prepare(tmp_path / "workspace")
    with recorded(command(release, profile, tmp_path), tmp_path, image_model(release)) as runtime:
        use_every_tool(runtime, profile)
    (tmp_path / "stdout.jsonl").write_bytes(b"".join(runtime.stdout))
    for name in ("traffic.rec", "stdout.jsonl"):
        for options in ([], ["--closed", "--revision", releases.REVISION_OF[release]]):
            assert passed(tmp_path, [name], *options) >= ({"tool.one-result"} if is_minimal else MUST_BE_SEEN)
    logs = [log for log in tmp_path.glob("**/sessions/*/*/session*.jsonl*") if not is_a_child(log)]
    assert passed(tmp_path, logs, "--revision", releases.REVISION_OF[release]) >= {"tool.one-result"}
    checked = json.loads((tmp_path / "report.json").read_text())["scenarios"]
    assert len(checked) == len(list(tmp_path.glob("**/sessions/*/*/session*.jsonl*")))
