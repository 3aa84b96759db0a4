import base64
import json
import random
import re
import shlex
from urllib.parse import quote

import pytest

from dsh_tck.config.setup import Options, set_up
from dsh_tck.config.target import Target
from dsh_tck.core.secrets import DUMMY_KEY, Masker, is_credential
from dsh_tck.core.text import visible
from dsh_tck.core.wire import clip, tail
from tests.kit import run_kit

MASKED = {
    "postgres://u:p@ss@h/db": "postgres://u:***@h/db",
    "redis://u:ab/cd@h": "redis://u:***@h",
    "redis://:12/3#4?@h:1": "redis://:***@h:1",
    "smtp://me@example.test:pw@h": "smtp://me@example.test:***@h",
    "https://me:p@ss@h/x": "https://me:***@h/x",
    "a://u:one@h,b://v:two@i": "a://u:***@h,b://v:***@i",
    "u:p@ss@tcp(h)/db": "u:***@tcp(h)/db",
    "Server=x;Password=pw": "Server=x;Password=***",
    "Driver=x;PWD={a;b};Port=1": "Driver=x;PWD={***};Port=1",
    "AccountName=x;AccountKey=ab+/c==;Suffix=y": "AccountName=x;AccountKey=***;Suffix=y",
    "https://h/v1?key=abc&x=1": "https://h/v1?key=***&x=1",
    "https://h/b?sv=1&sig=a%2Fb": "https://h/b?sv=1&sig=***",
    "curl -u me:pw h": "curl -u me:*** h",
    "curl --user=me:pw h": "curl --user=me:*** h",
    "api_key: k # note": "api_key: *** # note",
    "PASS=a1,b2": "PASS=***",
    "./server --password 'two words'": "./server --password '***'",
    '{"clientSecret": "a \\"b\\" c"}': '{"clientSecret": "***"}',
    "Server=x;Password=two words;Db=a": "Server=x;Password=***;Db=a",
    "X-Api-Key: abc1": "X-Api-Key: ***",
    "ghp_" + "a1" * 18: "***",
}


@pytest.mark.parametrize(
    "words",
    [
        ["sh", "-c", "FOO=1 API_KEY=sk-real1234 ./server"],
        ["sh", "-c", "./server --token sk-real1234"],
        ["./server", "--header", "Authorization: Bearer sk-real1234"],
        ["./server", "--config", '{"apiKey":"sk-real1234"}'],
        ["./server", "--url=https://example.invalid/?api_key=sk-real1234&x=1"],
        ["./server", "https://sk-real1234@example.invalid/x"],
    ],
)
def test_a_secret_inside_a_word_is_masked_and_the_rest_stays(words):
    shown = Masker({}, words).text(" ".join(words))
    assert "sk-real1234" not in shown and "./server" in shown


def test_ordinary_words_are_not_masked():
    words = ["tests/server", "--no-auth", "dist/server.js"]
    assert Masker({"API_KEY": "test"}, words).text(" ".join([*words, "test"])) == " ".join([*words, "***"])


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY2", "DEEPSEEKKEY", "API_TOKENS", "MYSQL_PWD", "OTEL_OTLP_HEADERS"]
)
def test_credentials_are_withheld(name):
    assert is_credential(name, "x")


