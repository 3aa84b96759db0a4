import anyio
import httpx
import pytest

from dsh_fake_llm import serve
from tests.fake_llm.histories import Model


class Changes:
    """What `on_change` has heard."""

    def __init__(self):
        self.states = []
        self._changed = None

    def __call__(self, exchange):
        self.states.append(exchange.state)
        if self._changed:
            self._changed.set()

    async def until(self, state):
        with anyio.fail_after(20):
            while state not in self.states:
                self._changed = anyio.Event()
                await self._changed.wait()


@pytest.fixture(params=["marker", "text"])
def model(request):
    return Model(marked=request.param == "marker")


@pytest.fixture
def changes():
    return Changes()


@pytest.fixture
async def fake(changes):
    async with serve(changes) as fake:
        yield fake


@pytest.fixture
async def client(fake):
    # Loopback HTTP needs no certificates, and loading them takes longer than a test.
    async with httpx.AsyncClient(base_url=fake.url, trust_env=False, verify=False, timeout=20) as client:
        yield client


@pytest.fixture(params=["/chat/completions", "/v1/messages"])
def path(request):
    return request.param
