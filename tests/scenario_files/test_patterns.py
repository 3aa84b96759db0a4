import pytest

from dsh_tck.scenario_file.patterns import Seen, miss

KINDS = ["running", "step/start", "vendor/tick", "step/end", "step/start", "step/end", "turn/end", "idle"]
MEMBERS = {"reason": {"kind": "completed"}, "n": 1, "items": [{"a": 1, "b": 2}, {"a": 3}]}
FRAMES = [Seen(at, kind, MEMBERS) for at, kind in enumerate(KINDS)]


@pytest.mark.parametrize(
    ("pattern", "in_sequence", "with_gaps"),
    [
        (["step/start", "step/end", "turn/end"], True, True),
        (["running", "idle"], True, True),
        (["running", "step/start", "step/end", "turn/end"], False, True),
        (["idle", "running"], False, False),
        (["turn/end", "turn/end"], False, False),
        (["tool/call"], False, False),
        ([{"turn/end": {"reason": {"kind": "completed"}}}], True, True),
        ([{"turn/end": {"reason": {"kind": "error"}}}], False, False),
        ([{"turn/end": {"items": [{"b": 2}, {"a": 3}]}}], True, True),
        ([{"turn/end": {"items": [{"a": 3}, {"b": 2}]}}], False, False),
        ([{"turn/end": {"items": []}}], False, False),
        ([{"turn/end": {"n": True}}], False, False),
        ([{"turn/end": {"absent": None}}], False, False),
    ],
)
def test_the_three_modes(pattern, in_sequence, with_gaps):
    assert (miss("in_sequence", pattern, FRAMES) is None) == in_sequence
    assert (miss("with_gaps", pattern, FRAMES) is None) == with_gaps
    assert (miss("never", pattern, FRAMES) is None) != with_gaps


def test_a_miss_says_how_far_the_pattern_came():
    found = miss("with_gaps", ["step/end", "idle", "step/end"], FRAMES)
    assert found == ('no "step/end" as item 3, among: step/end (2 times), idle', 7)
