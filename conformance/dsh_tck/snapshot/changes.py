"""How a recording differs from a folder: each distinct change once, and then one excerpt that shows it."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dsh_tck.snapshot.trace import Trace, type_of

CONTEXT, MAX_HUNK_LINES = 2, 30
VERBS = ("revision", "appeared", "vanished", "moved", "changed")


class Difference(NamedTuple):
    verb: str
    subject: str
    """The first word of a line, or the heading of a lane."""
    detail: str = ""


@dataclass(frozen=True)
class Change:
    old: Trace
    new: Trace

    @cached_property
    def differences(self) -> dict[Difference, str]:
        """Each with a lane that has it."""
        old, new = _lanes(self.old), _lanes(self.new)
        found = {Difference("appeared", heading): heading for heading in new.keys() - old.keys()}
        found |= {Difference("vanished", heading): heading for heading in old.keys() - new.keys()}
        for heading in reversed([heading for heading in old if heading in new]):
            found |= dict.fromkeys(_in_a_lane(old[heading], new[heading]), heading)
        if self.old.revision != self.new.revision:
            found[Difference("revision", f"{self.old.revision} -> {self.new.revision}")] = ""
        return found

    def hunks(self, heading: str) -> Iterator[list[str]]:
        old, new = (_lanes(trace).get(heading, []) for trace in (self.old, self.new))
        for group in _matcher(old, new).get_grouped_opcodes(CONTEXT):
            lines = [f"@@ {heading}"]
            for tag, old_from, old_to, new_from, new_to in group:
                lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to] if tag != "equal"]
            yield lines


def _lanes(trace: Trace) -> dict[str, list[str]]:
    lanes: dict[str, list[str]] = {}
    lane: list[str] = []
    for line in trace.lines:
        if type_of(line):
            lane.append(line)
        else:
            lane = lanes.setdefault(line, [])
    return lanes


def _matcher(old: Sequence[str], new: Sequence[str]) -> "difflib.SequenceMatcher[str]":
    return difflib.SequenceMatcher(None, old, new)


def _by_type(lines: Sequence[str]) -> dict[str, list[str]]:
    types = defaultdict(list)
    for line in lines:
        types[line.split()[0]].append(line)
    return types


def _in_a_lane(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    """What is there fewer times has vanished, even if some of its type are left."""
    before, after, steady = _by_type(old), _by_type(new), set()
    for name in before.keys() | after.keys():
        if len(before[name]) != len(after[name]):
            yield Difference("vanished" if len(before[name]) > len(after[name]) else "appeared", name)
        elif Counter(before[name]) == Counter(after[name]):
            steady.add(name)
        else:
            pairs = zip(before[name], after[name], strict=True)
            yield from (Difference("changed", name, _words_changed(a, b)) for a, b in pairs if a != b)
    old, new = ([line for line in lines if type_of(line) in steady] for lines in (old, new))
    for tag, start, end, _, _ in _matcher(old, new).get_opcodes():
        yield from (Difference("moved", line.split()[0]) for line in old[start:end] if tag != "equal")


def _words_changed(old: str, new: str) -> str:
    before, after = old.split(), new.split()
    edits = [opcode for opcode in _matcher(before, after).get_opcodes() if opcode[0] != "equal"]
    if not edits:
        return "white space"
    sides = before[edits[0][1] : edits[-1][2]], after[edits[0][3] : edits[-1][4]]
    return " -> ".join(" ".join(words) or "nothing" for words in sides)


def distinct(changes: Mapping[str, Change]) -> dict[Difference, list[str]]:
    """Each difference with the snapshots that share it, the commonest of each verb first."""
    shared = defaultdict(list)
    for name, change in changes.items():
        for difference in change.differences:
            shared[difference].append(name)
    return dict(sorted(shared.items(), key=lambda item: (VERBS.index(item[0].verb), -len(item[1]), item[0])))


def summary(shared: Mapping[Difference, Sequence[str]], total: int) -> Iterator[str]:
    for (verb, subject, detail), names in shared.items():
        where = f"all {total} snapshots" if len(names) == total > 3 else ", ".join(names)
        yield f"{verb:<10} {subject}{f': {detail}' if detail else ''} (in {where})"


def examples(
    changes: Mapping[str, Change], shared: Mapping[Difference, Sequence[str]]
) -> dict[str, list[str]]:
    """By snapshot, lines of a diff. Together they show each difference once."""
    chosen: dict[str, list[list[str]]] = defaultdict(list)
    for difference, (name, *_) in shared.items():
        heading = changes[name].differences[difference]
        hunk = next((h for h in changes[name].hunks(heading) if _shows(h, difference, heading)), None)
        if hunk is not None and hunk not in chosen[name]:
            chosen[name].append(hunk)
    return {name: [line for hunk in hunks for line in _cut(hunk)] for name, hunks in chosen.items()}


def _shows(hunk: Sequence[str], difference: Difference, heading: str) -> bool:
    edited = (line[1:].split()[0] for line in hunk if line[0] in "+-")
    return difference.subject == heading or difference.subject in edited


def _cut(hunk: list[str]) -> list[str]:
    rest = len(hunk) - MAX_HUNK_LINES
    return [*hunk[:MAX_HUNK_LINES], f"@@ and {rest} more lines"] if rest > 0 else hunk
