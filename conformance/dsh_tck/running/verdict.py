"""Turns the results of a run into its report."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from dsh_spec import Requirement
from dsh_tck.config.settings import NESTED_SUBAGENT
from dsh_tck.core.text import listed
from dsh_tck.drive.tools import NO_NESTING
from dsh_tck.judge.outcome import DESELECTED, NEVER_STARTED
from dsh_tck.running.suite import Plan, Results
from dsh_tck.verdict.report import Report, build_report


def report_of(
    results: Results,
    plan: Plan,
    *,
    strict: bool = False,
    closed: bool = False,
    capabilities: Collection[str] = (),
    custom: bool = False,
    extra_requirements: Mapping[str, Requirement] = {},
) -> Report:
    """`capabilities` must not be skipped. `custom` says that the plan's scenarios are the user's own."""
    masker = plan.target.masker
    report = build_report(
        shlex.join(map(masker.text, plan.target.command)),
        results.spec,
        results.detection,
        results.outcomes,
        masker=masker,
        seconds=results.seconds,
        headless=plan.is_headless,
        strict=strict,
        closed=closed,
        extra_requirements=extra_requirements,
    )
    report.notes += results.notes
    report.stopped = bool(results.interrupted_by) or any(o.reason == NEVER_STARTED for o in results.outcomes)
    report.objections += _lacks(results, plan, capabilities)
    if results.interrupted_by:
        report.objections.append(f"The run was interrupted by {results.interrupted_by.name}.")
    if custom:
        _narrow(report, results)
    return report


def _narrow(report: Report, results: Results) -> None:
    """A user's scenarios owe no coverage, but each has to run."""
    report.custom = True
    unfinished = [outcome for outcome in results.outcomes if outcome.status == "untested"]
    owed = {name for outcome in unfinished for name in outcome.requirements}
    report.requirements = [
        replace(r, status="skip", reason=DESELECTED) if r.status == "untested" and r.id not in owed else r
        for r in report.requirements
    ]
    if unfinished and report.conformant:
        names = listed([outcome.id for outcome in unfinished])
        report.objections.append(f"Not run to the end, since {unfinished[0].reason}: {names}.")


def _lacks(results: Results, plan: Plan, required: Collection[str]) -> Iterator[str]:
    if results.capabilities is None:
        return  # no model request arrived, which is a finding already
    needed = {"subagent" if name == NESTED_SUBAGENT else name for name in required}
    missing = {*plan.target.tools, *needed} - results.capabilities
    if plan.is_headless:
        missing &= {name for scenario in plan.scenarios for name in scenario.capabilities(results.spec)}
    for name in sorted(missing):
        if name in plan.target.tools:
            yield f"The settings name the {name} tool {plan.target.tools[name]}, which the server lacks."
        else:
            yield (
                f"The settings require the capability {name}, but the server offers no such tool."
                f" If it has an unusual name, set tools.{name}."
            )
    if NESTED_SUBAGENT in required and any(outcome.reason == NO_NESTING for outcome in results.outcomes):
        yield f"The settings require the capability {NESTED_SUBAGENT}, but {NO_NESTING}."
