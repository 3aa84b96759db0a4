"""The script file format."""

import dataclasses
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from dsh_fake_llm import Gate, Reply, Status, ToolCall, Usage, reply_from_data, script_schema

VALIDATOR = Draft202012Validator(script_schema())
GATES = {"slow": Gate("slow")}
MANUAL = Path(__file__).parents[2] / "docs" / "fake-llm.md"


def script_file(reply):
    return {"version": 1, "scripts": [{"prompt": "go", "replies": [yaml.safe_load(reply)]}]}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Hello", Reply("Hello")),
        ("{}", Reply()),
        (
            "{text: [a, b], reasoning: r, length: true, times: 2.0}",
            Reply(("a", "b"), "r", length=True, times=2),
        ),
        ("{hold: slow, hold_after: 0, split: 3}", Reply(hold=GATES["slow"], hold_after=0, split=3)),
        ("{usage: {input_tokens: 1, output_tokens: 2}}", Reply(usage=Usage(1, 2))),
        ("{calls: [{name: a, arguments: {n: 1.5}}]}", Reply(calls=(ToolCall("a", {"n": 1.5}),))),
        ("{fault: reset}", Reply(fault="reset")),
        (
            "{fault: {code: 429, headers: {Retry-After: 0.5}}}",
            Reply(fault=Status(429, "", {"Retry-After": "0.5"})),
        ),
    ],
)
def test_valid_data_becomes_a_reply(written, expected):
    VALIDATOR.validate(script_file(written))
    assert repr(reply_from_data(yaml.safe_load(written), GATES.__getitem__)) == repr(expected)


@pytest.mark.parametrize(
    "written",
    [
        "no",
        "{txet: a}",
        "{text: [1]}",
        "{split: 0}",
        "{hold_after: 1}",
        "{calls: [{arguments: {}}]}",
        "{fault: rest}",
        "{fault: {code: 100}}",
        "{fault: {code: 500, headers: {a b: c}}}",
        '{fault: {code: 500, headers: {a: "b\\n"}}}',
    ],
)
def test_invalid_data_is_rejected(written):
    assert not VALIDATOR.is_valid(script_file(written))


@pytest.mark.parametrize(("name", "kind"), [("reply", Reply), ("call", ToolCall), ("status", Status)])
def test_schema_manual_and_classes_have_the_same_members(name, kind):
    members = {field.name for field in dataclasses.fields(kind)}
    assert set(script_schema()["$defs"][name]["properties"]) == members
    assert members <= set(re.findall(r"`(\w+)`", MANUAL.read_text(encoding="utf-8")))


def test_the_schema_and_the_manuals_examples_are_valid():
    Draft202012Validator.check_schema(script_schema())
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        VALIDATOR.validate(yaml.safe_load(example))


@pytest.mark.parametrize("members", [{"split": 0}, {"times": 0}, {"hold_after": -1}])
def test_a_reply_refuses_impossible_numbers(members):
    with pytest.raises(ValueError, match=f"{next(iter(members))} must be at least"):
        Reply(**members)
