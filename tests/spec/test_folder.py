import json
import re
import shutil

import jsonschema
import pytest

import dsh_spec
from dsh_spec import SpecError
from dsh_spec.diff import diff
from tests.spec.samples import event_frame, example

USER = example("event/user/message")
ASSISTANT = example("event/assistant/message")


def missing(spec, event):
    """The members that an event lacks. The fast check has to agree."""
    violations = spec.violations(f"event/{event['type']}", event)
    assert spec.notification_check("session.event", event["type"])(event_frame(event)) == (not violations)
    return [violation.path[-1] for violation in violations]


def test_an_export_reads_back_the_same(spec, tmp_path):
    dsh_spec.export(spec, tmp_path)
    again = dsh_spec.load(str(tmp_path))
    for attribute in ("revision", "releases", "traits", "requirements", "schema_names"):
        assert getattr(again, attribute) == getattr(spec, attribute)
    assert all(again.schema(name) == spec.schema(name) for name in spec.schema_names)


def test_an_exported_file_works_alone(exported):
    schema = json.loads(exported.path("event/assistant/message").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(ASSISTANT)
    assert not any(map(validator.is_valid, schema["invalidExamples"]))


def test_an_edit_to_a_shared_file_holds_wherever_it_is_used(exported):
    exported.edit("block/text", "required", ["type", "text", "lang"])
    assert missing(exported.load(), USER) == missing(exported.load(), ASSISTANT) == ["lang"]


def test_an_edit_to_a_copy_holds_for_that_file_only(exported):
    exported.edit("event/user/message", "$defs/block:text/required", ["lang"])
    assert (missing(exported.load(), USER), missing(exported.load(), ASSISTANT)) == (["lang"], [])


@pytest.mark.parametrize(
    ("pointer", "member"), [("properties/text", "text"), ("additionalProperties", "lang")]
)
def test_a_forbidden_member_is_named(exported, pointer, member):
    exported.edit("block/text", pointer, False)
    violations = exported.load().violations("block/text", {"type": "text", "text": "", "lang": ""})
    assert violations == [dsh_spec.Violation((member,), "absent", '""')]


def test_a_files_own_definitions_travel_with_it(exported):
    exported.edit("block/text", "$defs", {"tagged": {"required": ["lang"]}})
    exported.edit("block/text", "$ref", "#/$defs/tagged")
    assert missing(exported.load(), USER) == ["lang"]


def test_exporting_again_refreshes_the_copies_and_keeps_the_edits(exported):
    exported.edit("block/text", "required", ["lang"])
    exported.edit("event/user/message", "$defs/block:text/required", ["tone"])
    exported.write("event/vendor/note", {})
    before = exported.load()
    dsh_spec.export(before, exported.root)
    assert diff(before, exported.load()) == []
    copy = json.loads(exported.path("event/assistant/message").read_text())["$defs"]["block:text"]
    assert copy["required"] == ["lang"]


def test_adding_or_removing_a_file_is_enough(exported):
    exported.write("params/session/cancel", {"type": "object"})
    exported.write("event/vendor/note", {"properties": {"data": {"$ref": "#/$defs/common:user-message"}}})
    exported.write("block/video", {"required": ["url"]})
    exported.path("event/step/end").unlink()
    exported.path("block/text").unlink()
    spec = exported.load()
    assert "session/cancel" in spec.methods and "step/end" not in spec.events
    content = [{"type": "text"}, {"type": "video"}]
    assert missing(spec, USER | {"type": "vendor/note", "data": USER["data"] | {"content": content}}) == [
        "url"
    ]


def test_a_copy_outlives_the_file_that_it_came_from(exported):
    exported.path("common/source").unlink()
    assert missing(exported.load(), USER | {"data": USER["data"] | {"source": {}}}) == ["kind"]


def test_declaring_a_member_satisfies_the_closed_check(exported):
    traced = event_frame(USER | {"trace": "t1"})
    assert not exported.load().closed_notification_check("session.event", "user/message")(traced)
    exported.edit("notification/session.event", "properties/event/properties/trace", {"type": "string"})
    assert exported.load().closed_notification_check("session.event", "user/message")(traced)
    assert exported.load().undeclared("event/user/message", USER | {"trace": "t1"}) == set()


def test_a_requirement_needs_only_an_id_a_level_and_a_statement(exported):
    exported.write("requirements.json", {"requirements": [{"id": "a.b", "level": "MUST", "statement": "S"}]})
    (entry,) = exported.load().requirements.values()
    assert (entry.id, entry.revisions, entry.impact) == ("a.b", ("0.1.0",), "other")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_may_be_saved_by_any_editor(exported, encoding):
    for path in list(exported.root.rglob("*.json")):
        text = json.dumps(json.loads(path.read_text()), indent="\t", sort_keys=True)
        path.write_text(text, encoding=encoding, newline="\r\n")
    exported.path("block/._text").write_bytes(b"\x00\x05\x16\x07")
    assert diff(dsh_spec.load("0.1.0"), exported.load()) == []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("block/text", "", "not valid JSON"),
        ("block/text", '{"type": "object",}', "line 1 column"),
        ("block/text", '{"required": [], "required": []}', "'required' appears twice"),
        ("block/text", "[]", "must hold an object"),
        ("block/text", '{"required": "text"}', "not a valid schema at /required"),
        ("block/text", '{"$ref": "http://127.0.0.1:9/text.json"}', "cannot follow '$ref'"),
        ("block/text", '{"$ref": "#/$defs/common:lang"}', "there is no common/lang.json"),
        ("block/text", '{"$schema": "http://127.0.0.1:9/meta"}', "'$schema' must be"),
        ("block/text", '{"items": {"$id": "inner"}}', "'$id' belongs at the top"),
        ("block/text", '{"pattern": "("}', "not a regular expression"),
        ("block/text", '{"$ref": "#/$defs/block:text"}', "goes round in a loop"),
        ("block/text", '{"requierd": []}', "unsupported keyword 'requierd'; did you mean 'required'?"),
        ("block/text", '{"lang": {"type": "string"}}', "members go in 'properties'"),
        ("block/text", '{"const": "\\ud83d"}', "cannot be compiled"),
        ("block/text copy", "{}", "plain ASCII name"),
        ("events/turn/start", "{}", "in one of jsonrpc, params"),
        ("manifest.json", '{"format": 2}', "'format' is 2, and this version reads 1"),
        ("manifest.json", '{"format": 1}', "'revision' is missing"),
        ("requirements.json", '{"requirements": [{"id": "a.b"}]}', "a.b: 'level' is missing"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(exported, name, text, cause):
    exported.write(name, {})
    exported.path(name).write_text(text)
    with pytest.raises(SpecError, match=re.escape(cause)) as raised:
        exported.load()
    assert name in str(raised.value)


@pytest.mark.parametrize("name", ["manifest.json", "requirements.json", "jsonrpc/response"])
def test_a_missing_file_is_named(exported, name):
    exported.path(name).unlink()
    with pytest.raises(SpecError, match=name):
        exported.load()


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_export_leaves_a_foreign_folder_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(SpecError):
        dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_export_replaces_an_earlier_export_and_keeps_other_files(exported):
    (exported.root / "notes.txt").write_text("mine")
    dsh_spec.export(dsh_spec.load("0.1.5"), exported.root)
    assert diff(dsh_spec.load("0.1.5"), exported.load()) == []
    assert (exported.root / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["event/vendor/note", "block/text", "requirements.json"])
def test_export_refuses_to_discard_a_maintainers_work(exported, name):
    exported.write(name, {"title": "mine"})
    with pytest.raises(SpecError, match=f"{name}.* was added or edited by hand"):
        dsh_spec.export(dsh_spec.load("0.1.5"), exported.root)
    assert json.loads(exported.path(name).read_text()) == {"title": "mine"}


def test_export_onto_a_file_says_why_it_cannot(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(SpecError, match=r"cannot export to .*taken: Not a directory"):
        dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path / "taken")


def test_a_requirement_that_names_no_party_has_that_of_its_area(tmp_path):
    spec, folder = dsh_spec.load("0.1.0"), tmp_path / "older"
    dsh_spec.export(spec, folder)
    entries = json.loads((folder / "requirements.json").read_text())["requirements"]
    assert {entry.pop("party") for entry in entries} == {"server", "headless"}
    (folder / "requirements.json").write_text(json.dumps({"requirements": entries}))
    assert dsh_spec.load(folder).requirements == spec.requirements


@pytest.mark.parametrize(
    ("relative", "cause"),
    [
        ("schemas/event/turn/end.patch.json", "takes no patches; make the change in end.json"),
        ("schemas/result/initialize.patch.json", "takes no patches"),
        ("requirements.patch.json", "takes no patches"),
        ("schemas/event/turn/end.yaml", "would not be read"),
        ("schemas/event/turn/note.JSON", "would not be read"),
        ("schemas/event/turn/end.json.patch", "would not be read"),
        ("event/turn/end.json", "belongs in"),
        ("requirements/mine.toml", "belongs in requirements.json"),
        ("schemas/event/turn/end.new.json", "demands the type turn/end"),
    ],
)
def test_an_edit_that_would_be_passed_over_is_refused(exported, relative, cause):
    path = exported.root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(exported.path("event/turn/end").read_text())
    with pytest.raises(SpecError, match=cause):
        exported.load()


def test_notes_and_a_type_that_only_sounds_like_a_patch_are_no_mistake(exported):
    exported.write("event/file.patch", {})
    for name in ("README.md", "schemas/README.md", "intended-breaks.toml"):
        (exported.root / name).write_text("Ours")
    assert "file.patch" in exported.load().events


def test_export_refuses_to_discard_an_edited_manifest(exported):
    exported.edit("manifest.json", "traits/streaming", "ours")
    with pytest.raises(SpecError, match=r"manifest\.json was added or edited by hand"):
        dsh_spec.export(dsh_spec.load("0.1.5"), exported.root)


@pytest.mark.parametrize("is_first", [True, False])
def test_an_export_that_was_killed_half_way_can_be_repeated(exported, tmp_path, is_first):
    newer = dsh_spec.load("0.1.5")
    dsh_spec.export(newer, tmp_path / "whole")
    folder = tmp_path / "first" if is_first else exported.root
    shutil.copytree(tmp_path / "whole/schemas/event", folder / "schemas/event", dirs_exist_ok=True)
    dsh_spec.export(newer, folder)
    assert diff(newer, dsh_spec.load(folder)) == []
