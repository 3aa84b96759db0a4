import pytest

from dsh_tck.config.settings import load_settings
from dsh_tck.config.target import Target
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
    assert (settings.spec().revision, settings.strict) == ("0.1.5", True)
    assert settings.capabilities == ("shell", "nested-subagent")
    assert settings.baseline == FROZEN / "ci/baseline.toml"


def test_arguments_override_the_file():
    target = load_settings(FROZEN).target(["other"], {"MODE": "live"}, 3)
    assert (target.command, target.directory, target.timeout) == (("other",), None, 3)
    assert target.env == {"MODE": "live", "WORKERS": "4"}


def test_with_no_file_a_command_is_asked_for(tmp_path):
    settings = load_settings(tmp_path)
    assert (settings.spec(), settings.baseline, settings.strict) == (None, None, False)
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
        ("tools.shel = 'x'", "tools.shel is not a known key; did you mean shell?"),
        ("capabilities = ['subagents']", "did you mean subagent?"),
        ("[tool.dsh-tck]", "drop the [tool.dsh-tck] header"),
        ("[env]\nA = 'b'\nbaseline = 'x'", "move it above"),
        ("version = 2", "upgrade"),
        ("revision = '0.1'", "must be one of 0.1.0"),
        ("revision = '0.1.0'\nspec = 'x'", "cannot go with revision"),
        ("timeout = nan", "timeout must be a number of seconds"),
        ("timeout = true", "timeout must be a number"),
        ("provider = ''", "provider is empty"),
        ("jobs = 0", "at least 1"),
        ("strict = 'yes'", "true or false"),
        ("command = ['a', 1]", "list of texts"),
        ('command = "a \'b"', "no closing quotation"),
        ("env.A = true", "env.A must be text"),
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
