"""The report as a person reads it on a terminal or in a log: causes first, the verdict last."""

import textwrap
from collections.abc import Iterator

from click import style

from dsh_tck.core.text import listed, one_line, visible
from dsh_tck.judge.outcome import Outcome
from dsh_tck.reports.causes import (
    IMPACT_WORDS,
    Cause,
    advice,
    baseline_groups,
    causes,
    rows_around,
    untested_lines,
)
from dsh_tck.verdict.report import Report

MAX_CAUSES_IN_FULL = 10
MAX_KNOWN_LINES = 10
ROWS_BEFORE, ROWS_AFTER = 7, 2
STDERR_LINES = 6
WIDTH = 110


def scenario_line(result: Outcome, *, strict: bool, is_known: bool = False) -> str:
    is_warning = result.status == "fail" and not strict and all(f.level == "SHOULD" for f in result.findings)
    word = "known" if is_known else "warn" if is_warning else result.status
    colour = {"pass": "green", "fail": "red"}.get(word, "yellow")
    detail = ", ".join(finding.requirement for finding in result.findings) or result.reason
    label = style(word.ljust(8), fg=colour)
    return f"{label} {one_line(result.id)} ({result.seconds:.2f} s) {one_line(detail)}".rstrip()


def _filled(text: str, indent: str = "") -> str:
    """Never breaks inside an id, so that it can be searched for and copied."""
    return textwrap.fill(
        one_line(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _label(text: str) -> str:
    return f"   {text:<10}"


def _frames(cause: Cause) -> Iterator[str]:
    rows = rows_around(cause.scenario, cause.finding, ROWS_BEFORE, ROWS_AFTER)
    width = max((len(one_line(row.lane)) for row in rows), default=0)
    for row in rows:
        line = f"{one_line(row.lane):<{width}}  {one_line(row.summary)}"
        yield style(f"     >> {line}", bold=True) if row.at == cause.finding.at else f"        {line}"
    for row in rows:
        if row.at == cause.finding.at and row.text != row.summary and row.text.startswith("{"):
            yield _label("Frame") + one_line(row.text)


def cause_lines(cause: Cause, *, in_full: bool = True) -> Iterator[str]:
    requirement, scenario = cause.requirement, cause.scenario
    yield _filled(requirement.statement, _label("Rule"))
    if in_full:
        yield _filled(requirement.why, _label("Why"))
    yield _filled(f"{scenario.id}: {scenario.summary}" if in_full else scenario.id, _label("Scenario"))
    yield _label("Expected") + one_line(cause.finding.expected)
    yield _label("Actual") + one_line(cause.finding.actual)
    if in_full:
        yield from _frames(cause)
        tail = scenario.stderr.rstrip().split("\n")[-STDERR_LINES:] if scenario.stderr else []
        for number, line in enumerate(tail):
            yield _label("" if number else "stderr") + visible(line)[:300]
    if cause.explains:
        yield _filled(listed(cause.explains), _label("Explains"))
    if cause.also_in:
        yield _filled(listed(cause.also_in), _label("Also in"))
    if scenario.repeat:
        yield _label("Repeat") + one_line(scenario.repeat)


def _causes(report: Report) -> Iterator[str]:
    # Under a green gate these are only warnings, and must not push the verdict out of view.
    in_full = 0 if report.baseline and report.holds else MAX_CAUSES_IN_FULL
    for rank, cause in enumerate(causes(report), 1):
        level, impact = cause.requirement.level, IMPACT_WORDS[cause.requirement.impact]
        heading = f"{rank}. {level} {one_line(cause.requirement.id)}"
        yield f"{style(heading, fg='red' if level == 'MUST' else 'yellow', bold=True)} ({impact})"
        yield from cause_lines(cause, in_full=rank <= in_full)
        yield ""


def _baseline(report: Report) -> Iterator[str]:
    for title, lines in reversed(baseline_groups(report).items()):
        shown = lines[:MAX_KNOWN_LINES] if title == "Known" else lines
        yield style(title, fg="yellow" if title == "Known" else "red", bold=True)
        yield from (_filled(line, " - ") for line in shown)
        if len(shown) < len(lines):
            yield f" - and {len(lines) - len(shown)} more, which the baseline lists"
        yield ""
    if text := advice(report):
        yield text


def render(report: Report) -> str:
    colour = "green" if report.holds else "red"
    lines = [""]
    if report.gate and report.holds:
        lines += [style(one_line(report.gate), fg=colour, bold=True), ""]
    for note in report.notes:
        lines += [style(_filled(note), fg="yellow", bold=True), ""]
    lines += _causes(report)
    for line in untested_lines(report):
        lines += [_filled(line), ""]
    if report.undeclared:
        lines += [
            _filled(f"Not in the spec, which is allowed unless --closed: {listed(report.undeclared)}"),
            "",
        ]
    if report.unseen_to_mention:
        lines += [_filled(f"In the spec, but never seen: {listed(report.unseen_to_mention)}"), ""]
    lines += _baseline(report)
    lines += [style(one_line(f"Objection: {objection}"), fg="red") for objection in report.objections]
    if report.gate:
        lines.append(f"Without the baseline: {one_line(report.verdict)}")
    last = f"{one_line(report.gate or report.verdict)} ({report.seconds:.1f} s)"
    return "\n".join([*lines, style(last, fg=colour, bold=True)])