@pytest.mark.parametrize(
    "name", ["PWD", "OLDPWD", "GIT_CONFIG_KEY_0", "TIKTOKEN_CACHE_DIR", "MAX_TOKENS", "PYTHONPATH"]
)
def test_other_variables_are_passed_on(name):
    assert not is_credential(name, "x")


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_a_secret_is_masked_however_the_server_came_by_it(text, masked):
    for masker in (
        Masker({"SETTING": text}),
        Masker({}, ["./server", "--setting", text]),
        Masker({}, [], [("setting", text)]),
        Target((), files={"ours": f"# Ours\n{text}\n"}).masker,
        Masker({}, inherited={"SETTING": text}),
    ):
        assert masker.text(f"It says {text}") == f"It says {masked}"
        assert json.loads(masker.text(json.dumps(text))) == masked


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        ("curl -u me:pw --token k", "curl -u me:*** --token ***"),
        ("env API_KEY=k 'DB_PASS=a b' ./k", "env API_KEY=*** DB_PASS=*** ./k"),
        ("sh -c 'API_KEY=hush ./server'", "sh -c 'API_KEY=*** ./server'"),
        (
            "curl -u 'me:a b' -H 'Cookie: a=b; c=d' --password -abc",
            "curl -u me:*** -H 'Cookie: ***' --password ***",
        ),
        ("curl -H 'Authorization: Token abc'", "curl -H 'Authorization: Token ***'"),
        ("env API_KEY=test test/server.py", "env API_KEY=*** test/server.py"),
        ("./server --token-limit 4096 --key-file server.pem --auth-mode local --skip-auth server.py", None),
        ("pip install git+https://git@example.test/a git+ssh://git@example.test:22/a.git@v1", None),
        ("docker run --user 1000:1000 -e AUTH=1 image:1", None),
        ("./server --auth --port 8080 https://registry:4873/@scope/name", None),
    ],
)
def test_a_repeat_command_loses_its_secrets_and_nothing_else(command, masked):
    words = shlex.split(command)
    assert Masker({}, words).words(words) == shlex.split(masked or command)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "url: {llm_url}/v1\npassword: hush one # note"),
        ("a.yml", "url: {llm_url}/v1\ndb:\n  password: |\n    hush-one\n    hush-two\nport: 1"),
        ("a.yml", "api_keys:\n  - hush-one\npassword:\n  hush-two"),
        ("a.toml", 'token = """\nhush-one\n"""\napi_keys = ["hush-two"]'),
        ("a.json", '{"apiKeys": ["hush-one"], "credentials": {"acme": "hush-two"}}'),
        ("credentials.json", '{"acme": "hush-one"}'),
        ("a.xml", "<password>hush one</password>"),
        ("a.ini", "[db]\r\npassword = hush one\r\n"),
        (".env", "export DB_PASS='hush one'\r\n"),
        ("conf/api_key", "hush-one\n"),
        (".netrc", "machine h login me password hush-one"),
        (".pgpass", "h:5432:*:me:hush-one"),
    ],
)
def test_a_secret_in_a_file_is_masked_whole(name, text):
    secrets = re.findall(r"hush.(?:one|two)", text)
    masker = Target((), files={name: text}).masker
    assert [masker.text(secret) for secret in secrets] == ["***"] * len(secrets) != []


def test_a_frame_keeps_a_number_that_equals_a_secret():
    masker = Masker({"PASSWORD": "128000"})
    assert masker.line('{"limit":128000,"text":"is 128000"}') == '{"limit":128000,"text":"is ***"}'
    assert masker.line("limit: 128000") == "limit: ***"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: quote(text, safe=""),
        lambda text: base64.b64encode(f"me:{text}".encode()).decode(),
        lambda text: base64.urlsafe_b64encode(f"user:{text}!".encode()).decode(),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/"),
        repr,
        shlex.quote,
        lambda text: clip(text, 9),
        lambda text: tail(text, 9),
    ],
)
def test_a_secret_is_masked_as_it_was_encoded_or_cut(encode):
    secret = "a/é\"b'c d>>?+0123456789"
    shown = Masker({"KEY": secret}).text(encode(secret))
    assert "***" in shown and len(re.sub(r"\(.*", "", shown)) < 18


