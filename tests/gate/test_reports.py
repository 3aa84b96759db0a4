import re
from dataclasses import replace
from xml.etree import ElementTree

import jsonschema
import pytest
from click import unstyle

from dsh_tck.config.baseline_file import load_baseline
from dsh_tck.reports import html, json_report, junit, markdown, terminal
from dsh_tck.verdict.baseline import compare
from dsh_tck.verdict.report import Report
from tests.gate.support import (
    FROZEN,
    HOSTILE,
    MUST,
    REQUIREMENTS,
    SCHEMA,
    SHOULD,
    deselected,
    failing,
    passing,
    report_from,
    skipped,
    valid_report,
)

FORMATS = [terminal, json_report, junit, markdown, html]


def gated(*outcomes, untested=("tool.output",)) -> Report:
    report = report_from(failing("a", MUST), skipped("c"), passing("queue.x"), *outcomes, untested=untested)
    return replace(report, baseline=compare(load_baseline(FROZEN / "baseline.toml"), report))


REPORTS = {
    "clean": (report_from(), True),
    "warning": (report_from(failing("a", SHOULD)), True),
    "strict": (report_from(failing("a", SHOULD), strict=True), False),
    "failure": (report_from(failing("a", MUST)), False),
    "untested": (report_from(untested=[MUST]), False),
    "objection": (replace(report_from(), objections=["The run was interrupted."]), False),
    "known": (gated(failing("b", MUST)), True),
    "new": (gated(failing("b", MUST), failing("d", MUST)), False),
    "new-skip": (gated(failing("b", MUST), skipped("d")), False),
    "new-untested": (gated(failing("b", MUST), untested=["tool.output", "turn.closed"]), False),
    "stale": (gated(passing("b")), False),
}


@pytest.mark.parametrize(("report", "holds"), REPORTS.values(), ids=REPORTS)
def test_all_formats_give_the_same_verdict(report, holds):
    assert report.holds == valid_report(json_report.render(report))["holds"] == holds
    suite = ElementTree.fromstring(junit.render(report))[0]
    bad = len(suite.findall("*/failure")) + len(suite.findall("*/error"))
    assert (bad == 0, bad) == (holds, int(suite.get("failures")) + int(suite.get("errors")))
    assert markdown.render(report).startswith("## ✅" if holds else "## ❌")
    assert f'<header class="{"pass" if holds else "fail"}">' in html.render(report)


def test_the_schema_describes_every_member_and_still_takes_a_version_1_report():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    report = valid_report(json_report.render(REPORTS["new"][0]))
    assert report.keys() == SCHEMA["properties"].keys()
    scenario = report["scenarios"][1]
    values = {
        "requirement": report["requirements"][0],
        "scenario": scenario,
        "finding": scenario["findings"][0],
        "row": scenario["timeline"][0],
        "item": report["baseline"]["new"][0],
    }
    for name, value in values.items():
        assert value.keys() == SCHEMA["$defs"][name]["properties"].keys()
    assert valid_report((FROZEN / "report.json").read_text())["version"] == 1


@pytest.mark.parametrize("renderer", FORMATS)
def test_every_format_shows_what_is_known_new_and_stale(renderer):
    text = renderer.render(gated(passing("b"), failing("fresh", "turn.closed"))).lower()
    for expected in ("known", "not built yet", "new", "fresh", "stale", "now passes"):
        assert expected in text


def test_a_green_gate_comes_first_and_last_with_no_failure_in_full():
    lines = unstyle(terminal.render(REPORTS["known"][0])).strip().splitlines()
    assert lines[0].startswith("GATE PASSED")
    assert lines[-1].startswith("GATE PASSED")
    assert not any("Expected" in line for line in lines)


def test_a_red_gate_explains_the_new_scenario_and_not_the_known_one():
    assert "Scenario  d: " in terminal.render(REPORTS["new"][0])


def test_what_a_passing_scenario_had_no_occasion_to_test_counts_only_in_a_whole_run():
    ran = replace(passing("a"), requirements=(MUST,))
    assert report_from(ran, deselected("b"), untested=[MUST]).conformant
    assert not report_from(ran, passing("b"), untested=[MUST]).conformant


def hostile():
    outcome = failing(HOSTILE, MUST, text=HOSTILE, session=HOSTILE)
    report = gated(replace(outcome, undeclared=frozenset({HOSTILE})), skipped("d", HOSTILE))
    return replace(report, subject=HOSTILE, notes=[HOSTILE], objections=[HOSTILE])


@pytest.mark.parametrize("renderer", FORMATS)
def test_controls_and_surrogates_are_spelt_out(renderer):
    text = re.sub("\x1b\\[\\d+m", "", renderer.render(hostile()))
    assert not re.search("[\x00\x1b\r\u202e\ud800]", text)
    assert "\\ud800" in text


def test_markup_stays_text():
    report = hostile()
    assert "<img src=x>" in ElementTree.fromstring(junit.render(report)).find(".//failure").text
    assert "<img" not in html.render(report)
    outside_code = re.sub(r"(?ms)^(`{3,})text$.*?^\1`*$", "", markdown.render(report))
    assert "img" in outside_code
    assert not re.search(r"(?<!\\)(<img|<script|\[a|`)", outside_code)
    assert valid_report(json_report.render(report))["subject"].endswith("\u202e\\ud800")


def test_reports_stay_small_when_everything_fails():
    names, text = list(REQUIREMENTS), '"<&' * 133
    outcomes = (failing(f"s{n}", *(names * 3)[n : n + 8], text=text, rows=24) for n in range(190))
    report = report_from(*outcomes)
    assert len(report.fix_first) > 100
    page = html.render(report)
    assert len(page.encode()) < 5_000_000
    assert page.count(" offender") > 190
    assert len(markdown.render(report).encode()) < 2**20


def test_a_summary_that_would_not_fit_says_that_it_is_cut():
    report = report_from(failing("a", *REQUIREMENTS, text="é" * 5000))
    text = markdown.render(report)
    assert len(text.encode()) < 2**20
    assert markdown.CUT_SHORT in text
