"""The whole suite in one call."""

from collections.abc import Mapping, Sequence
from functools import partial

from anyio.from_thread import start_blocking_portal

from dsh_tck.api.portal import call
from dsh_tck.api.setup import Command, Word, set_up
from dsh_tck.running import selection, suite
from dsh_tck.running.verdict import report_of
from dsh_tck.verdict.baseline import compare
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
    setup = set_up(
        command,
        env=env,
        revision=revision,
        timeout=timeout,
        strict=strict,
        baseline=baseline,
        headless=headless,
    )
    chosen = selection.select((), [select] if isinstance(select, str) else select, headless=headless)
    plan = suite.Plan(setup.target, chosen.scenarios, setup.spec, chosen.selects)
    with start_blocking_portal() as portal:  # so that it works beside a running event loop too
        results = call(portal, partial(suite.run_suite, plan))
    report = report_of(results, plan, strict=setup.strict, capabilities=setup.settings.capabilities)
    report.baseline = compare(setup.baseline, report) if setup.baseline else None
    return report
