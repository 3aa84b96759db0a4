"""Uses the HTML report in headless Chromium, from a second page that frames it."""

import html as markup
import json
import os
import re
import shutil
import subprocess

import pytest

from dsh_tck.reports import html
from tests.gate.support import HOSTILE, MUST, REQUIREMENTS, SHOULD, failing, passing, report_from

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
USER = """<!DOCTYPE html><output id=seen></output><script>
function use(page) {
  const one = (selector) => page.querySelector(selector), all = (s) => [...page.querySelectorAll(s)];
  const rows = () => all(".row").filter((row) => row.checkVisibility()).map((row) => row.id);
  const choose = (name, value) => {
    one(`[name=${name}]`).value = value;
    one("form").dispatchEvent(new Event("input"));
    return rows();
  };
  const seen = {title: page.title, heading: one("h1").textContent, everything: rows().length};
  seen.injected = all("img").length + all("script").length - 1;
  seen.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  seen.lanes = all(".cause[open] .lanes b").map((lane) => lane.textContent);
  seen.lefts = all(".cause[open] .frame > summary > span").map((span) => span.offsetLeft);
  seen.offender = one(".cause[open] .offender pre").textContent;
  const frame = one(".cause[open] .frame:not(.offender)");
  seen.expands = [frame.lastChild.checkVisibility()];
  frame.firstChild.click();
  seen.expands.push(frame.lastChild.checkVisibility());
  one("[value=fail]").click();
  seen.failed = rows();
  seen.inArea = choose("area", "AREA");
  seen.searched = choose("text", "MAX-TOKENS stop");
  one(".cause a[href='#s-b']").click();
  seen.linked = one("#s-b .offender").checkVisibility();
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script><iframe src=report.html width=1100 height=800 onload="use(this.contentDocument)"></iframe>"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    report = report_from(failing("a", MUST, text=HOSTILE + "x" * 300), failing("b", SHOULD), passing("c"))
    (folder / "report.html").write_text(html.render(report), encoding="utf-8")
    (folder / "user.html").write_text(USER.replace("AREA", REQUIREMENTS[MUST].area))
    command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(folder / "user.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(markup.unescape(re.search('<output id="seen">(.*?)</output>', page)[1]))


def test_it_leads_with_the_verdict(seen):
    assert "NOT CONFORMANT to revision 0.1.0" in seen["heading"]


def test_a_servers_markup_is_shown_and_neither_runs_nor_breaks_the_layout(seen):
    assert seen["title"].startswith("NOT CONFORMANT")
    assert (seen["injected"], seen["overflows"]) == (0, False)
    assert seen["offender"].startswith("</pre><img src=x><script>")


def test_each_frame_stands_in_its_lane_and_expands(seen):
    assert [lane.split()[0] for lane in seen["lanes"]] == ["client", "server", "session", "model"]
    client, session, model = seen["lefts"]
    assert client < session < model
    assert seen["expands"] == [False, True]


def test_filters_narrow_by_status_area_and_text(seen):
    assert seen["everything"] == len(REQUIREMENTS) + 4
    assert seen["failed"] == [f"r-{MUST}", f"r-{SHOULD}", "s-a", "s-b"]
    assert seen["inArea"] == [f"r-{MUST}", "s-a"]
    assert seen["searched"] == [f"r-{MUST}"]


def test_a_link_opens_its_scenario_although_a_filter_hid_it(seen):
    assert seen["linked"]
