"""Expected order: matches patterns against the frames of one session."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import dsh_spec
from dsh_tck.config.document import Document
from dsh_tck.core import wire
from dsh_tck.core.transcript import Entry, frames_in
from dsh_tck.core.wire import Json, member, show

MODES = ("in_sequence", "with_gaps", "never")
_OTHER_KINDS = ("running", "idle", "subagent.started", "subagent.finished")
_TYPO_LIKENESS = 0.85


class Seen(NamedTuple):
    at: int
    kind: Json
    members: Json


class Miss(NamedTuple):
    actual: str
    at: int | None


def _kind(frame: Json) -> str:
    return frame if isinstance(frame, str) else str(next(iter(frame)))


@cache
def _known_kinds() -> set[str]:
    return {*_OTHER_KINDS, *(name for r in dsh_spec.revisions() for name in dsh_spec.load(r).events)}


def check(document: Document, index: int, declared: Collection[str]) -> None:
    """Servers may add event types, so only a near miss counts as a typo. It would make `never` pass."""
    pattern = document.data["expect"][index]
    if not pattern.keys() & MODES:
        raise document.error(("expect", index), f"a pattern needs one of {', '.join(MODES)}")
    for mode in MODES:
        for position, kind in enumerate(map(_kind, pattern.get(mode, ()))):
            if kind not in _known_kinds() and kind not in declared:
                close = difflib.get_close_matches(kind.lower(), _known_kinds(), 1, _TYPO_LIKENESS)
                if close or "/" not in kind:
                    kinds = f"it must be an event type or one of {', '.join(_OTHER_KINDS)}"
                    hint = f"did you mean {close[0]}?" if close else kinds
                    raise document.error(
                        ("expect", index, mode, position), f"no frame is {show(kind)}; {hint}"
                    )


def frames_of(entries: Sequence[Entry], session: str) -> Iterator[Seen]:
    """A `subagent.*` notification belongs to both the parent and the child."""
    for at, frame in frames_in(entries):
        method, params = member(frame, "method"), member(frame, "params")
        if session in (member(params, key) for key in ("sessionId", "parentSessionId", "childSessionId")):
            if method == "session.event":
                yield Seen(at, member(params, "event", "type"), member(params, "event", "data"))
            else:
                yield Seen(at, member(params, "status") if method == "session.status" else method, params)


def includes(actual: Json, wanted: Json) -> bool:
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and includes(actual[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        if not isinstance(actual, list) or (actual and not wanted):
            return False
        remaining = iter(actual)
        return all(any(includes(item, value) for item in remaining) for value in wanted)
    return bool(actual == wanted) and isinstance(actual, bool) == isinstance(wanted, bool)


def _matches(seen: Seen, frame: Json) -> bool:
    kind = _kind(frame)
    return seen.kind == kind and (isinstance(frame, str) or includes(seen.members, frame[kind]))


def _prefix_with_gaps(frames: Sequence[Seen], pattern: Sequence[Json]) -> list[Seen]:
    found: list[Seen] = []
    for seen in frames:
        if len(found) < len(pattern) and _matches(seen, pattern[len(found)]):
            found.append(seen)
    return found


def _longest_prefix_in_sequence(frames: Sequence[Seen], pattern: Sequence[Json]) -> Sequence[Seen]:
    def prefix(start: int) -> Sequence[Seen]:
        window = frames[start : start + len(pattern)]
        return window[: next((n for n, s in enumerate(window) if not _matches(s, pattern[n])), len(window))]

    return max(map(prefix, range(len(frames))), key=len, default=[])


def _summary(frames: Sequence[Seen]) -> str:
    runs = ((kind, len(list(run))) for kind, run in groupby(str(seen.kind) for seen in frames))
    return wire.clip(", ".join(kind + f" ({n} times)" * (n > 1) for kind, n in runs) or "none", 400)


def miss(mode: str, pattern: Sequence[Json], frames: Sequence[Seen]) -> Miss | None:
    """How the frames fail the pattern, if they do."""
    kinds = list(map(_kind, pattern))
    named = [seen for seen in frames if seen.kind in kinds]
    found = (_longest_prefix_in_sequence if mode == "in_sequence" else _prefix_with_gaps)(named, pattern)
    is_whole = len(found) == len(pattern)
    if mode == "never":
        return Miss(f"it occurs, among: {_summary(named)}", found[-1].at) if is_whole else None
    if is_whole:
        return None
    lacking = f"no {show(pattern[len(found)])} as item {len(found) + 1}"
    return Miss(f"{lacking}, among: {_summary(named)}", found[-1].at if found else None)
