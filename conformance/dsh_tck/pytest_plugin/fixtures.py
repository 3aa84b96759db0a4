"""What the fixtures do, once a test asks for one."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from dsh_tck.api.errors import ServerFault
from dsh_tck.api.kit import Kit, open_kit
from dsh_tck.api.server import DrivenServer, driven
from dsh_tck.api.setup import set_up
from dsh_tck.config.settings import parse_env
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import visible


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (UsageError, ServerFault) as error:
        raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None


def kit(config: pytest.Config) -> Iterator[Kit]:
    option = config.option
    with _without_traceback():
        setup = set_up(
            option.dsh_command or (),
            env=parse_env(option.dsh_env),
            revision=option.dsh_revision,
            timeout=option.dsh_timeout,
            strict=option.dsh_strict,
            baseline=option.dsh_baseline,
            directory=config.invocation_params.dir / option.dsh_settings
            if option.dsh_settings
            else config.rootpath,
        )
        with open_kit(setup) as opened:
            yield opened


def server(opened: Kit, test: str) -> Iterator[DrivenServer]:
    with _without_traceback(), driven(opened, test) as handle:
        yield handle
