"""The report as Markdown, for a job summary or a comment."""

import re
from collections.abc import Iterable, Iterator

from click import unstyle

from dsh_tck.core.text import one_line
from dsh_tck.core.wire import clip
from dsh_tck.reports.causes import (
    IMPACT_WORDS,
    advice,
    baseline_groups,
    causes,
    describe_revision,
    untested_lines,
)
from dsh_tck.reports.terminal import MAX_CAUSES_IN_FULL, cause_lines
from dsh_tck.verdict.report import Report

MAX_BYTES = 1_000_000  # GitHub drops a job summary of more than 1 MiB
CUT_SHORT = "*Cut short to fit a job summary. The JSON report has everything.*"


def _text(text: str) -> str:
    """Escaped so that it can be neither markup nor a link."""
    return re.sub(r"[\\`*_\[\]<>&|~#$!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", one_line(clip(text, 2000)))


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _section(title: str, lines: list[str], *, folded: bool = False) -> Iterator[str]:
    if lines and folded:
        yield f"<details><summary>{title}</summary>\n\n{_fenced(map(one_line, lines))}\n\n</details>"
    elif lines:
        yield f"### {title}\n\n{_fenced(map(one_line, lines))}"


def _blocks(report: Report) -> Iterator[str]:
    headline, _, tally = (report.gate or report.verdict).partition(": ")
    yield f"## {'✅' if report.holds else '❌'} {_text(headline)}"
    yield _text(tally)
    if report.gate:
        yield f"Without the baseline: {_text(report.verdict)}"
    revision = describe_revision(report.revision, report.detection)
    yield _fenced([one_line(clip(report.subject, 2000)), one_line(f"{revision}, {report.seconds:.1f} s")])
    yield from (
        f"> {_text(text)}" for text in filter(None, [*report.objections, *report.notes, advice(report)])
    )
    groups = baseline_groups(report)
    yield from _section("New", groups.get("New", []))
    yield from _section("Stale", groups.get("Stale", []))
    for rank, cause in enumerate(causes(report), 1):
        if rank == 1:
            yield "### Warnings" if report.holds else "### Fix first"
        requirement, impact = cause.requirement, IMPACT_WORDS[cause.requirement.impact]
        yield (
            f"**{rank}. {requirement.level} {_text(requirement.id)}** ({impact})\n\n"
            + _fenced(map(unstyle, cause_lines(cause, in_full=rank <= MAX_CAUSES_IN_FULL)))
        )
    yield from _section("Untested", untested_lines(report))
    yield from _section("Known", groups.get("Known", []), folded=True)
    yield from _section("Not in the spec", report.undeclared, folded=True)
    yield from _section("In the spec, but never seen", report.unseen_to_mention, folded=True)


def render(report: Report) -> str:
    blocks, room = [], MAX_BYTES
    for block in _blocks(report):
        size = len(block.encode()) + 2
        if size <= room:
            blocks.append(block)
            room -= size
        elif CUT_SHORT not in blocks:
            blocks.append(CUT_SHORT)
    return "\n\n".join(blocks) + "\n"
