"""The fake LLM for synchronous code."""

import asyncio
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from anyio.from_thread import BlockingPortal, start_blocking_portal

import dsh_fake_llm
from dsh_fake_llm import FakeLLM, Reply, Request, Script
from dsh_tck.config.target import DEFAULT_TIMEOUT
from dsh_tck.core.errors import UsageError
from dsh_tck.drive.sandbox import model_environment
from dsh_tck.running.portal import entered


class Gate(dsh_fake_llm.Gate):
    """Holds a reply, as in `Reply("Hi", hold=gate)`, until it is opened from any thread."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._has_arrived, self._is_open = threading.Event(), False
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def is_open(self) -> bool:
        return self._is_open

    def reach(self) -> None:
        # The fake reads `is_open` after this, so it sees the flag or `open` sees the loop.
        self._loop = asyncio.get_running_loop()
        super().reach()
        self._has_arrived.set()

    def open(self) -> None:
        self._is_open = True
        if self._loop is not None:
            with suppress(RuntimeError):  # the fake has ended
                self._loop.call_soon_threadsafe(super().open)

    def wait_until_reached(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not self._has_arrived.wait(timeout):
            raise TimeoutError(f"no model request reached {self!r} within {timeout:g} s")


def replies_of(prompt: str, replies: Sequence[str | Reply]) -> list[Reply]:
    if not isinstance(prompt, str) or not prompt.strip() or not replies:
        raise UsageError("give the text of the prompt, then at least one reply of the model")
    return [Reply(reply) if isinstance(reply, str) else reply for reply in replies]


class FakeModel:
    """A running model endpoint. `fake_llm` makes one."""

    def __init__(self, portal: BlockingPortal, fake: FakeLLM, home: str) -> None:
        self._portal, self._fake, self._home = portal, fake, home
        self.url = fake.url

    @property
    def env(self) -> dict[str, str]:
        """A whole environment for a process: this one, less its credentials, pointed at the fake."""
        return model_environment(self.url, self._home)

    @property
    def requests(self) -> list[Request]:
        return [exchange.request for exchange in list(self._fake.exchanges)]

    def script(self, prompt: str, *replies: str | Reply, partial: bool = False) -> Script:
        """One reply for each model request of the turn. `partial`: the user may say more than that."""
        script = Script(prompt, replies_of(prompt, replies), is_partial=partial)
        return self._portal.call(self._fake.add, script)


@contextmanager
def fake_llm() -> Iterator[FakeModel]:
    """Serves chat completions and the Messages API on loopback until the block is left."""
    with (
        tempfile.TemporaryDirectory(prefix="dsh-tck-llm-", ignore_cleanup_errors=True) as home,
        start_blocking_portal() as portal,
        entered(portal, dsh_fake_llm.serve(is_strict=True)) as fake,
    ):
        yield FakeModel(portal, fake, home)
