"""The whole suite in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from anyio.from_thread import start_blocking_portal

from dsh_tck.api.options import Command, Word, options_of
from dsh_tck.config.setup import set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.running import selection, suite
from dsh_tck.running.portal import call
from dsh_tck.running.verdict import report_of
from dsh_tck.verdict.report import Report


def run_suite(
    command: Command = (),
    *,
    select: str | Sequence[str] = (),
    headless: bool = False,
    env: Mapping[str, str] | None = None,
    revision: str | None = None,
    timeout: float | None = None,
    strict: bool | None = None,
    baseline: Word | None = None,
) -> Report:
    """Does what `dsh-tck run` does; `select` is its `-k`. What is not given comes from the settings."""
    __tracebackhide__ = True
    try:
        options = options_of(command, env, revision, timeout, strict, baseline)
        keywords = [select] if isinstance(select, str) else select
        setup = set_up(replace(options, headless=headless, keywords=keywords))
        with start_blocking_portal() as portal:  # so that it works beside a running event loop too
            return report_of(setup, call(portal, partial(suite.run_suite, setup, selection.select(setup))))
    except UsageError as error:
        raise error.with_traceback(None) from None  # pytest prints the arguments of frames, secrets included
