"""Gives tool calls that overlap one order, since which of them ends first is a race."""

from collections.abc import Iterator, Sequence

from dsh_tck.snapshot.lines import Line

_ENDS_ALL_CALLS = ("status", "turn/", "step/", "assistant/")


def _rank(line: Line) -> tuple[int, int, str]:
    return {"tool/call": 0, "tool/result": 2}.get(line.type, 1), line.call or 0, str(line)


def settle_overlaps(lines: Sequence[Line]) -> Iterator[Line]:
    """From a call until none is open: the calls, then what came in between, then the results.

    A call that overlaps no other is left as it is, and so is a stretch that is out of order itself.
    """
    stretch: list[Line] = []
    open_calls: set[int | None] = set()
    for line in lines:
        stretch.append(line)
        is_orderly = not line.type.startswith(_ENDS_ALL_CALLS)
        if line.type == "tool/call":
            open_calls.add(line.call)
        elif line.type == "tool/result":
            is_orderly = line.call in open_calls
            open_calls.discard(line.call)
        if not (open_calls and is_orderly):
            overlaps = is_orderly and sum(other.type == "tool/call" for other in stretch) > 1
            yield from sorted(stretch, key=_rank) if overlaps else stretch
            stretch, open_calls = [], set()
    yield from stretch
