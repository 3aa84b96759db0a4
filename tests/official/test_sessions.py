"""A session of each revision's official runtime imports, from its recording and its log, and replays."""

import pytest
import yaml

from tests.kit import REFERENCE
from tests.official import releases
from tests.sessions.support import ANSWERS, OUTCOMES, kit, record_a_session

pytestmark = pytest.mark.official


@pytest.mark.parametrize("release", [*map(releases.param, ("0.1.1rc1", "0.1.2rc1", "0.1.5rc1", "0.2.1rc2"))])
def test_a_session_replays_on_its_runtime_and_on_the_reference(tmp_path, release):
    command, files = releases.command(release), tmp_path / "files"
    files.mkdir()
    for name, source in zip(("recording", "log"), record_a_session(command, tmp_path), strict=True):
        assert kit("check", source, cwd=tmp_path).returncode == 0
        assert "assistant  They add up." in kit("show", source, cwd=tmp_path).stdout
        assert kit("import", source, "-o", files / f"{name}.yaml", cwd=tmp_path).returncode == 0
    assert (files / "log.yaml").read_text() == (files / "recording.yaml").read_text()
    prompts = [step for step in yaml.safe_load((files / "log.yaml").read_text())["steps"] if "prompt" in step]
    assert [step["answer"] for step in prompts if "answer" in step] == ANSWERS
    assert [step["outcome"] for step in prompts] == OUTCOMES
    assert prompts[1]["replies"][0]["calls"][0]["answer"] == "They add up."
    for server in (command, [*REFERENCE, "--revision", releases.REVISION_OF[release]]):
        done = kit("run", "--scenario", files / "log.yaml", "--", *server, cwd=tmp_path)
        assert (done.returncode, "pass     file.log" in done.stdout) == (0, True), done.stdout
    assert not (tmp_path / "ran").exists()
