"""A program is the steps of a scenario file. The rest of the file follows from them."""

from collections.abc import Iterator

from dsh_tck.config.yaml_file import parse_yaml
from dsh_tck.config.yaml_writer import dump_yaml
from dsh_tck.core.wire import Frame, Json, member
from dsh_tck.scenario_file import scenario_of, scenario_schema
from dsh_tck.scenario_file.outline import Gates, Task
from dsh_tck.scenarios import Scenario

Program = list[Frame]
CAPABILITY_OF_CALL = {"shell": "shell", "delegate": "subagent"}


def tasks_of(program: Program) -> Iterator[Task]:
    for index, step in enumerate(program):
        if "prompt" in step:
            yield from Task.of_step(step, index).family()


def fails(reply: Json) -> bool:
    return isinstance(reply, dict) and ("fault" in reply or not reply.keys() & {"text", "reasoning", "calls"})


def ends_turn(reply: Json) -> bool:
    return not fails(reply) and bool(member(reply, "length") or not member(reply, "calls"))


def without_waits(program: Program) -> Program:
    actions = (step for step in program if not step.keys() & {"reached", "idle"})
    return [{key: value for key, value in step.items() if key != "until"} for step in actions]


def without_races(program: Program) -> Program:
    """The same actions, each followed by every wait that lets the server come to rest."""
    gates, reached, steps = Gates(), set(), []
    for step in without_waits(program):
        steps.append(step)
        if "prompt" in step:
            gates.add(Task.of_step(step, len(steps)))
        elif (hold := gates.closed.pop(step.get("open", ""), None)) and not gates.closed_in(
            hold.task.session
        ):
            steps.append({"idle": hold.task.session})
        for gate in gates.reachable():
            if gate not in reached:
                reached.add(gate)
                steps.append({"reached": gate})
    return steps


def text_of(program: Program, summary: str = "A generated program.") -> str:
    tasks = list(tasks_of(program))
    calls = [call for task in tasks for _, _, call in task.calls()]
    replies = [reply for task in tasks for reply in task.data["replies"]]
    # Whether to retry, and which tools a child gets, are the server's choices.
    child_calls = any(task.parent and any(task.calls()) for task in tasks)
    allowed = {
        "unoffered-tools": child_calls or any("name" in call for call in calls),
        "unused-replies": child_calls or any(map(fails, replies)),
    }
    data = {
        "version": 1,
        "summary": summary,
        "needs": [name for key, name in CAPABILITY_OF_CALL.items() if any(key in call for call in calls)],
        "allow": [name for name, is_needed in allowed.items() if is_needed],
        "markers": bool(tasks),
        "steps": program,
    }
    return dump_yaml({key: value for key, value in data.items() if value})


def as_scenario(program: Program, name: str = "generated") -> Scenario:
    """By way of the text, so that what is played is what is saved."""
    return scenario_of(parse_yaml(text_of(program).encode(), name, scenario_schema()))
