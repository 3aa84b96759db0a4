"""The report as one HTML file. It is complete without scripts, which only add the filters."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

from dsh_tck.core.findings import Finding
from dsh_tck.core.text import spelt_out
from dsh_tck.judge.outcome import Outcome
from dsh_tck.judge.timeline import Row
from dsh_tck.reports import causes
from dsh_tck.verdict.report import Report

PAGE = Path(__file__).parent / "page"
MAX_BYTES = 4_500_000
MAX_SESSION_LANES = 4
OTHER_SESSIONS = "other sessions"
STATUSES = ("fail", "known", "untested", "skip", "pass")


@dataclass(frozen=True)
class Detail:
    """How much of each failure is drawn."""

    causes: int
    scenarios: int
    findings: int
    rows_before: int
    rows_after: int
    characters: int


DETAILS = (
    Detail(causes=200, scenarios=1000, findings=8, rows_before=18, rows_after=5, characters=4000),
    Detail(causes=40, scenarios=400, findings=2, rows_before=7, rows_after=2, characters=600),
    Detail(causes=20, scenarios=250, findings=1, rows_before=3, rows_after=1, characters=200),
    Detail(causes=10, scenarios=0, findings=1, rows_before=3, rows_after=1, characters=200),
)
"""The first at which the page fits is used."""


@dataclass(frozen=True)
class Timeline:
    lanes: list[str]
    rows: list[tuple[int, Row]]
    """Each with its lane, from 1."""


def _timeline(scenario: Outcome, finding: Finding, detail: Detail) -> Timeline:
    rows = causes.rows_around(scenario, finding, detail.rows_before, detail.rows_after)
    offender_first = sorted(rows, key=lambda row: row.at != finding.at)
    sessions = list(dict.fromkeys(row.lane for row in offender_first if row.lane.startswith("session ")))
    lanes = ["client", "server", *sorted(sessions[:MAX_SESSION_LANES])]
    lanes += [OTHER_SESSIONS] * (len(sessions) > MAX_SESSION_LANES) + ["model"]
    return Timeline(
        lanes, [(lanes.index(r.lane if r.lane in lanes else OTHER_SESSIONS) + 1, r) for r in rows]
    )


def _statuses(report: Report) -> tuple[dict[str, str], dict[str, str]]:
    """Of the requirements and of the scenarios, with `known` for what the baseline covers in full."""
    known = causes.known_items(report)

    def status(own: str, pairs: list[tuple[str, str]]) -> str:
        return "known" if all(pair in known for pair in pairs) else own

    return (
        {r.id: status(r.status, [(r.id, s) for s in r.failed_in or [""]]) for r in report.requirements},
        {
            s.id: status(s.status, [(f.requirement, s.id) for f in s.findings] or [("", s.id)])
            for s in report.scenarios
        },
    )


def _as_text(value: object) -> object:
    return spelt_out(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    """The spec marks code with backticks."""
    parts = enumerate(spelt_out(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)


def _if_it_fits(pieces: Iterable[str]) -> str | None:
    page = bytearray()
    for piece in pieces:
        page += piece.encode()
        if len(page) > MAX_BYTES:
            return None
    return page.decode()


def environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {"timeline_of": _timeline, "IMPACT_WORDS": causes.IMPACT_WORDS}
    pages.globals["style"] = Markup((PAGE / "style.css").read_text(encoding="utf-8"))
    pages.filters["prose"] = _prose
    return pages


def render(report: Report) -> str:
    script = (PAGE / "filters.js").read_text(encoding="utf-8")
    requirement_status, scenario_status = _statuses(report)
    context = {
        "report": report,
        "revision": causes.describe_revision(report.revision, report.detection),
        "causes": causes.causes(report),
        "groups": causes.baseline_groups(report),
        "advice": causes.advice(report),
        "untested": causes.untested_lines(report),
        "known": causes.known_items(report),
        "requirements": {requirement.id: requirement for requirement in report.requirements},
        "requirement_status": requirement_status,
        "scenario_status": scenario_status,
        "tally": Counter(requirement_status.values()),
        "statuses": [s for s in STATUSES if s in {*requirement_status.values(), *scenario_status.values()}],
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    template = environment().get_template("report.html")
    for detail in DETAILS[:-1]:
        if page := _if_it_fits(template.generate(context, detail=detail, is_cut=detail != DETAILS[0])):
            return page
    return template.render(context, detail=DETAILS[-1], is_cut=True)
