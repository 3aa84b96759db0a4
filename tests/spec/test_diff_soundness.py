"""If a frame tells two specs apart, the diff names the side that the frame would break."""

import copy
import functools

import jsonschema_rs
from hypothesis import given, settings
from hypothesis import strategies as st

import dsh_spec
from dsh_spec.builtin import DATA, read_layers
from dsh_spec.diff import diff
from dsh_spec.keywords import walk
from tests.spec.samples import variants

REVISION = "0.1.5"
DOCUMENTS = read_layers(DATA / "revisions" / REVISION).documents
NAMES = st.sampled_from(["novel", "type", "text", "turn", "seq", "kind", "id"])
LEAVES = st.sampled_from([True, False, {"type": "string"}, {"const": 1}, {"$ref": "#/$defs/common:usage"}])
PARTS = LEAVES | st.builds(lambda name, leaf: {"properties": {name: leaf}}, NAMES, LEAVES)
KEYWORDS = {
    "type": st.sampled_from(["string", "integer", "number", "object", ["string", "null"]]),
    "const": st.sampled_from([True, 1, "append"]),
    "enum": st.sampled_from([[0, 1], ["idle", "error", ""]]),
    "required": st.lists(NAMES, unique=True, max_size=2),
    "pattern": st.just("^a"),
    **dict.fromkeys(["minimum", "maximum", "minLength", "minItems", "maxItems"], st.integers(0, 2)),
    **dict.fromkeys(["items", "additionalProperties", "not", "if", "then", "else"], PARTS),
    **dict.fromkeys(["allOf", "anyOf", "oneOf"], st.lists(PARTS, min_size=1, max_size=2)),
}


def spec_of(documents):
    return dsh_spec.Spec(REVISION, (), {}, {}, documents)


@st.composite
def edited_specs(draw):
    # Editing common/usage, which the edits refer to, could make a loop of references.
    name = draw(st.sampled_from(sorted(DOCUMENTS.keys() - {"common/usage"})))
    document = copy.deepcopy(DOCUMENTS[name])
    for _ in range(draw(st.integers(1, 2))):
        nodes = list(walk(document))
        node = nodes[draw(st.integers(0, len(nodes) - 1))]
        action = draw(st.sampled_from(["set", "drop", "add member", "drop member"]))
        if action == "drop" and node:
            del node[draw(st.sampled_from(sorted(node)))]
        elif action == "drop member" and node.get("properties"):
            del node["properties"][draw(st.sampled_from(sorted(node["properties"])))]
        elif action == "add member":
            node.setdefault("properties", {})[draw(NAMES)] = copy.deepcopy(draw(LEAVES))
        else:
            keyword = draw(st.sampled_from(sorted(KEYWORDS)))
            node[keyword] = copy.deepcopy(draw(KEYWORDS[keyword]))
    return spec_of(DOCUMENTS | {name: document})


@functools.cache
def frames(name):
    return [frame for value in DOCUMENTS[name]["examples"] for frame in (value, *variants(value))]


def witness(name, accepting, refusing):
    """A frame that only one spec accepts. It keeps to what that spec declares, as a right peer does."""
    accepts, other = (
        jsonschema_rs.validator_for(spec.schema(name)).is_valid for spec in (accepting, refusing)
    )
    apart = (frame for frame in frames(name) if accepts(frame) and not other(frame))
    return next(([frame] for frame in apart if not accepting.undeclared(name, frame)), None)


@settings(max_examples=150)
@given(edited_specs(), st.booleans())
def test_no_break_goes_unreported(edited, backwards):
    original = dsh_spec.load(REVISION)
    old, new = (edited, spec_of(DOCUMENTS)) if backwards else (spec_of(DOCUMENTS), edited)
    broken = {party for change in diff(old, new) for party in change.breaks}
    for name in DOCUMENTS:
        if name.startswith("common/") or edited.linked(name) == original.linked(name):
            continue
        by_client = name.startswith(("params/", "input/", "jsonrpc/request"))
        sender, receiver = ("clients", "servers") if by_client else ("servers", "clients")
        assert sender in broken or witness(name, old, new) is None, name
        assert receiver in broken or witness(name, new, old) is None, name
