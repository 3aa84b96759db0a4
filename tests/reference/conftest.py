import pytest

from dsh_reference.model import stream_reply
from dsh_reference.reply import Reply
from dsh_reference.revisions import Revision
from dsh_reference.settings import read_settings
from tests.reference.driver import Launcher, scripted_model

MOCKED_URL = "http://127.0.0.1:1/v1"


@pytest.fixture
def model():
    with scripted_model() as model:
        yield model


@pytest.fixture
def ref(tmp_path, model):
    with Launcher(tmp_path, model.url) as launcher:
        yield launcher


@pytest.fixture
def request_reply():
    """Asks the model once, in this process."""

    async def no_wait():
        pass

    async def request_reply(url, **env):
        settings = read_settings({"DEEPSEEK_BASE_URL": url, **env}, Revision())
        await stream_reply(settings, b"{}", reply := Reply(lambda chunk: None), no_wait)
        return reply

    return request_reply


@pytest.fixture
def ask(respx_mock, request_reply):
    async def ask(outcome, **env):
        respx_mock.post(f"{MOCKED_URL}/chat/completions").mock(side_effect=[outcome])
        return await request_reply(f"{MOCKED_URL}/", **env)

    return ask
