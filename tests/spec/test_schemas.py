import jsonschema
import pytest

import dsh_spec
from dsh_spec.builtin import read_layers
from tests.official.releases import REVISION_OF
from tests.spec.samples import example, official_frames, parts, route


def test_examples_hold_for_us_and_for_a_plain_validator(spec):
    for name in spec.schema_names:
        schema = spec.schema(name)
        plain = jsonschema.Draft202012Validator(schema)
        assert schema["examples"] and schema["invalidExamples"], name
        for value in schema["examples"]:
            assert plain.is_valid(value), (name, value)
            assert (spec.violations(name, value), spec.undeclared(name, value)) == ([], set()), name
        for value in schema["invalidExamples"]:
            assert not plain.is_valid(value), (name, value)
            assert spec.violations(name, value), (name, value)


def test_official_frames_are_valid_and_fully_declared(spec):
    for frame in official_frames(spec.revision):
        if "method" in frame:
            checks = list(parts(frame, *route(frame)))
        else:
            checks = [("jsonrpc/response", frame)]
            checks += [(f"result/{frame['id']}", frame["result"])] if "result" in frame else []
        for name, value in checks:
            assert (spec.violations(name, value), spec.undeclared(name, value)) == ([], set()), frame


def test_every_core_event_and_notification_was_seen_on_an_official_release(spec):
    routes = {route(frame) for frame in official_frames(spec.revision) if "method" in frame}
    assert spec.notifications == {method for method, _ in routes}
    assert spec.events - spec.optional_events <= {event_type for _, event_type in routes}


def test_every_method_has_a_result(spec):
    assert {f"result/{method}" for method in spec.methods} <= set(spec.schema_names)


def test_releases_map_to_their_revisions():
    known = {release: name for name in dsh_spec.revisions() for release in dsh_spec.load(name).releases}
    assert known == REVISION_OF


def test_traits_agree_with_the_schemas(spec):
    traits = spec.traits
    assert (traits["streaming"] == "chunk-events") == ("assistant/chunk" in spec.events)
    assert (traits["session-control"] == "present") == ("session/resume" in spec.methods)
    assert traits["tool-result"] == example("common/tool-result-message", spec.revision)["role"] + "-role"
    has_effort = "reasoningEffort" in spec.schema("params/initialize")["properties"]
    assert (traits["reasoning-effort"] == "checked") == has_effort


def test_an_event_schema_leaves_the_envelope_alone(spec):
    for event_type in spec.events:
        bare = {"type": event_type, "seq": "first", "surfaceOp": "append"}
        assert spec.violations(f"event/{event_type}", bare) == []


def test_a_caller_cannot_change_the_cached_spec():
    spec = dsh_spec.load("0.1.0")
    spec.schema("block/text")["required"].clear()
    assert dsh_spec.load("0.1.0") is spec
    assert spec.schema("block/text")["required"] == ["type", "text"]


def test_unknown_names_are_explained():
    with pytest.raises(dsh_spec.SpecError, match=r"0\.3 is neither a revision \(0\.1\.0, 0\.1\.2"):
        dsh_spec.load("0.3")
    with pytest.raises(dsh_spec.SpecError, match="has no schema event/assistant/chunk"):
        dsh_spec.load("0.1.5").schema("event/assistant/chunk")


@pytest.fixture
def layer(tmp_path):
    def write(settings, files):
        base = {"base/revision.toml": "releases = []", "base/block/a.json": '{"x": {"y": 1, "z": 2}}'}
        top = {f"top/{name}": text for name, text in files.items()}
        top["top/revision.toml"] = f'extends = "base"\nreleases = []\n{settings}'
        for name, text in (base | top).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return read_layers(tmp_path / "top")

    return write


def test_a_patch_merges_into_the_inherited_schema(layer):
    documents = layer("", {"block/a.patch.json": '{"x": {"y": null, "w": [3]}}'}).documents
    assert documents == {"block/a": {"x": {"z": 2, "w": [3]}}}


@pytest.mark.parametrize(
    ("settings", "files", "cause"),
    [
        ('removes = ["block/b"]', {}, "removes block/b, which it does not inherit"),
        ("", {"block/b.patch.json": "{}"}, "patches block/b, which the revision does not inherit"),
        ("remove = []", {}, "unknown key 'remove'"),
    ],
)
def test_a_mistake_in_a_revision_is_named(layer, settings, files, cause):
    with pytest.raises(dsh_spec.SpecError, match=cause):
        layer(settings, files)
