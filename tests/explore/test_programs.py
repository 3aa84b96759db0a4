"""Generation and shrinking, with no server."""

from itertools import islice

import pytest

from dsh_tck.explore.program import as_scenario, ends_turn, tasks_of, text_of, without_races, without_waits
from dsh_tck.explore.shrinking import shrink
from dsh_tck.explore.strategies import generate

BOTH = {"shell", "subagent"}


@pytest.fixture(scope="module")
def programs():
    return list(islice(generate(1, BOTH), 60))


def test_every_program_is_a_valid_file_that_never_counts_on_overlap(programs):
    for program in programs:
        assert not as_scenario(program).unconfined
        assert "overlap" not in text_of(program)
        assert all(ends_turn(task.data["replies"][-1]) for task in tasks_of(program))


@pytest.mark.parametrize(
    "key", ["session", "reached", "open", "idle", "junk", "exit", "split_at", "fault", "shell", "delegate"]
)
def test_each_stimulus_turns_up(programs, key):
    assert any(f"{key}: " in text_of(program) for program in programs)


def test_tools_that_the_server_lacks_are_left_out():
    assert not any(as_scenario(program).needs for program in islice(generate(1, ()), 15))


def test_a_seed_decides_the_programs():
    first, again, other = (list(islice(generate(seed, BOTH), 8)) for seed in (1, 1, 2))
    assert first == again != other


def test_without_races_every_action_is_waited_for(programs):
    first, second = ({"prompt": name, "replies": [{"text": name, "hold": name}]} for name in "ab")
    assert without_races([first | {"until": "sent"}, second, {"open": "a"}, {"open": "b"}]) == [
        *(first, {"reached": "a"}, second),
        *({"open": "a"}, {"reached": "b"}, {"open": "b"}, {"idle": "main"}),
    ]
    for program in programs[:20]:
        assert as_scenario(without_races(program)).runs_turns == as_scenario(program).runs_turns


def test_a_failure_that_needs_its_race_keeps_it(programs):
    def races(program):
        return any(step.get("until") == "sent" for step in program)

    *_, smallest = shrink(next(filter(races, programs)), races)
    assert [sorted(step) for step in smallest] == [["prompt", "replies", "until"]]


def test_shrinking_keeps_just_what_fails(programs):
    def holds_a_child(program):
        gates = {hold.gate for task in tasks_of(program) if task.parent for hold in task.holds()}
        return any(step.get("open") in gates for step in program)

    *_, smallest = shrink(next(filter(holds_a_child, programs)), holds_a_child)
    prompt, opening = without_waits(smallest)
    assert (list(prompt), prompt["prompt"], list(opening)) == (
        ["prompt", "replies"],
        "Prompt {marker}.",
        ["open"],
    )
    delegating, answer = prompt["replies"]
    assert (list(delegating), len(delegating["calls"]), type(answer)) == (["calls"], 1, str)
