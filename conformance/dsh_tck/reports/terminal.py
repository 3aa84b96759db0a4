"""The report as a person reads it on a terminal or in a log: causes first, the verdict last."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from click import style

from dsh_tck.detection import Detection
from dsh_tck.report import FindingResult, Report, RequirementResult, ScenarioResult
from dsh_tck.reports.text import one_line, visible

MAX_CAUSES_IN_FULL = 10
ROWS_BEFORE, ROWS_AFTER = 7, 2
STDERR_LINES = 6
MAX_LISTED = 8
WIDTH = 110
IMPACT_WORDS = {"hang": "hangs or ends a client", "wrong": "gives wrong results", "other": "robustness"}


def describe_revision(revision: str, detection: Detection) -> str:
    if detection.source == "assumed":
        return f"Revision {revision} (assumed: the server showed no trait of any revision)"
    if detection.source == "given":
        return f"Revision {revision} (as given)"
    return f"Revision {revision} (detected: it {', '.join(detection.evidence)})"


def scenario_line(result: ScenarioResult, *, strict: bool) -> str:
    is_warning = result.status == "fail" and not strict and all(f.level == "SHOULD" for f in result.findings)
    word = "warn" if is_warning else result.status
    colour = {"pass": "green", "fail": "red"}.get(word, "yellow")
    detail = ", ".join(finding.requirement for finding in result.findings) or result.reason
    label = style(word.ljust(8), fg=colour)
    return f"{label} {one_line(result.id)} ({result.seconds:.2f} s) {one_line(detail)}".rstrip()


def _wrapped(label: str, text: str) -> str:
    indent = f"   {label:<10}"
    return textwrap.fill(one_line(text), WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_LISTED]) + f", and {len(names) - MAX_LISTED} more" * (len(names) > MAX_LISTED)


def _frames(scenario: ScenarioResult, finding: FindingResult) -> Iterator[str]:
    rows = [row for row in scenario.timeline if row.process == finding.process]
    index = next((i for i, row in enumerate(rows) if row.at == finding.at), None)
    if index is not None:
        window = rows[max(0, index - ROWS_BEFORE) : index + 1 + ROWS_AFTER]
        width = max(len(one_line(row.lane)) for row in window)
        for row in window:
            line = f"{one_line(row.lane):<{width}}  {one_line(row.summary)}"
            yield style(f"     >> {line}", bold=True) if row is rows[index] else f"        {line}"
        if rows[index].text != rows[index].summary and rows[index].text.startswith("{"):
            yield f"   {'Frame':<10}{one_line(rows[index].text)}"


def _cause(
    rank: int, requirement: RequirementResult, scenario: ScenarioResult, *, in_full: bool
) -> Iterator[str]:
    finding = next(f for f in scenario.findings if f.requirement == requirement.id)
    heading = f"{rank}. {requirement.level} {one_line(requirement.id)}"
    colour = "red" if requirement.level == "MUST" else "yellow"
    yield f"{style(heading, fg=colour, bold=True)} ({IMPACT_WORDS[requirement.impact]})"
    yield _wrapped("Rule", requirement.statement)
    if in_full:
        yield _wrapped("Why", requirement.why)
        yield _wrapped("Scenario", f"{scenario.id}: {scenario.summary}")
    yield f"   {'Expected':<10}{one_line(finding.expected)}"
    yield f"   {'Actual':<10}{one_line(finding.actual)}"
    if in_full:
        yield from _frames(scenario, finding)
        for number, line in enumerate(
            scenario.stderr.rstrip().split("\n")[-STDERR_LINES:] if scenario.stderr else ()
        ):
            yield f"   {'' if number else 'stderr':<10}{visible(line)[:300]}"
    if others := requirement.failed_in[1:]:
        yield _wrapped("Also in", _listed(others))
    if scenario.repeat:
        yield f"   {'Repeat':<10}{one_line(scenario.repeat)}"
    yield ""


def render(report: Report) -> str:
    lines = [""]
    for note in report.notes:
        lines += [style(textwrap.fill(one_line(note), WIDTH), fg="yellow", bold=True), ""]
    requirements = {requirement.id: requirement for requirement in report.requirements}
    scenarios = {scenario.id: scenario for scenario in report.scenarios}
    for rank, name in enumerate(report.fix_first, 1):
        requirement = requirements[name]
        lines += _cause(
            rank, requirement, scenarios[requirement.failed_in[0]], in_full=rank <= MAX_CAUSES_IN_FULL
        )
    untested = [requirement for requirement in report.requirements if requirement.status == "untested"]
    for reason, count in Counter(requirement.reason for requirement in untested).items():
        names = _listed([requirement.id for requirement in untested if requirement.reason == reason])
        lines += [textwrap.fill(one_line(f"Untested ({count}), since {reason}: {names}"), WIDTH), ""]
    if report.undeclared:
        text = f"Not in the spec, which is allowed unless --closed: {_listed(report.undeclared)}"
        lines += [textwrap.fill(one_line(text), WIDTH), ""]
    lines += [style(one_line(objection), fg="red") for objection in report.objections]
    verdict = f"{one_line(report.verdict)} ({report.seconds:.1f} s)"
    return "\n".join([*lines, style(verdict, fg="green" if report.conformant else "red", bold=True)])
