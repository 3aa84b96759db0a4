import pytest

from dsh_tck.core.secrets import Masker, is_credential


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
