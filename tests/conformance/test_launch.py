"""The scenarios that start a server otherwise, against the ways in which users set one up."""

import json

import pytest

import dsh_spec
from tests.kit import REFERENCE, run_kit
from tests.verdicts.mutants import values  # noqa: F401
from tests.verdicts.servers import SERVERS

LAUNCH = "launch.official-arguments"
NEWER = [*REFERENCE, "--revision", "0.1.2"]


def taking_no_arguments(*own):
    return ["sh", "-c", f"[ $# = {len(own)} ] && exec {' '.join(NEWER)}", "sh", *own]


@pytest.mark.parametrize(
    ("command", "settings", "status"),
    [
        (NEWER, "", "pass"),
        (taking_no_arguments(), "", "fail"),
        (taking_no_arguments(), "official-client = false", "skip"),
        (taking_no_arguments("--profile", "mine"), "", "pass"),
        (taking_no_arguments("--profile=mine"), "", "pass"),
        (taking_no_arguments("server.yml"), "", "skip"),
        (taking_no_arguments("--config", "mine"), "", "skip"),
    ],
)
def test_a_profile_is_added_only_to_a_command_that_has_none(tmp_path, command, settings, status):
    (tmp_path / "dsh-tck.toml").write_text(settings)
    verdict = run_kit("-k", LAUNCH, "-k", "prompt.one-turn", command=command, cwd=tmp_path)
    assert verdict.scenario(LAUNCH)["status"] == status
    assert verdict.code == 0, verdict.output  # it is a SHOULD


@pytest.mark.parametrize(
    ("variables", "status"),
    [
        (["DEEPSEEK_API_KEY=the-users-own-key"], "pass"),
        (["DEEPSEEK_BASE_URL={llm_url}/v1", "DEEPSEEK_API_KEY="], "skip"),
    ],
)
def test_the_key_and_the_path_may_be_the_users_own(variables, status):
    options = [f"--env={pair}" for pair in variables]
    verdict = run_kit("--strict", "-kmodel.key-sent", "-kmodel.base-path", *options, command=REFERENCE)
    assert verdict.scenario("model.key-sent")["status"] == status
    assert verdict.scenario("model.base-path")["status"] == "pass"


def test_one_job_means_no_second_process():
    verdict = run_kit("-j1", "-ksession.one-writer", "-kprompt.one-turn", command=REFERENCE)
    assert verdict.scenario("session.one-writer")["status"] == "skip"


def test_a_folder_is_judged_by_the_requirements_that_it_has(tmp_path):
    """The server names another model in each reply, which the folder does not forbid."""
    dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path / "spec")
    path = tmp_path / "spec" / "requirements.json"
    listed = json.loads(path.read_text())
    listed["requirements"] = [each for each in listed["requirements"] if each["id"] != "message.source"]
    path.write_text(json.dumps(listed))
    command = SERVERS["names-another-model"].command
    assert run_kit("-kmessage.values", command=command).with_status("fail") == {"message.source"}
    assert run_kit("-kmessage.values", "--spec", tmp_path / "spec", command=command).code == 0
