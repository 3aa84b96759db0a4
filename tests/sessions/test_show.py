import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import Masker
from dsh_tck.recording.files import open_files
from dsh_tck.sessions.conversation import Part
from dsh_tck.sessions.importing import import_conversation
from dsh_tck.sessions.reading import read_conversation
from dsh_tck.sessions.rows import Rows
from dsh_tck.sessions.scenario_text import scenario_text
from tests.recordings import lines
from tests.sessions.logs import events, write_log
from tests.sessions.support import SECRET, kit

STORY = """session main
turn 1
user Make the file. The key is ***.
thinks I should.
assistant Making it.
calls bash
result made
retries SERVER 503:
assistant It is there.
ended completed
turn 2
user Ask a helper.
calls subagent
session
turn 1
user Check the figures.
assistant They add up.
ended completed
result They add up.
assistant Delegated.
ended completed
turn 3
user Be slow.
queued Be long.
assistant First.
ended completed
turn 4
user Be long.
assistant Cut o
ended max-tokens
turn 5
user Break off.
broken off Doomed words
error STREAM_CLOSED:
ended error
turn 6
user Run dry.
error QUOTA 402:
ended error"""


def shown(*arguments, cwd):
    done = kit("show", *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return [" ".join(re.sub(r"^ *[\d.]+ s", "", line).split()) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("kind", ["recording", "capture", "log"])
def test_each_kind_of_file_tells_the_same_story(stored, tmp_path, kind):
    frames = (line.split(" ", 2)[2] for line in stored[0].read_text().splitlines(True) if line[0] == "<")
    (tmp_path / "capture").write_text("".join(frames))
    told = shown({"recording": stored[0], "capture": "capture", "log": stored[1]}[kind], cwd=tmp_path)
    story = STORY.split("\n")
    assert [line[: len(start)] for line, start in zip(told, story, strict=False)] == story
    assert told[-1] == "Judged as revision 0.1.0: 2 sessions, 7 turns (3 not completed), 0 findings."


def test_a_session_and_a_turn_can_be_chosen(stored, tmp_path):
    chosen = shown(stored[0], "--turn", "3-4", cwd=tmp_path)
    assert [line for line in chosen if line.startswith("user")] == ["user Be slow.", "user Be long."]
    child = shown(stored[0], "--turn", "2", cwd=tmp_path)[4].split()[1]
    assert "user Ask a helper." not in (alone := shown(stored[0], "--session", child[:8], cwd=tmp_path))
    assert "assistant They add up." in alone
    for option, complaint in (
        ("--session=x", "it has main"),
        ("--turn=9", "no turn"),
        ("--turn=x", "a range"),
    ):
        done = kit("show", stored[0], option, cwd=tmp_path)
        assert (done.returncode, complaint in done.stderr) == (2, True)


def test_a_finding_stands_where_it_occurred(tmp_path):
    traffic = lines.recording("aa")
    at = [n for n, line in enumerate(traffic) if b'"assistant/message"' in line][1]
    (tmp_path / "a.rec").write_bytes(b"".join([*traffic[:at], b"< 0.100 Loading...\n", *traffic[at:]]))
    told = shown("a.rec", cwd=tmp_path)
    assert told[told.index("user Prompt 2") + 1] == f"MUST framing.stdout-json (a.rec:{at + 1})"


def test_a_servers_text_stays_text(tmp_path):
    text = f"<script>alert(1)</script> \x1b[2J\n::error::x {SECRET} \ud800 " + "long " * 1000 + "end"
    records = events()
    records[0]["data"]["inserted"][0]["content"][0]["text"] = text
    log = write_log(tmp_path, "<b>", records)
    terminal = kit("show", log, cwd=tmp_path).stdout
    kit("show", log, "--html", "page.html", cwd=tmp_path)
    page = (tmp_path / "page.html").read_text()
    assert [bad for bad in ("\x1b", " ::error::", SECRET, "long end") if bad in terminal] == []
    assert [bad for bad in ("\x1b", "<script>", "<b>", SECRET) if bad in page] == []
    assert "&lt;script&gt;alert(1)" in page
    assert "long end" in kit("show", log, "--full", cwd=tmp_path).stdout


def test_a_page_replaces_no_other_file(stored, tmp_path):
    (tmp_path / "mine.html").write_text("Mine.")
    assert kit("show", stored[0], "--html", "mine.html", cwd=tmp_path).returncode == 2
    assert (tmp_path / "mine.html").read_text() == "Mine."


ODD_VALUES = [b"null", b"7", b'""', b"[]", b"{}", b"[{}]", b"-1", b"1e300", b"9" * 400, b'"error"', b"true"]
VALUE = re.compile(rb'(?<=":)("(?:[^"\\]|\\.)*"|\d+|\{[^{}]*\}|\[[^][]*\])')


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_damage_is_shown_and_imports_or_is_refused(stored, tmp_path_factory, data):
    traffic = stored[0].read_bytes().splitlines(keepends=True)
    for _ in range(data.draw(st.integers(1, 6))):
        at = data.draw(st.integers(1, len(traffic) - 2))
        spans = [match.span() for match in VALUE.finditer(traffic[at])]
        if spans and data.draw(st.booleans()):
            start, end = data.draw(st.sampled_from(spans))
            traffic[at] = traffic[at][:start] + data.draw(st.sampled_from(ODD_VALUES)) + traffic[at][end:]
        else:
            del traffic[at]
    (file := tmp_path_factory.getbasetemp() / "damaged.rec").write_bytes(b"".join(traffic))
    with open_files([str(file)]) as files:
        conversation = read_conversation(files, lambda source: ())
    assert len(list(Rows(Masker({}), in_full=False).of(conversation, Part()))) > 20
    try:
        scenario_text(import_conversation(conversation, Part(), Masker({}), keeps_calls=False), "x.yaml")
    except UsageError as error:
        pytest.fail(str(error))
