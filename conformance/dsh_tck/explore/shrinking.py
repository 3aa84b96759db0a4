"""Makes a failing program smaller.

A trial starts a server, so this works on the program's structure, largest pieces first, and takes
tens of trials where shrinking Hypothesis's choices takes hundreds.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from dsh_tck.core.errors import UsageError
from dsh_tck.core.prompt import MARKER
from dsh_tck.core.wire import Json
from dsh_tck.explore.program import Program, as_scenario, ends_turn, tasks_of, without_races, without_waits

_SHRUNK_INSIDE = ("replies", "calls")
_ESSENTIAL = ("prompt", "delegate", "replies", "name", "shell", "reached", "open", "idle", "junk", "exit")
_SUBSTANCE = {"text", "fault", "calls"}


def _without_some(items: list[Json]) -> Iterator[list[Json]]:
    size = len(items) // 2
    while size:
        for start in reversed(range(0, len(items), size)):
            yield items[:start] + items[start + size :]
        size //= 2


def _simpler_items(items: list[Json]) -> Iterator[list[Json]]:
    yield from _without_some(items)
    for index, item in enumerate(items):
        for simpler in _simpler(item) if isinstance(item, dict) else ():
            yield [*items[:index], simpler, *items[index + 1 :]]


def _simpler(item: dict[str, Json]) -> Iterator[Json]:
    """A step, a reply or a call, with one thing less."""
    for key in filter(item.__contains__, _SHRUNK_INSIDE):
        yield from (item | {key: simpler} for simpler in _simpler_items(item[key]))
    for key, value in item.items():
        # A reply with nothing left to say would be a new fault.
        is_last_word = item.keys() & _SUBSTANCE == {key}
        if key not in _ESSENTIAL and not is_last_word:
            dropped = (key, "hold_after") if key == "hold" else (key,)
            yield {name: kept for name, kept in item.items() if name not in dropped}
        if key == "prompt" and value != (plain := f"Prompt {MARKER}."):
            yield item | {key: plain}
        if key == "text" and isinstance(value, list):
            yield item | {key: value[0].replace(", ", ".")}
    if item.keys() == {"text"} and isinstance(item["text"], str):
        yield item["text"]


def _without_loose_ends(program: Program) -> Program:
    """Drops the steps that name a gate or a session which is gone."""
    tasks = list(tasks_of(program))
    gates = {hold.gate for task in tasks for hold in task.holds()}
    known = {"reached": gates, "open": gates, "idle": {task.session for task in tasks}}
    return [step for step in program if all(step[key] in known[key] for key in known.keys() & step)]


def _is_playable(program: Program) -> bool:
    """Whether it is still a program that could have been generated."""
    for task in tasks_of(program):
        *earlier, last = task.data["replies"]
        if any(map(ends_turn, earlier)) or not ends_turn(last):
            return False
    try:
        as_scenario(program)
    except UsageError:
        return False
    return True


def shrink(program: Program, still_fails: Callable[[Program], bool]) -> Iterator[Program]:
    """Yields ever smaller programs that still fail. If the failure needs no race, none of them has one."""
    if still_fails(steady := without_races(program)):
        yield steady
        yield from map(
            without_races,
            _descend(without_waits(program), lambda actions: still_fails(without_races(actions))),
        )
    else:
        # Twice, or the step that makes a race certain would be dropped whenever the race is won.
        yield from _descend(program, lambda smaller: still_fails(smaller) and still_fails(smaller))


def _descend(program: Program, still_fails: Callable[[Program], bool]) -> Iterator[Program]:
    tried: list[Program] = []
    start = 0
    while True:
        for position, simpler in enumerate(islice(_simpler_items(program), start, None), start):
            candidate = _without_loose_ends(simpler)
            if candidate in tried or not _is_playable(candidate):
                continue
            tried.append(candidate)
            if still_fails(candidate):
                # What came before has just been tried; but fewer steps shift every position.
                start = position if len(candidate) == len(program) else 0
                program = candidate
                yield program
                break
        else:
            if start == 0:
                return
            start = 0
