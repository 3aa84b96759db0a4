"""Sorts frames into a lane for each session, so that the interleaving of sessions does not count."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from dsh_tck.core.wire import Frame, member, string
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.snapshot.lines import SessionLines, Wording, type_in
from dsh_tck.snapshot.overlap import settle_overlaps
from dsh_tck.snapshot.trace import INDENT, matches

MAX_DEPTH = 32
Family = tuple[list[str], list["Family"]]
"""The lines of a session, and its children's families."""


def session_of(frame: Frame) -> str | None:
    """`subagent.started` and `subagent.finished` go with the child: the parent runs on beside them."""
    params = frame.get("params")
    return string(member(params, "childSessionId")) or string(member(params, "sessionId"))


def session_lanes(
    frames: Iterable[Frame], roots: Sequence[str], wording: Wording, ignored: Collection[str]
) -> Iterator[str]:
    """Roots are numbered as given, children by their lines: the order in which they start is a race."""
    sessions: dict[str | None, SessionLines] = defaultdict(lambda: SessionLines(wording))
    parents: dict[str | None, str | None] = {}
    for frame in frames:
        session = session_of(frame)
        if parent := string(member(frame, "params", "parentSessionId")):
            parents.setdefault(session, parent)
        if not matches(wording.word(type_in(frame)), ignored):
            sessions[session].add(frame)
    children: dict[str | None, list[str]] = defaultdict(list)
    for child, parent in parents.items():
        if child is not None:
            children[parent].append(child)

    def family(session: str, depth: int) -> Family:
        lines = [f"{INDENT}{line}" for line in settle_overlaps(sessions[session].finish())]
        below = children.pop(session, []) if depth < MAX_DEPTH else []
        return lines, sorted(family(child, depth + 1) for child in below)

    for number, root in enumerate(roots, 1):
        yield from _numbered(f"session {number}", family(root, 0))


def _numbered(heading: str, family: Family) -> Iterator[str]:
    lines, children = family
    yield from (heading, *lines)
    for number, child in enumerate(children, 1):
        yield from _numbered(f"{heading}.{number}", child)


def request_lane(calls: Iterable[Call], wording: Wording) -> Iterator[str]:
    """In the order of sending, since a response may come anywhere."""
    yield "requests"
    for call in calls:
        outcome = "error" if call.refused else "result" if call.accepted else "unanswered"
        yield INDENT + wording.words(call.method, outcome, member(call.error, "code"))
