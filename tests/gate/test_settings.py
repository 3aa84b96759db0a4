import subprocess
import sys

import pytest

from dsh_tck.config.settings import load_settings
from dsh_tck.config.setup import Options, set_up
from dsh_tck.config.target import MAX_TIMEOUT, Target
from dsh_tck.config.validation import load_schema
from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import Masker
from dsh_tck.core.wire import clip
from tests.gate.support import FROZEN


def test_version_1_is_read_in_full(monkeypatch):
    monkeypatch.setenv("GATE_PASSED_ON", "yes")
    settings = load_settings(FROZEN)
    assert settings.target() == Target(
        ("./server", "--url", "{llm_url}"),
        {"MODE": "test", "WORKERS": "4", "GATE_PASSED_ON": "yes"},
        FROZEN.resolve(),
        "acme",
        "acme-1",
        {"options": {"plugins": ["a"]}},
        45,
        2,
        {"shell": "run"},
        {"conf/server.yml": "url: {llm_url}"},
    )
    assert settings.target(headless=True).command == ("./server", "--task-follows", "one word")
    setup = set_up(Options(directory=FROZEN, no_baseline=True))
    assert (setup.spec.revision, settings.strict) == ("0.1.5", True)
    assert settings.capabilities == ("shell", "nested-subagent")
    assert settings.baseline == FROZEN / "ci/baseline.toml"


def test_arguments_override_the_file():
    target = load_settings(FROZEN).target(["other"], {"MODE": "live"}, 3)
    assert (target.command, target.directory, target.timeout) == (("other",), None, 3)
    assert target.env == {"MODE": "live", "WORKERS": "4"}


def test_with_no_file_a_command_is_asked_for(tmp_path):
    settings = load_settings(tmp_path)
    setup = set_up(Options(["server"], directory=tmp_path))
    assert (setup.spec, settings.baseline, settings.strict) == (None, None, False)
    with pytest.raises(UsageError, match="set headless-command"):
        settings.target(headless=True)


def test_pyproject_is_read_as_windows_saves_it_but_not_beside_the_other_file(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b'\xef\xbb\xbf[tool.dsh-tck]\r\ncommand = "./server -v"\r\n')
    assert load_settings(tmp_path).target().command == ("./server", "-v")
    (tmp_path / "dsh-tck.toml").touch()
    with pytest.raises(UsageError, match="keep one"):
        load_settings(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("comand = 'x'", "did you mean command?"),
        ("headless_command = 'x'", "did you mean headless-command?"),
        ("tools.shel = 'x'", '[tools]: unknown key "shel"; did you mean shell?'),
        ("capabilities = ['subagents']", "did you mean subagent?"),
        ("[tool.dsh-tck]", "drop the [tool.dsh-tck] header"),
        ("[env]\nA = 'b'\nbaseline = 'x'", "move it above"),
        ("version = 2", "upgrade"),
        ("revision = '0.1'", "must be one of 0.1.0"),
        ("revision = '0.1.0'\nspec = 'x'", "cannot go with revision"),
        ("timeout = nan", "timeout: must be a number of seconds"),
        ("timeout = true", "timeout must be a number"),
        ("provider = ''", "provider must not be empty"),
        ("jobs = 0", "at least 1"),
        ("strict = 'yes'", "true or false"),
        ("command = ['a', 1]", "an item of command must be text; put it in quotes"),
        ('command = "a \'b"', "no closing quotation"),
        ("env.A = true", "[env]: A must be text"),
        ("env.A = 3.00", "[env]: A must be text"),
        ("[env]\nstrict = true", "move it above"),
        ("timeout = inf", "timeout: must be a number of seconds"),
        ("timeout = 0", "timeout: must be a number of seconds"),
        ("model = 2020-01-01", "model must be text"),
        ('command = ["a\\u0000"]', "NUL"),
        ("initialize.cwd = 'x'", "the kit's to choose"),
        ("tools.shell = true", "or false if the server has no such tool"),
        ("tools.shell = false\ncapabilities = ['shell']", "requires shell, but tools.shell is false"),
        ("tools.subagent = false\ncapabilities = ['nested-subagent']", "tools.subagent is false"),
        ("side-requests = 'title'", "side-requests must be a list"),
        ("side-requests = ['title', ' ']", "an item of side-requests: must not be blank"),
        ("env.'A=B' = 'c'", "cannot be an environment variable"),
        ("initialize.when = 2020-01-01", "no JSON form"),
        ("initialize.model = 'x'", "top-level"),
        ("files.'../x' = ''", "inside the throwaway home"),
        ("files.'a/../../x' = ''", "inside the throwaway home"),
        ("files.'/x' = ''", "inside the throwaway home"),
        ("files.sessions = ''", "is a folder"),
        ("files.a = ''\nfiles.'a/b' = ''", "is a folder"),
        ("files.config.yml = ''", "needs quotes"),
        ("command = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "dsh-tck.toml").write_text(text)
    with pytest.raises(UsageError, match=r"dsh-tck\.toml") as raised:
        load_settings(tmp_path)
    assert message in str(raised.value)


def loaded(tmp_path, text):
    (tmp_path / "dsh-tck.toml").write_text(text)
    return load_settings(tmp_path)


def test_a_tool_can_be_declared_absent(tmp_path):
    settings = loaded(tmp_path, "capabilities = ['shell']\ntools = {shell = 'run', subagent = false}")
    assert settings.server.tools == {"shell": "run", "subagent": None}


def test_side_requests(tmp_path):
    assert load_settings(tmp_path).server.side_requests == ()
    settings = loaded(tmp_path, "side-requests = ['small-model', 'Write a title']")
    assert settings.target(["server"]).side_requests == ("small-model", "Write a title")


def test_the_file_and_the_option_have_the_same_longest_timeout():
    assert load_schema("settings")["properties"]["timeout"]["maximum"] == MAX_TIMEOUT


def test_no_setting_is_taken_for_a_variable(tmp_path):
    for key in load_schema("settings")["properties"]:
        with pytest.raises(UsageError, match="move it above"):
            loaded(tmp_path, f"[env]\n{key} = 'x'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.dsh-tck]\njobs = 'x'", "pyproject.toml: [tool.dsh-tck]: jobs must be a whole number"),
        ("[tool.dsh-tck.env]\nA = []", "pyproject.toml: [tool.dsh-tck.env]: A must be text"),
        ("[tool.dsh_tck]", "did you mean [tool.dsh-tck]?"),
        ("[[tool.dsh-tck]]", "dsh-tck must be a table"),
    ],
)
def test_a_mistake_in_pyproject_is_named_with_its_table(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        load_settings(tmp_path)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "env = 'KEY=hunter2'",
        "env = ['KEY=hunter2']",
        "env.KEY = ['hunter2']",
        "env.KEY = hunter2",
        'env.KEY = "hunter2\\u0000"',
        "env.'KEY=hunter2' = ''",
        "env.'KEY=hunter2' = true",
        "command = [['--token', 'hunter2']]",
        'command = "server --token \'hunter2"',
        "initialize.model = {key = 'hunter2'}",
        "files.config.yml = 'key: hunter2'",
        "capabilities = [{key = 'hunter2'}]",
        "version = {key = 'hunter2'}",
        "tool.dsh-tck.env.KEY = 'hunter2'",
    ],
)
def test_an_error_repeats_no_secret(tmp_path, text):
    with pytest.raises(UsageError) as raised:
        loaded(tmp_path, text)
    assert "hunter2" not in str(raised.value)


