"""A report's failures grouped by cause, as every format presents them."""

from collections import defaultdict
from dataclasses import dataclass

from dsh_tck.core.findings import Finding
from dsh_tck.core.text import listed
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import Outcome
from dsh_tck.judge.timeline import Row
from dsh_tck.verdict.comparison import Item
from dsh_tck.verdict.report import Report
from dsh_tck.verdict.statuses import RequirementResult

IMPACT_WORDS = {"hang": "hangs or ends a client", "wrong": "gives wrong results", "other": "robustness"}


@dataclass(frozen=True)
class Cause:
    requirement: RequirementResult
    scenario: Outcome
    """Where it shows most plainly."""
    finding: Finding
    also_in: list[str]
    explains: list[str]
    """The requirements that are broken in consequence."""


def describe_revision(revision: str, detection: Detection) -> str:
    if detection.source == "assumed":
        return f"Revision {revision} (assumed: the server showed no trait of any revision)"
    if detection.source == "given":
        return f"Revision {revision} (as given)"
    return f"Revision {revision} (detected: it {', '.join(detection.evidence)})"


def known_items(report: Report) -> dict[tuple[str, str], Item]:
    """By requirement and scenario, either of which may be empty."""
    known = report.baseline.known if report.baseline else []
    return {(item.requirement, item.scenario): item for item in known}


def causes(report: Report) -> list[Cause]:
    """What to fix first, less what the baseline knows."""
    requirements = {requirement.id: requirement for requirement in report.requirements}
    scenarios = {scenario.id: scenario for scenario in report.scenarios}
    known, found = known_items(report), []
    for name in report.fix_first:
        if unknown := [s for s in requirements[name].failed_in if (name, s) not in known]:
            scenario = scenarios[unknown[0]]
            finding = next(f for f in scenario.findings if f.requirement == name)
            following = (f.requirement for s in report.scenarios for f in s.consequences if f.cause == name)
            found.append(
                Cause(requirements[name], scenario, finding, unknown[1:], list(dict.fromkeys(following)))
            )
    return found


def rows_around(scenario: Outcome, finding: Finding, before: int, after: int) -> list[Row]:
    rows = [row for row in scenario.timeline if row.process == finding.process]
    index = next((i for i, row in enumerate(rows) if row.at == finding.at), None)
    return [] if index is None else rows[max(0, index - before) : index + 1 + after]


def untested_lines(report: Report) -> list[str]:
    """One for each reason, less what the baseline knows."""
    known, by_reason = known_items(report), defaultdict(list)
    for requirement in report.requirements:
        if requirement.status == "untested" and (requirement.id, "") not in known:
            by_reason[requirement.reason].append(requirement.id)
    return [f"Untested ({len(names)}), since {why}: {listed(names)}" for why, names in by_reason.items()]


def item_lines(items: list[Item]) -> list[str]:
    """One for each requirement and reason, however many scenarios share them."""
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for item in items:
        name, scenario = (item.requirement, item.scenario) if item.status == "fail" else ("", "")
        reason = "" if item.reason in item.detail else item.reason
        groups[name, item.detail, reason].append(scenario or item.requirement or item.scenario)
    return [
        f"{name} {detail}: {listed(members)}".lstrip() + f" ({reason})" * bool(reason)
        for (name, detail, reason), members in groups.items()
    ]


def baseline_groups(report: Report) -> dict[str, list[str]]:
    """The lines of each group that has any: New, Stale, Known."""
    baseline = report.baseline
    groups = {"New": baseline.new, "Stale": baseline.stale, "Known": baseline.known} if baseline else {}
    return {title: item_lines(items) for title, items in groups.items() if items}


def advice(report: Report) -> str | None:
    if report.baseline is None or report.baseline.holds or report.objections:
        return None
    return "If these changes are intended, run again with --update-baseline and commit the file."
