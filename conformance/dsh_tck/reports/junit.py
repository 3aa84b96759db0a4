"""The report as JUnit XML: a test case for each requirement. Some case fails exactly when the gate does.

GitLab shows only the body of a result, and Jenkins only the message of a skip, so both hold the message.
Both follow a case from run to run by its name, so a name holds nothing that varies.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from click import unstyle

from dsh_tck.core.text import one_line, visible
from dsh_tck.reports.causes import Cause, causes, item_lines
from dsh_tck.reports.terminal import cause_lines
from dsh_tck.verdict.report import Report
from dsh_tck.verdict.statuses import RequirementResult


@dataclass(frozen=True)
class _Case:
    area: str
    name: str
    tag: str | None = None
    message: str = ""
    text: str = ""


def _requirement_case(report: Report, requirement: RequirementResult, cause: Cause | None) -> _Case:
    area, name, baseline = requirement.area, requirement.id, report.baseline
    if baseline is None:
        counts = report.counts(requirement) and (cause is not None or report.untested_counts)
    else:
        counts = any(item.requirement == name for item in baseline.new)
    if cause is not None:
        kind = "Warning: " if not counts else "New: " if baseline else ""
        message = f"{kind}expected {cause.finding.expected}; actual: {cause.finding.actual}"
        text = unstyle("\n".join(cause_lines(cause)))
        return _Case(area, name, "failure" if counts else "skipped", message, text)
    if baseline and (known := [item for item in baseline.known if item.requirement == name]):
        return _Case(area, name, "skipped", f"Known: {'; '.join(item_lines(known))}")
    if requirement.status == "untested":
        return _Case(area, name, "error" if counts else "skipped", f"Untested, since {requirement.reason}")
    return _Case(area, name, "skipped" if requirement.status == "skip" else None, requirement.reason)


def _cases(report: Report) -> Iterator[_Case]:
    cause_of = {cause.requirement.id: cause for cause in causes(report)}
    for requirement in report.requirements:
        yield _requirement_case(report, requirement, cause_of.get(requirement.id))
    if report.baseline:
        for item in report.baseline.stale:
            place = " in ".join(filter(None, (item.requirement, item.scenario)))
            yield _Case("baseline", f"stale: {place}", "failure", f"Stale: {item}")
        for item in report.baseline.new:
            if item.status == "skip":
                yield _Case("baseline", item.scenario, "failure", f"New: {item}")
        for item in report.baseline.known:
            if item.status == "skip":
                yield _Case("baseline", item.scenario, "skipped", f"Known: {item}")
    for number, objection in enumerate(report.objections, 1):
        yield _Case("run", f"objection {number}", "error", objection)


def _named_apart(cases: Iterable[_Case]) -> Iterator[_Case]:
    """GitLab keeps one case of each name, and may compare names by their ASCII letters and digits alone."""
    seen: Counter[str] = Counter()
    for case in cases:
        key = re.sub("[^0-9A-Za-z]", "-", f"{case.area} {case.name}")
        seen[key] += 1
        yield case if seen[key] == 1 else replace(case, name=f"{case.name} ({seen[key]})")


def render(report: Report) -> str:
    cases = list(_named_apart(_cases(report)))
    tags = Counter(case.tag for case in cases)
    totals = {
        "tests": str(len(cases)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "time": f"{report.seconds:.3f}",
    }
    root = Element("testsuites", totals, name="dsh-tck")  # Jenkins' schema allows no `skipped` here
    suite_name = one_line(f"dsh-tck {report.suite}")
    suite = SubElement(root, "testsuite", totals, name=suite_name, skipped=str(tags["skipped"]))
    properties = SubElement(suite, "properties")
    facts = {"subject": report.subject, "revision": report.revision, "verdict": report.verdict}
    for name, value in (facts | ({"gate": report.gate} if report.gate else {})).items():
        SubElement(properties, "property", name=name, value=one_line(value))
    for case in cases:
        element = SubElement(suite, "testcase", classname=one_line(case.area), name=one_line(case.name))
        if case.tag:
            message = one_line(case.message)
            body = f"{message}\n\n{visible(case.text)}" if case.text else message
            SubElement(element, case.tag, message=message).text = body
    undeclared = [f"Not in the spec: {name}" for name in report.undeclared]
    unseen = [f"In the spec, but never seen: {name}" for name in report.unseen_to_mention]
    SubElement(suite, "system-out").text = "\n".join(map(one_line, [*report.notes, *undeclared, *unseen]))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"