@pytest.mark.parametrize(
    "text",
    [
        "connecting to postgres://u:hush@h/db",
        clip("postgres://u:hush-hush@h/db", 18),
        "{ apiKey: 'hush-1', port: 1 }",
        '{"data":"{\\"access_token\\":\\"hush\\"}"}',
        "Authorization: Bearer hush1234",
        '{"authorization":"Token hushhush"}',
        "{\n  token: 'hush'\n}",
        "ACME_KEY=hush",
        "password   = hush",
        "key sk-hush" + "0" * 20,
        "-----BEGIN PRIVATE KEY-----\nhush\nhush==\n-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_that_the_server_found_by_itself_is_masked(text):
    assert "hush" not in Masker({}).text(text)


@pytest.mark.parametrize(
    "text",
    [
        "SyntaxError: Unexpected token: }",
        "KeyError: 'name'",
        'api_key = os.environ["MY_KEY"]',
        "missing api_key: DEEPSEEK_API_KEY",
        "--mode basic text-only --max_token=100 ws://localhost:8080/@me",
        "DEEPSEEK_API_KEY: set it in the environment",
        '{"maxTokens":5,"key":"name","secret":false}',
        "basic authentication failed at http://h:80/a@b",
        f"Bearer {DUMMY_KEY}",
        "./server --mode basic /tmp/ssh/agent.1 3600",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    inherited = {"AUTH_MODE": "server", "SSH_AUTH_SOCK": "/tmp/ssh/agent.1", "TOKEN_TTL": "3600"}
    assert Masker({}, inherited=inherited).text(text) == text


def test_a_masked_frame_is_still_json():
    pieces = ["password", "token", "x://u:", "PRIVATE KEY-----\n", "Bearer 1234567", *"=: \"'\\\né1@,{};…"]
    chance = random.Random(1)

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(7)))

    for _ in range(500):
        values = [{text(): chance.choice([text(), 1, [text(), text()], {text(): None}])} for _ in range(9)]
        separators = chance.choice([(",", ":"), (", ", ": ")])
        line = json.dumps(values, ensure_ascii=chance.random() < 0.5, separators=separators)
        assert len(json.loads(Masker({}).text(line))) == len(values), line


def test_all_secrets_of_the_settings_are_known_whichever_command_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("OURS", "Server=x;Password=hush-5")
    (tmp_path / "dsh-tck.toml").write_text(
        'command = "./a --token hush-1"\nheadless-command = "./b --token hush-2"\n'
        'env.API_KEY = "hush-3"\ninitialize.apiKey = "hush-4"'
    )
    for setup in (
        set_up(Options(directory=tmp_path), starts_a_server=False),
        set_up(Options(["./c"], ["API_KEY=other"], directory=tmp_path)),
    ):
        assert setup.target.masker.text("hush-1 hush-2 hush-3 hush-4 hush-5") == "*** *** *** *** ***"


def test_a_run_shows_no_secret_and_no_command_of_a_log(tmp_path):
    secret = "hush-" + "0123456789" * 5
    says = 'printf "$A%4030s\\n::error::x\\n$DB $INHERITED\\n" >&2; exit 1'
    options = ["--env", f"A={secret}", "--env", "DB=postgres://u:p@hush@h/db"]
    options += ["--transcript", tmp_path / "transcript", "--markdown", "/dev/stdout"]
    env = {"INHERITED": "curl -u me:hush-hush", "GH_PAT": secret}
    verdict = run_kit("-k", "preflight", *options, command=["sh", "-c", says], env=env)
    assert "…***" in verdict.scenario("preflight")["stderr"]
    for text in (verdict.output, json.dumps(verdict.report), (tmp_path / "transcript").read_text()):
        assert "hush" not in text and "0123456789" not in text
    assert "error::x" in verdict.output and not re.search(r"(?m)^\s*::", verdict.output)


@pytest.mark.parametrize(
    "line", ["::error::x", "  ::add-mask::x", "a ::error file=a::x", "a ##[error]x", "##vso[task.x]", "::x"]
)
def test_no_text_is_a_command_to_a_ci_runner(line):
    assert not re.search(r"(?<!\S)::|##\w*\[", visible(line))
    assert visible("std::vector ::1 # [a]") == "std::vector ::1 # [a]"
