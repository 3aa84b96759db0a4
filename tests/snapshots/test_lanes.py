"""What a trace keeps, and what it normalises away."""

import itertools

import pytest

from dsh_tck.core.secrets import Masker
from dsh_tck.snapshot.changes import Change
from dsh_tck.snapshot.lanes import session_lanes
from dsh_tck.snapshot.lines import Wording
from dsh_tck.snapshot.trace import Trace


def event(kind, session="a", **data):
    return {
        "method": "session.event",
        "params": {"sessionId": session, "event": {"type": kind, "data": data}},
    }


def delta(text):
    return event("assistant/chunk", chunk={"type": "text-delta", "index": 0, "text": text})


def call(call_id):
    return event("tool/call", callId=call_id, name="bash")


def result(call_id):
    return event("tool/result", message={"toolCallId": call_id})


def started(child, parent="a"):
    return {"method": "subagent.started", "params": {"parentSessionId": parent, "childSessionId": child}}


def lanes(*frames, roots=("a",), ignored=()):
    wording = Wording({"Hello": "Hello"}, Masker({"MY_TOKEN": "hunter2-hunter2"}).text)
    return tuple(session_lanes(frames, roots, wording, ignored))


def test_swapping_any_two_events_of_a_session_changes_the_trace():
    frames = [
        event("turn/start"),
        event("my/own"),
        delta("a"),
        call("x"),
        result("x"),
        call("y"),
        result("y"),
    ]
    for first, second in itertools.combinations(range(len(frames)), 2):
        swapped = list(frames)
        swapped[first], swapped[second] = frames[second], frames[first]
        assert lanes(*swapped) != lanes(*frames), (first, second)


def test_sessions_and_children_may_interleave_and_have_any_id():
    one = [started("p"), started("q"), event("x", "p"), event("y", "q"), event("z", "b"), event("w")]
    other = [event("w"), event("z", "b"), started("k"), event("y", "k"), started("l"), event("x", "l")]
    assert lanes(*one, roots="ab") == lanes(*other, roots="ab")
    assert lanes(*one, roots="ab")[2:5] == ("session 1.1", "  subagent.started", "  x")


def test_delta_boundaries_do_not_count_but_the_text_does():
    assert lanes(delta("He"), delta("llo \ud83d"), delta("\ude00")) == lanes(delta("Hello 😀"))
    assert lanes(delta("Hello")) != lanes(delta("Hullo"))


def test_an_ignored_event_does_not_split_deltas():
    assert lanes(delta("a"), event("my/tick"), delta("b"), ignored=["my/*"]) == lanes(delta("ab"))


def test_overlapping_calls_may_end_in_any_order():
    one = lanes(call("x"), event("job"), call("y"), result("x"), result("y"))
    assert one == lanes(call("x"), call("y"), result("y"), event("job"), result("x"))


def test_a_step_that_ends_among_overlapping_calls_shows():
    calls, end = (call("x"), call("y"), result("x")), event("step/end")
    assert lanes(*calls, end, result("y")) != lanes(*calls, result("y"), end)


def test_text_that_the_server_adds_to_a_prompt_stays_out():
    prompt = event("user/message", content=[{"type": "text", "text": "Hello\nYou are an agent."}])
    context = event("user/message", content=[{"type": "text", "text": "Hello"}], source={"kind": "plugin"})
    assert lanes(prompt, context)[1:] == ('  user/message "Hello"', "  user/message from plugin")


@pytest.mark.parametrize(
    "text", ["a\nsession 2", "\x1b[2J", "\ud83d", " # x\r", "\u2028\x85", "", "a" * 9999]
)
def test_any_text_survives_a_file(text):
    trace = Trace("0.1.0", lanes(event(text), delta(text), event("turn/end", reason={"kind": text})))
    stored = trace.render().encode().decode()
    assert Trace.parse(stored, "file") == trace
    assert len(trace.lines) == 4
    assert all(line.isprintable() and len(line) < 200 for line in trace.lines)


def test_secrets_and_ids_are_replaced():
    lines = lanes(delta("hunter2-"), delta("hunter2"), event("job/3a547cf2-e00b-4485-b4fe-e6c3b55b4b0b"))
    assert lines[1:] == ('  assistant/chunk text-delta "***"', "  job/{id}")


@pytest.mark.parametrize("data", [None, 3, [], {"message": 1, "chunk": [], "inserted": {}, "reason": "x"}])
def test_events_of_any_shape_get_a_line(data):
    kinds = [
        "tool/call",
        "tool/result",
        "assistant/chunk",
        "assistant/message",
        "agent/inbox/spliced",
        "turn/end",
    ]
    frames = [event(kind) for kind in kinds]
    for frame in frames:
        frame["params"]["event"]["data"] = data
    assert [line.split()[0] for line in lanes(*frames)[1:]] == kinds


def test_sessions_that_are_each_others_parent_end():
    assert lanes(started("b"), started("a", "b"))[-2:] == ("session 1.1.1", "  subagent.started")


def test_the_gist_of_a_change():
    old = Trace("1", ("session 1", "  gone", "  a", "  b", "  c", "  end ok"))
    new = Trace("2", ("session 1", "  b", "  c", "  a", "  fresh", "  end error"))
    assert Change(old, new).differences.keys() == {
        ("revision", "1 -> 2", ""),
        ("vanished", "gone", ""),
        ("appeared", "fresh", ""),
        ("moved", "a", ""),
        ("changed", "end", "ok -> error"),
    }
