"""The suite as one parametrized test. `--dsh-suite` collects it; a test file can import it instead."""

import pytest

from dsh_tck.pytest_plugin.items import run_item
from dsh_tck.running.blocking import BlockingRunner
from dsh_tck.scenarios import Scenario


@pytest.mark.dsh_suite
def test_conformance(
    _dsh_runner: BlockingRunner, dsh_scenario: Scenario, pytestconfig: pytest.Config
) -> None:
    run_item(_dsh_runner, dsh_scenario, list(map(str, pytestconfig.invocation_params.args)))
