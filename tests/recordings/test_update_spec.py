"""`--update-spec` writes what `--closed` finds, and nothing of what was said."""

import json

import pytest

import dsh_spec
from tests.recordings.traffic import TIME, notification, recording_lines, session_traffic

SECRET = "ghp_" + "a1B2" * 9
DATA = {"title": "Quarterly plans", "count": 3, "tags": ["x"], "note": None, "owner": {"name": "Ingrid"}}


def traffic(*events):
    """A turn whose prompt says `zanzibar`, with these events after it."""
    frames = json.loads(json.dumps(list(session_traffic("a"))).replace("Prompt 1", "Fly to zanzibar"))
    sent = [frame["params"]["event"] for _, frame in frames if frame.get("method") == "session.event"]
    frames[1][1]["result"]["serverInfo"]["build"] = 7
    message = sent[-3]["data"]["message"]
    message["content"][0]["lang"] = "en"
    message["content"].append({"type": "video", "url": "https://example.com/holiday"})
    further = [
        notification(
            "session.event", sessionId="a", event={"type": kind, "seq": seq, "time": TIME, "data": data}
        )
        for seq, (kind, data) in enumerate(events, len(sent))
    ]
    asks = "<", {"jsonrpc": "2.0", "id": "q", "method": "ask/user", "params": {"question": "Why?"}}
    return b"".join(
        recording_lines([*frames[:-2], *further, notification("beat", load=1), asks, *frames[-2:]])
    )


@pytest.fixture
def folder(tmp_path):
    dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path / "spec")
    return tmp_path / "spec"


def contents(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.json")}


def update(tck, *events):
    return tck("check", "--spec", "spec", "--closed", "--update-spec", "-", stdin=traffic(*events))


def test_what_was_found_is_declared_as_optional_with_its_types(tck, folder):
    events = ("plan/saved", DATA), ("plan/saved", {"count": 2.5, "note": "n"})
    assert tck("check", "--spec", "spec", "--closed", "-", stdin=traffic(*events))[0] == 1
    assert update(tck, *events)[0] == 0
    assert tck("check", "--spec", "spec", "--closed", "-", stdin=traffic(*events, ("plan/saved", {})))[0] == 0
    listed = tck("diff", "0.1.0", "spec")[1]
    assert (
        "{title: string, count: number, tags: string[], note: null | string, owner: {name: string}}" in listed
    )
    for change in ("lang: new optional member (string)", "block/video:added", "notification/beat:added"):
        assert change in listed
    assert "Breaks clients (1) server-params/ask/user:added" in listed and "Breaks servers" not in listed
    before = contents(folder)
    assert "has gained nothing" in update(tck, *events)[1]
    assert contents(folder) == before


def test_nothing_that_was_said_is_written(tck, folder):
    keyed = {"zanzibar": 1, "/home/ingrid/plan.txt": 1, SECRET: 1, "Ingrid": 1, "kept": SECRET}
    many = {f"key{'abcdefghij'[n // 10]}{n % 10}": 1 for n in range(60)}
    assert (
        update(
            tck, ("plan/saved", DATA | {"detail": keyed, "many": many, "labels": {"acme": 1}, "utf8Size": 1})
        )[0]
        == 0
    )
    written = "".join(contents(folder).values())
    private = ("zanzibar", "ngrid", SECRET, "Quarterly", "holiday", "Why?", "keya1", "acme")
    assert ([word for word in private if word in written], '"kept"' in written, "utf8Size" in written) == (
        [],
        True,
        True,
    )


@pytest.mark.parametrize(
    "name", ["../../escape", "a b", "a/.hidden", "Turn/End", "x.patch", f"a/{SECRET}", "x" * 300]
)
def test_a_type_that_cannot_name_a_file_stays_undeclared(tck, folder, tmp_path, name):
    before = contents(tmp_path).keys()
    code, output = update(tck, (name, {}))
    assert (code, "Declare it by hand" in output) == (1, True)
    assert [name for name in contents(tmp_path).keys() - before if "event" in name or "escape" in name] == []


def test_hand_edits_stay_and_copies_follow(tck, folder):
    text, own = folder / "schemas/block/text.json", folder / "schemas/event/mine.json"
    schema = json.loads(text.read_text()) | {"x-owner": "us", "$defs": {"unused": {"type": "null"}}}
    schema["properties"]["text"]["maxLength"] = 5000
    text.write_text(json.dumps(schema))
    own.write_text('{ "properties": {"data": {"$ref": "#/$defs/block:text"}} }')
    before = contents(folder)
    assert update(tck)[0] == 0
    after = contents(folder)
    schema["properties"]["lang"] = {"type": "string"}
    assert json.loads(text.read_text()) == schema
    assert '"lang"' in after["schemas/event/user/message.json"]
    for name in ("schemas/event/mine.json", "schemas/event/turn/start.json", "requirements.json"):
        assert after[name] == before[name]
    assert "edited by hand" in tck("export", "0.1.0", "spec")[1]
    dsh_spec.export(dsh_spec.load(folder), folder)
    assert "edited by hand" in tck("export", "0.1.0", "spec")[1]


def test_a_member_that_the_client_sent_is_not_the_servers(tck, folder):
    recording = b"".join(recording_lines(session_traffic("a"))).replace(b'"Prompt 1"', b'"Prompt 1","hint":1')
    assert tck("check", "--closed", "-", stdin=recording)[0] == 0
    assert "has gained nothing" in tck("check", "--spec", "spec", "--update-spec", "-", stdin=recording)[1]


def test_it_needs_a_folder(tck):
    code, output = tck("check", "--update-spec", "-", stdin=traffic())
    assert (code, "--update-spec needs --spec DIR" in output) == (2, True)
