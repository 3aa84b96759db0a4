import pytest

from dsh_spec import load
from dsh_spec.diff import diff

NOBODY, CLIENTS, SERVERS = set(), {"clients"}, {"servers"}
BOTH = CLIENTS | SERVERS
STRING = {"type": "string"}


def breaks(old, new):
    return {change.id: change.breaks for change in diff(old, new)}


def test_a_revision_equals_itself(spec):
    assert diff(spec, spec) == []


def test_the_published_breaks_are_named():
    assert breaks(load("0.1.2"), load("0.1.5"))["event/assistant/chunk:removed"] == CLIENTS
    changes = {change.id: change for change in diff(load("0.1.5"), load("0.2.1"))}
    role = changes["common/tool-result-message:role:value-changed"]
    assert role.description == 'role: value was "user", now "tool" (in event/tool/result)'
    assert role.breaks == BOTH
    assert [name for name in changes if "session/wait" in name] == ["method/session/wait:added"]


@pytest.mark.parametrize(
    ("name", "pointer", "value", "change", "broken"),
    [
        ("params/initialize", "properties/seed", STRING, "seed:added-optional", NOBODY),
        ("params/shutdown", "required", ["force"], "force:added-required", CLIENTS),
        ("params/initialize", "properties/maxTokens", ..., "maxTokens:removed", CLIENTS),
        ("params/initialize", "required", ["cwd", "model"], "provider:now-optional", SERVERS),
        ("params/initialize", "properties/maxTokens/minimum", 2, "maxTokens:minimum-narrowed", CLIENTS),
        ("params/initialize", "properties/maxTokens/maximum", ..., "maxTokens:maximum-widened", SERVERS),
        ("params/initialize", "properties/maxTokens/type", "number", "maxTokens:type-widened", SERVERS),
        ("params/initialize", "properties/cwd/pattern", "^/", "cwd:pattern-changed", BOTH),
        ("params/initialize", "additionalProperties", False, "*:forbidden", CLIENTS),
        ("result/shutdown", "properties/uptime", STRING, "uptime:added-optional", NOBODY),
        ("result/shutdown", "required", ["uptime"], "uptime:added-required", SERVERS),
        ("result/session/prompt", "required", [], "messageId:now-optional", CLIENTS),
        ("result/session/prompt", "properties/messageId/type", "integer", "messageId:type-changed", BOTH),
        ("result/shutdown", "oneOf", [{}], "oneOf-changed", BOTH),
        ("notification/session.status", "properties/status/enum", ["idle"], "status:value-narrowed", SERVERS),
        ("notification/session.status", "properties/status/enum", ..., "status:value-widened", CLIENTS),
        ("event/turn/start", "properties/seq", {"minimum": 1}, "seq:minimum-narrowed", SERVERS),
        ("common/source", "allOf/1", ..., "rules-widened", CLIENTS),
        ("common/source", "allOf/0/then/required", ["model"], "(then).provider:now-optional", CLIENTS),
        ("common/usage", "properties/reasoningTokens", ..., "reasoningTokens:removed", CLIENTS),
        ("block/text", "properties/text/minLength", 1, "text:minLength-narrowed", SERVERS),
        ("input/text", "properties/text/minLength", 1, "text:minLength-narrowed", CLIENTS),
    ],
)
def test_one_edit_is_one_change(exported, name, pointer, value, change, broken):
    exported.edit(name, pointer, value)
    assert breaks(load("0.1.0"), exported.load()) == {f"{name}:{change}": broken}


def test_an_edited_copy_is_reported_where_it_stands(exported):
    exported.edit("event/assistant/message", "$defs/common:usage/required", ["inputTokens"])
    assert breaks(load("0.1.0"), exported.load()) == {
        "event/assistant/message:data.usage.outputTokens:now-optional": CLIENTS
    }


@pytest.mark.parametrize(
    ("name", "subject", "when_added"),
    [
        ("event/vendor/note", "event/vendor/note", NOBODY),
        ("notification/vendor.ping", "notification/vendor.ping", NOBODY),
        ("block/video", "block/video", NOBODY),
        ("params/session/cancel", "method/session/cancel", SERVERS),
    ],
)
def test_a_schema_comes_and_goes(exported, name, subject, when_added):
    exported.write(name, {"required": ["x"]})
    assert breaks(load("0.1.0"), exported.load()) == {f"{subject}:added": when_added}
    assert breaks(exported.load(), load("0.1.0")) == {f"{subject}:removed": CLIENTS}


def test_annotations_and_rearrangements_are_no_change(exported):
    exported.edit("block/text", "description", "Words.")
    exported.edit("block/text", "x-owner", "docs")
    exported.edit("block/text", "required", ["text", "type"])
    exported.edit("block/text", "properties/type", {"enum": ["text"]})
    exported.edit("block/text", "$defs", {"words": STRING})
    exported.edit("block/text", "properties/text", {"$ref": "#/$defs/words"})
    exported.edit("requirements.json", "requirements/0/why", "Because.")
    assert diff(load("0.1.0"), exported.load()) == []


def test_a_member_named_like_an_annotation_is_a_member(exported):
    exported.edit("block/text", "properties/title", STRING)
    assert breaks(load("0.1.0"), exported.load()) == {"block/text:title:added-optional": NOBODY}


def test_a_reference_is_followed_under_a_keyword_that_is_not_understood(exported):
    exported.edit("result/shutdown", "not", {"$ref": "#/$defs/common:attachment"})
    before = exported.load()
    exported.edit("common/attachment", "properties/alt", STRING)
    assert breaks(before, exported.load())["result/shutdown:not-changed"] == BOTH


@pytest.mark.parametrize(
    ("before", "after", "kind", "broken"),
    [
        (None, {"level": "MUST"}, "added", SERVERS),
        (None, {"level": "SHOULD"}, "added", NOBODY),
        ({"level": "MUST"}, None, "removed", CLIENTS),
        ({"level": "SHOULD"}, None, "removed", NOBODY),
        ({"level": "SHOULD"}, {"level": "MUST"}, "now-MUST", SERVERS),
        ({"level": "MUST"}, {"level": "SHOULD"}, "now-SHOULD", CLIENTS),
        ({"level": "MUST"}, {"level": "MUST", "statement": "Other."}, "statement-changed", BOTH),
    ],
)
def test_requirements_are_classified_by_level(exported, before, after, kind, broken):
    def having(entry):
        entries = [{"id": "a.b", "statement": "Some."} | entry] if entry else []
        exported.write("requirements.json", {"requirements": entries})
        return exported.load()

    assert breaks(having(before), having(after)) == {f"requirement/a.b:{kind}": broken}
