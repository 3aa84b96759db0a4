"""What GitLab shows of a JUnit report, and what Jenkins' schema lets it hold."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from dsh_tck.reports import junit
from dsh_tck.verdict.comparison import Comparison, Item
from tests.gate.support import HOSTILE, MUST, failing, report_from
from tests.gate.test_reports import REPORTS

ALL = {name: report for name, (report, _) in REPORTS.items()}
ALL["hostile"] = report_from(failing("a", MUST, text=HOSTILE))
each_report = pytest.mark.parametrize("report", ALL.values(), ids=ALL)

COUNTS = {"name", "tests", "failures", "errors"}
# The attributes that an element needs, those that it may also have, and its children.
JENKINS = {
    "testsuites": (set(), COUNTS | {"time"}, {"testsuite"}),
    "testsuite": (COUNTS, {"time", "skipped"}, {"properties", "testcase", "system-out"}),
    "properties": (set(), set(), {"property"}),
    "property": ({"name", "value"}, set(), set()),
    "testcase": ({"name"}, {"classname", "time"}, {"failure", "error", "skipped"}),
    "system-out": (set(), set(), set()),
    **dict.fromkeys(("failure", "error", "skipped"), (set(), {"message", "type"}, set())),
}


def parsed(report):
    return ElementTree.fromstring(junit.render(report))


def with_stale(*items):
    return replace(report_from(), baseline=Comparison("baseline.toml", stale=list(items)))


@each_report
def test_jenkins_knows_every_element_and_attribute(report):
    for element in parsed(report).iter():
        needed, allowed, children = JENKINS[element.tag]
        assert needed <= element.attrib.keys() <= needed | allowed
        assert {child.tag for child in element} <= children


@pytest.mark.parametrize("seconds", [0, 0.00001, 1 / 3, 4321.5])
def test_a_time_is_a_plain_decimal(seconds):
    root = parsed(replace(report_from(), seconds=seconds))
    assert all(re.fullmatch(r"\d+\.\d{3}", element.get("time")) for element in (root, root[0]))


@each_report
def test_the_body_starts_with_the_message_since_gitlab_shows_only_the_body(report):
    for result in parsed(report).iterfind("*/testcase/*"):
        assert result.get("message")
        assert result.text.startswith(result.get("message"))


def test_cases_differ_in_their_letters_and_digits_since_gitlab_drops_a_second_of_one_name():
    report = with_stale(
        *(Item("fail", MUST, name, "it passes") for name in ("file.甲", "file.乙", "file.乙"))
    )
    cases = parsed(report).findall("*/testcase")
    keys = {re.sub("[^0-9A-Za-z]", "-", f"{case.get('classname')} {case.get('name')}") for case in cases}
    assert len(keys) == len(cases)


def test_a_case_keeps_its_name_from_run_to_run():
    """Both tools follow a case by its name, and GitLab by that of its suite too."""
    one = with_stale(Item("fail", MUST, "a", "it passes"))
    other = replace(with_stale(Item("fail", MUST, "a", "it was skipped")), revision="0.2.1")
    names = [[element.get("name") for element in parsed(report).iter()] for report in (one, other)]
    assert names[0] == names[1]
