import subprocess
import sys

import jsonschema_rs
import pytest

import dsh_spec
from dsh_spec import Violation
from tests.spec.samples import event_frame, example, official_frames, parts, route, variants

SPEC = dsh_spec.load("0.1.0")
RPC = {"jsonrpc": "2.0", "id": 1}
INITIALIZE = example("params/initialize")


def user_event(*blocks):
    event = example("event/user/message")
    event["data"]["content"] = list(blocks)
    return event


@pytest.mark.parametrize(
    ("name", "value", "violation"),
    [
        ("result/session/prompt", {}, (("messageId",), "a string", "missing")),
        ("result/session/prompt", {"messageId": ""}, (("messageId",), "a non-empty string", '""')),
        ("result/shutdown", None, ((), "an object", "null")),
        ("params/initialize", INITIALIZE | {"maxTokens": 0}, (("maxTokens",), "at least 1", "0")),
        ("params/initialize", INITIALIZE | {"maxTokens": True}, (("maxTokens",), "an integer", "true")),
        ("common/time", 1767225600, ((), "epoch milliseconds (at least 100000000000)", "1767225600")),
        ("jsonrpc/response", RPC, (("result",), "present", "missing")),
        ("jsonrpc/response", RPC | {"id": None, "result": 1}, (("id",), "a string or a number", "null")),
        ("jsonrpc/notification", RPC | {"method": "m"}, (("id",), "absent", "1")),
        (
            "notification/session.status",
            {"sessionId": "s1", "status": "busy"},
            (("status",), '"running" or "idle"', '"busy"'),
        ),
        ("event/user/message", user_event("Hi"), (("data", "content", 0), "an object", '"Hi"')),
        (
            "event/user/message",
            user_event({"type": "text", "text": ["Hi"]}),
            (("data", "content", 0, "text"), "a string", "an array"),
        ),
    ],
)
def test_one_fault_gives_one_violation_in_plain_words(name, value, violation):
    assert SPEC.violations(name, value) == [Violation(*violation)]


def test_violations_are_bounded_and_printable():
    assert len(SPEC.violations("event/user/message", user_event(*["\x1b\ud83d" * 999] * 99))) == 20
    (violation,) = SPEC.violations("result/shutdown", "\x1b\ud83d" * 99_999)
    assert len(violation.actual) <= 80 and violation.actual.isascii() and violation.actual.isprintable()


def test_what_has_no_schema_is_free():
    assert SPEC.violations("event/vendor/note", 7) == []
    assert SPEC.undeclared("event/vendor/note", {"a": 1}) == set()


def test_lone_surrogates_and_huge_integers_are_judged():
    assert SPEC.violations("block/text", {"type": "text", "text": "\ud83d", "\ud83d": 1}) == []
    assert SPEC.violations("event/turn/start", {"data": {"turn": 10**400}}) == []
    assert SPEC.violations("event/turn/start", {"data": {"turn": -(10**5000)}})


def test_nesting_of_any_depth_gets_a_verdict():
    def nested(depth):
        block = {"type": "text", "text": ""}
        for _ in range(depth):
            block = {"type": "tool-result", "toolCallId": "call1", "isError": False, "content": [block]}
        return user_event(block)

    assert SPEC.violations("event/user/message", nested(5)) == []
    deep = nested(50_000)
    assert not SPEC.notification_check("session.event", "user/message")(event_frame(deep))
    assert [found.actual for found in SPEC.violations("event/user/message", deep)] == ["nested too deeply"]
    assert SPEC.undeclared("event/user/message", deep) == set()


def test_undeclared_members_and_types_are_named_by_path():
    event = user_event({"type": "text", "text": "", "lang": "en"}, {"type": "video", "url": "x"})
    assert SPEC.undeclared("event/user/message", event | {"ignorable": True, "trace": {"id": 1}}) == {
        "trace",
        "data.content[].lang",
        "data.content[].type=video",
    }


def test_an_extra_member_of_an_event_is_reported_by_one_schema():
    def on_the_envelope(event):
        return SPEC.undeclared("notification/session.event", event_frame(event | {"trace": 1})["params"])

    assert on_the_envelope(user_event()) == set()
    assert on_the_envelope({"type": "vendor/note", "seq": 0, "data": {"free": 1}}) == {"event.trace"}


def test_undeclared_is_bounded():
    found = SPEC.undeclared("result/shutdown", {f"{number}{'x' * 999}": 1 for number in range(999)})
    assert len(found) == 100 and max(map(len, found)) == 60


def test_the_fast_checks_agree_with_the_parts(spec):
    validators = {name: jsonschema_rs.validator_for(spec.schema(name)) for name in spec.schema_names}
    by_route = {route(frame): frame for frame in official_frames(spec.revision) if "method" in frame}
    for (method, event_type), original in by_route.items():
        is_valid = spec.notification_check(method, event_type)
        is_closed = spec.closed_notification_check(method, event_type)
        assert is_valid(original) and is_closed(original)
        for frame in variants(original, (None, -1, "novel", {})):
            pieces = [(name, value) for name, value in parts(frame, method, event_type) if name in validators]
            valid = all(validators[name].is_valid(value) for name, value in pieces)
            valid = valid and frame["method"] == method
            assert is_valid(frame) == valid, frame
            assert is_closed(frame) == (valid and not any(spec.undeclared(*part) for part in pieces)), frame


def test_a_fast_check_refuses_a_frame_that_it_was_not_built_for():
    broken = event_frame(example("event/turn/start") | {"data": {}})
    assert not SPEC.notification_check("session.event", None)(broken)
    assert not SPEC.notification_check("vendor.ping", None)(broken)
    assert SPEC.notification_check("vendor.ping", None)({"jsonrpc": "2.0", "method": "vendor.ping"})
    assert not SPEC.notification_check("session.status", None)(object())


def test_validators_are_imported_only_when_needed():
    script = """
import sys, dsh_spec
spec = dsh_spec.load("0.2.1")
assert "jsonschema_rs" not in sys.modules
assert not spec.violations("result/shutdown", {}) and "jsonschema" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
