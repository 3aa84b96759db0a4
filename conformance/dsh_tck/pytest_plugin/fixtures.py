"""What the fixtures do, once a test asks for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from dsh_tck.api.errors import ServerFault
from dsh_tck.api.options import words_of
from dsh_tck.api.server import DrivenServer, driven
from dsh_tck.config.setup import Options, Setup, set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import visible
from dsh_tck.running.blocking import BlockingRunner, open_blocking_runner
from dsh_tck.running.preflight import FIRST_TURN
from dsh_tck.running.selection import select
from dsh_tck.scenarios import Scenario, built_in


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (UsageError, ServerFault) as error:
        raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None


def _set_up(config: pytest.Config) -> Setup:
    given, here = config.option, config.invocation_params.dir
    options = Options(
        words_of(given.dsh_command or ()),
        given.dsh_env,
        revision=given.dsh_revision,
        timeout=given.dsh_timeout,
        strict=given.dsh_strict,
        baseline=Path(given.dsh_baseline) if given.dsh_baseline else None,
        directory=here / given.dsh_settings if given.dsh_settings else config.rootpath,
    )
    return set_up(options)


def scenarios(config: pytest.Config) -> list[Scenario]:
    try:
        setup = _set_up(config)
    except UsageError:  # `runner` reports it, if a test of the suite is selected
        return [FIRST_TURN, *built_in()]
    with _without_traceback():
        return [FIRST_TURN, *select(setup).scenarios]


def runner(config: pytest.Config) -> Iterator[BlockingRunner]:
    with _without_traceback(), open_blocking_runner(_set_up(config)) as opened:
        yield opened
        # No selected test may have needed a capability that is required and missing.
        if not opened.has_objected and (report := opened.report(opened.preflight)).objections:
            raise ServerFault(report)


def server(opened: BlockingRunner, test: str) -> Iterator[DrivenServer]:
    with _without_traceback(), driven(opened, test) as handle:
        yield handle
