"""A transcript gets the same findings again: from a file, and however often the driver looks."""

import codecs
import json
import random
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_tck.config.setup import Options, set_up
from dsh_tck.core import transcript as seen
from dsh_tck.core.errors import UsageError
from dsh_tck.core.lines import Channel, Line
from dsh_tck.judge.judge import Judge
from dsh_tck.recording.check import check
from dsh_tck.reports import json_report, terminal
from dsh_tck.running.verdict import report_of
from tests.judge.stored import FILES, NO_SECRETS, Run, judged, parse, parsed, unparse

# Never record this file again: it stands for the files that users have kept.
VERSION_1 = Path(__file__).with_name("version-1.transcript").read_bytes()
VERSION_1_FAILS = {"framing.bounded-output", "rpc.stays-alive", "tool.no-key", "exit.hangs-up"}

# A long transcript repeats what a short one has.
WRONG = [name for name, content in FILES.items() if name.startswith("wrong/") and len(content) < 60_000]


def test_dump_and_load_change_no_outcome():
    assert [name for name in WRONG if Run.of(*parse(unparse(*parsed(name)))) != judged(name)] == []


def look(judge, chance):
    """At anything that the driver might wait for."""
    if not judge.processes:
        return
    sessions = [name for name in judge.process.sessions if name is not None]
    waits = [seen.ForSession(name, chance.random() < 0.5) for name in sessions]
    waits += [seen.ForResponse(at, "at-once") for at in judge.calls if at > judge.process.started_at]
    for wait in (*waits, seen.ForExit("shutdown")):
        judge.missing(wait)
    if chance.random() < 0.2:
        judge.outcome(chance.choice(list(judge.scenarios)), NO_SECRETS)


def judged_with_looks(spec, transcripts, chance):
    run = Run([], [])
    for entries, is_control in transcripts:
        judge = Judge(spec)
        for entry in entries:
            judge.feed(entry)
            if chance.random() < 0.3:
                look(judge, chance)
        (run.controls if is_control else run.reported).extend(judge.outcomes(NO_SECRETS))
    return run


def test_looking_in_between_changes_no_outcome():
    assert [n for n in WRONG if judged_with_looks(*parsed(n), random.Random(n)) != judged(n)] == []


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """The report of `dsh-tck check` on these bytes."""
    folder = tmp_path_factory.mktemp("transcripts")
    setup, file = set_up(Options(directory=folder), starts_a_server=False), folder / "transcript"

    def check_bytes(content):
        file.write_bytes(content)
        report = report_of(setup, check([str(file)], setup, complete=False))
        for outcome in report.scenarios:
            terminal.scenario_line(outcome, strict=False)
        return json.loads(json_report.render(report)) | {"seconds": 0}

    return check_bytes


def test_version_1_still_opens(checked):
    requirements = checked(VERSION_1)["requirements"]
    assert {r["id"] for r in requirements if r["status"] == "fail"} == VERSION_1_FAILS
    assert "message.text" in {r["id"] for r in requirements if r["status"] == "pass"}


def test_the_file_of_version_1_has_every_kind_of_entry():
    """A kind that is added later needs a further file, not a change to these."""
    later = Path(__file__).with_name("version-1-later-kinds.transcript").read_bytes()
    transcripts = [*parse(VERSION_1)[1], *parse(later)[1]]
    happenings = [entry.what for transcript in transcripts for entry in transcript.entries]
    assert {type(what) for what in happenings} == set(get_args(seen.Happening))
    assert {type(what.wait) for what in happenings if hasattr(what, "wait")} == set(get_args(seen.Wait))
    assert {what.channel for what in happenings if isinstance(what, Line)} == set(get_args(Channel))
    assert {transcript.is_control for transcript in transcripts} == {True, False}


HARMLESS = {
    "bom": codecs.BOM_UTF8 + VERSION_1,
    "crlf": VERSION_1.replace(b"\n", b"\r\n"),
    "blank-lines": VERSION_1.replace(b"\n", b"\n\n \n"),
    "no-last-line-feed": VERSION_1.rstrip(),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_an_editor_does_to_a_file_changes_nothing(checked, name):
    assert checked(HARMLESS[name]) == checked(VERSION_1)


def edited(old, new):
    assert old in VERSION_1
    return VERSION_1.replace(old, new, 1)


DAMAGED = {
    "only-a-header": (VERSION_1.splitlines()[0], "cut short"),
    "no-transcript": (
        b"\n".join(VERSION_1.splitlines()[:: len(VERSION_1.splitlines()) - 1]),
        "nothing to judge",
    ),
    "cut-in-a-line": (VERSION_1[:-5], "cut short"),
    "cut-after-a-line": (b"".join(VERSION_1.splitlines(keepends=True)[:-3]), "cut short"),
    "later-version": (edited(b"transcript 1 ", b"transcript 2 "), "version 2"),
    "no-version": (edited(b"transcript 1 0.1.0", b"transcript "), "this kit reads 1"),
    "unknown-revision": (edited(b" 0.1.0", b" 9.9.9"), "--spec"),
    "utf-16": (VERSION_1.decode().encode("utf-16"), "UTF-16"),
    "not-utf-8": (edited(b"Began", b"Beg\xffan"), ":3: "),
    "unknown-record": (edited(b'"Began"', b'"Dawned"'), ":3: "),
    "unknown-member": (edited(b'"summary"', b'"gist"'), ":3: "),
    "time-as-text": (edited(b"[0.000,", b'["soon",'), ":3: "),
    "summary-as-number": (edited(b'"summary":"', b'"summary":7,"requirements":"'), "damaged"),
    "unknown-status": (edited(b'"status":"pass"', b'"status":"fine"'), "damaged"),
    "no-process": (edited(b'{"ProcessStarted":{"party":"server"}}', b'{"CleaningUp":{}}'), "damaged"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_with_a_reason(checked, name):
    content, reason = DAMAGED[name]
    with pytest.raises(UsageError, match=reason):
        checked(content)


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(item, (*path, key))


HEADER, *LINES = VERSION_1.splitlines()
ROWS = [json.loads(line) for line in LINES]
# A frame is one text here, and a model request's body is free, so both would only thin the sample out.
PLACES = [path for path in places_in(ROWS) if path and "object" not in path and "Line" not in path[:-2]]


@settings(max_examples=100)
@given(
    st.sampled_from(PLACES), st.sampled_from([None, True, -1, 10**6, 1e999, "x", [], [7], {}, {"object": {}}])
)
def test_any_value_in_the_wrong_place_gives_a_report_or_a_usage_error(checked, path, value):
    parent = rows = [json.loads(line) for line in LINES]
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    try:
        assert checked(b"\n".join([HEADER, *(json.dumps(row).encode() for row in rows)]))["scenarios"]
    except UsageError as error:
        assert "transcript" in str(error)
