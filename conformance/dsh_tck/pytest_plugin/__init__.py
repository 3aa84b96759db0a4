"""The pytest plugin. pytest loads it in every project, so it imports the kit only when it is asked to."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from dsh_tck.pytest_plugin.selection import MARK, SelectionCheck

if TYPE_CHECKING:
    from dsh_tck.api.llm import FakeModel
    from dsh_tck.api.server import DrivenServer
    from dsh_tck.running.blocking import BlockingRunner


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("dsh-tck", "DeepSeek Harness SDK conformance").addoption
    add("--dsh-suite", action="store_true", help="Add the conformance suite to the tests.")
    add("--dsh-command", metavar="CMD", help="The server's command, split as a shell would.")
    add("--dsh-env", action="append", default=[], metavar="K=V", help="Set a variable for the server.")
    add("--dsh-revision", metavar="R", help="The revision of the protocol. Default: detected.")
    add("--dsh-timeout", type=float, metavar="S", help="Seconds of silence that count as a hang.")
    add("--dsh-strict", action="store_true", default=None, help="A SHOULD counts like a MUST.")
    add("--dsh-baseline", metavar="FILE", help="The known failures.")
    add("--dsh-settings", metavar="DIR", help="The folder that holds the settings. Default: rootdir.")


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", f"{MARK}: a scenario of the dsh-tck conformance suite")
    config.pluginmanager.register(SelectionCheck())


def pytest_generate_tests(metafunc: "pytest.Metafunc") -> None:
    """The settings may name a spec folder, which has scenarios of its own."""
    if "dsh_scenario" in metafunc.fixturenames and metafunc.definition.get_closest_marker(MARK):
        from dsh_tck.pytest_plugin import fixtures

        metafunc.parametrize("dsh_scenario", fixtures.scenarios(metafunc.config), ids=lambda each: each.id)


@pytest.hookimpl(tryfirst=True)  # before -k and -m deselect
def pytest_collection_modifyitems(session: "pytest.Session", items: "list[pytest.Item]") -> None:
    if session.config.option.dsh_suite:
        module = pytest.Module.from_parent(
            session, path=Path(__file__).with_name("suite.py"), nodeid="dsh-tck"
        )
        items.extend(session.genitems(module))


@pytest.fixture(scope="session")
def _dsh_runner(pytestconfig: "pytest.Config") -> "Iterator[BlockingRunner]":
    """Runs the preflight, once for each worker."""
    from dsh_tck.pytest_plugin import fixtures

    yield from fixtures.runner(pytestconfig)


@pytest.fixture
def dsh_server(_dsh_runner: "BlockingRunner", request: "pytest.FixtureRequest") -> "Iterator[DrivenServer]":
    """A fresh, initialized server with a fake LLM. The rules and the baseline are applied on teardown."""
    from dsh_tck.pytest_plugin import fixtures

    yield from fixtures.server(_dsh_runner, request.node.nodeid)


@pytest.fixture
def dsh_llm() -> "Iterator[FakeModel]":
    """A fake LLM of its own, for a client or a server that the test starts itself."""
    from dsh_tck.api.llm import fake_llm

    with fake_llm() as model:
        yield model
