"""How a recording differs from a folder: first in a few lines, then as diffs."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dsh_tck.snapshot.trace import Trace, type_of

CONTEXT, MAX_DIFF_LINES = 2, 60
VERBS = ("revision", "appeared", "vanished", "moved", "changed")


@dataclass(frozen=True)
class Change:
    old: Trace
    new: Trace

    def gist(self) -> set[tuple[str, str]]:
        """Pairs of a verb and what it is said of."""
        before, after = ({type_of(line) or line for line in t.lines} for t in (self.old, self.new))
        common = before & after
        old, new = ([x for x in t.lines if (type_of(x) or x) in common] for t in (self.old, self.new))
        removed, added = set(), set()
        for tag, old_from, old_to, new_from, new_to in _matcher(old, new).get_opcodes():
            if tag != "equal":
                removed.update(old[old_from:old_to])
                added.update(new[new_from:new_to])
        gist = {("appeared", name) for name in after - before} | {("vanished", n) for n in before - after}
        gist |= {("moved", type_of(line) or line) for line in removed & added}
        gist |= {("changed", type_of(line) or line) for line in removed ^ added}
        if self.old.revision != self.new.revision:
            gist.add(("revision", f"{self.old.revision} -> {self.new.revision}"))
        return gist

    def diff(self) -> list[str]:
        """Each hunk is headed by its lane."""
        old, new, lines = self.old.lines, self.new.lines, []
        for hunk in _matcher(old, new).get_grouped_opcodes(CONTEXT):
            first = next(old_from for tag, old_from, *_ in hunk if tag != "equal")
            lines.append(f"@@ {next((x for x in reversed(old[:first]) if not type_of(x)), 'start')}")
            for tag, old_from, old_to, new_from, new_to in hunk:
                lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to] if tag != "equal"]
        cut = len(lines) - MAX_DIFF_LINES
        return lines[:MAX_DIFF_LINES] + [f"@@ and {cut} more lines"] * (cut > 0)


def _matcher(old: Sequence[str], new: Sequence[str]) -> "difflib.SequenceMatcher[str]":
    return difflib.SequenceMatcher(None, old, new)


def summary(changes: Mapping[str, Change]) -> Iterator[str]:
    gists = {name: change.gist() for name, change in changes.items()}
    counts = Counter(pair for gist in gists.values() for pair in gist)
    for pair in sorted(counts, key=lambda pair: (VERBS.index(pair[0]), -counts[pair], pair[1])):
        names = [name for name, gist in gists.items() if pair in gist]
        where = ", ".join(names) if len(names) <= 3 else f"{len(names)} snapshots"
        yield f"{pair[0]:<10} {pair[1]} (in {where})"
