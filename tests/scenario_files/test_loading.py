"""What is wrong with a file is found before any server starts."""

import pytest
from jsonschema import Draft202012Validator

from dsh_fake_llm import script_schema
from dsh_tck.core.errors import UsageError
from dsh_tck.scenario_file import load_scenarios, scenario_schema
from tests.scenario_files.support import EXAMPLES

HELLO = (EXAMPLES / "scenarios/hello.yaml").read_text()
HELD = "{prompt: A, replies: [{text: a, hold: g}]}"
CHILDREN = (
    "{prompt: A, replies: [{calls: [{delegate: L, replies: [{text: l, hold: l}]},"
    " {delegate: R, replies: [{text: r, hold: r}]}]}, {text: done, hold: done}]}"
)


def load(tmp_path, steps, rest=""):
    """The steps start on line 3."""
    path = tmp_path / "mine.yaml"
    path.write_text("version: 1\nsteps:\n" + "".join(f"- {step}\n" for step in steps) + rest)
    return load_scenarios([path])


def test_the_schema_has_the_replies_of_the_fake():
    """The published file stands alone, for editors, so it holds a copy."""
    Draft202012Validator.check_schema(scenario_schema())
    ours, fakes = scenario_schema()["$defs"], script_schema()["$defs"]
    for name in fakes.keys() - {"script"}:
        assert ours["named_call" if name == "call" else name] == fakes[name]


def test_a_folder_is_its_yaml_files_and_none_is_unconfined(tmp_path):
    for name in ("b.yml", "a.yaml", "._a.yaml", "notes.txt"):
        (tmp_path / name).write_text(HELLO)
    scenarios = load_scenarios([tmp_path, tmp_path / "a.yaml"])
    assert [(s.id, s.process, s.unconfined) for s in scenarios] == [
        ("file.a", "exclusive", False),
        ("file.b", "exclusive", False),
    ]


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="holds no"):
        load_scenarios([tmp_path])


def test_two_files_cannot_share_an_id(tmp_path):
    (tmp_path / "a.yaml").write_text(HELLO)
    (tmp_path / "b.yaml").write_text(f"id: a\n{HELLO}")
    with pytest.raises(UsageError, match=r"b\.yaml:1: .*a\.yaml is also named file\.a"):
        load_scenarios([tmp_path])


@pytest.mark.parametrize(
    ("steps", "rest", "message"),
    [
        (["{promt: A, replies: [a]}"], "", '3: unknown key "promt"; did you mean prompt?'),
        (["{prompt: A}"], "", "3: an item of steps needs replies"),
        (["{prompt: A, replies: [4]}"], "", "not 4; put it in quotes"),
        (["{prompt: A, replies: [Note: this]}"], "", 'Quote a text that holds ": "'),
        (["{prompt: A, replies: [{fault: timeout}]}"], "", "3: fault must be one of reset-before"),
        (["{prompt: A, replies: [{calls: [{name: t, arguments: {v: 1.10}}]}]}"], "", "3: 1.10 is ambiguous"),
        (["{prompt: ' ', replies: [a]}"], "", "3: a prompt must start with text"),
        ([HELD, "{prompt: A, session: b, replies: [b]}"], "", '4: "A" is also the prompt on line 3'),
        (["{prompt: A, replies: [{calls: [{delegate: A, replies: [b]}]}]}"], "", "is also the prompt"),
        ([HELD, "reached: h"], "", "4: no reply of an earlier step has `hold: h`"),
        (["open: g", HELD], "", "3: no reply of an earlier step"),
        ([HELD, "open: g", "open: g"], "", "5: the gate g is open already"),
        ([HELD, HELD], "", "4: the gate g already holds the reply on line 3"),
        ([HELD, "idle: main"], "", "4: the session main cannot go idle while the gate g is closed"),
        ([HELD, "{prompt: B, replies: [b], until: idle}"], "", "4: the session main cannot go idle"),
        ([HELD, "idle: b"], "", "4: no earlier step prompts the session b"),
        (
            [HELD, "{prompt: B, replies: [{hold: h}]}", "reached: h"],
            "allow: [overlap]",
            "5: the gate h cannot",
        ),
        (["{prompt: A, replies: [{hold: g}, {hold: h}]}", "reached: h"], "", "while the gate g is closed"),
        ([CHILDREN, "reached: l"], "", "add `allow: [overlap]`"),
        ([CHILDREN, "open: l", "reached: done"], "", "while the gate r is closed, unless"),
        ([HELD, "exit: eof", "open: g"], "", "5: no step can follow `exit`"),
        (["{prompt: A, replies: [a], answer: a, until: sent}", "exit: eof"], "", "3: `exit` may cut"),
        (['junk: \'{"id":1,"method":"shutdown"}\''], "", "3: junk must be one line, and no request"),
        (["junk: {hex: fff}"], "", "3: hex: must be pairs"),
        ([HELD], "expect: [{session: b, never: [idle]}]", "4: the file has no session or child b"),
        ([HELD], "expect: [{never: [turn/ned]}]", "did you mean turn/end?"),
        ([HELD], "expect: [{never: [finished]}]", "it must be an event type"),
        ([HELD], "expect: [{session: main}]", "4: a pattern needs one of"),
    ],
)
def test_a_mistake_in_the_file(tmp_path, steps, rest, message):
    with pytest.raises(UsageError, match=r"mine\.yaml:\d+: ") as caught:
        load(tmp_path, steps, rest)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("steps", "rest"),
    [
        ([CHILDREN, "open: r", "reached: l", "open: l", "reached: done"], ""),
        ([CHILDREN, "reached: l", "reached: r"], "allow: [overlap]"),
        ([HELD, "{prompt: B, session: b, replies: [{hold: h}]}", "reached: h", "reached: g"], ""),
        ([HELD], "expect: [{never: [vendor/heartbeat]}]"),
    ],
)
def test_what_looks_like_a_mistake_but_is_none(tmp_path, steps, rest):
    assert [scenario.id for scenario in load(tmp_path, steps, rest)] == ["file.mine"]