def test_validators_are_imported_only_when_needed(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.other]")
    program = f"""
import pathlib, sys
from dsh_tck.config.settings import load_settings
load_settings()
assert "jsonschema_rs" not in sys.modules
load_settings(pathlib.Path({str(FROZEN.resolve())!r}))
assert "jsonschema" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_secrets_are_found_wherever_a_target_holds_them():
    masker = (
        Target(
            ("server", "--token", "secret-1", "--api-key=secret-2", "https://me:secret-3@example.test"),
            {"MY_KEY": "secret-4", "AUTHORIZATION": "Bearer secret-5", "AUTH_ON": "true", "MODE": "plain"},
            initialize={"auth": {"value": "secret-6"}, "privateKey": "secret-7"},
            files={"a.yml": "llm:\n  api_key: secret-8\n", "b.json": '{"a": {"password": "secret-9"}}'},
        )
    ).masker
    assert [masker.text(f"secret-{n}") for n in range(1, 10)] == ["***"] * 9
    assert masker.text("true plain") == "true plain"


def test_what_a_cut_leaves_of_a_secret_is_masked():
    assert Masker({"KEY": "abcdefghij"}).text(clip("is abcdefghij", 10)) == "is ***… (13 characters)"


@pytest.mark.parametrize(
    "name", ["dsh_tck.toml", ".dsh-tck.toml", "dshtck.toml", "dsh-tck.toml.txt", "dsh-tck.ini"]
)
def test_a_file_with_nearly_the_right_name_is_not_passed_over(tmp_path, name):
    (tmp_path / name).write_text("strict = true")
    with pytest.raises(UsageError, match=r"is not read; did you mean dsh-tck\.toml"):
        load_settings(tmp_path)


@pytest.mark.parametrize("table", ["tool.dshtck", "tool.DSH-TCK", "tools.dsh-tck", "dsh-tck"])
def test_a_table_with_nearly_the_right_name_is_not_passed_over(tmp_path, table):
    (tmp_path / "pyproject.toml").write_text(f"[{table}]\nstrict = true")
    with pytest.raises(UsageError, match=rf"\[{table}\] is not read"):
        load_settings(tmp_path)


def test_a_folder_of_settings_must_exist(tmp_path):
    with pytest.raises(UsageError, match="there is no folder"):
        load_settings(tmp_path / "absent")
