"""Filters the frames that the server writes."""

import copy
import json
from collections import Counter, defaultdict

from tests.verdicts.tampering.incoming import READS_LINES, REQUESTS, always
from tests.verdicts.tampering.overrides import wrap

FILTERS = []


class Frame:
    """An outgoing frame, with what is known of its session."""

    def __init__(self, raw, wire):
        self.raw, self.params = raw, raw.get("params", {})
        self.event = self.params.get("event", {})
        self.data = self.event.get("data", {})
        self.session = self.params.get("sessionId", self.params.get("childSessionId"))
        self.error = raw.get("error")
        self.kind = self.event.get("type") or raw.get("method")
        if self.kind is None:
            method, self.session = REQUESTS.get(json.dumps(raw["id"]), (None, None))
            self.kind = f"{'result' if 'result' in raw else 'error'} {method}"
        elif self.kind == "session.status":
            self.kind = self.params["status"]
        elif self.kind == "agent/inbox/spliced":
            self.kind = "receipt" if self.data["inserted"] else "claim"
        elif self.kind == "assistant/chunk":
            self.kind = self.data["chunk"]["type"]
        elif self.kind == "subagent.started":
            wire.parents[self.session] = self.params["parentSessionId"]
        self.parent = wire.parents.get(self.session)
        self.grandparent = wire.parents.get(self.parent)
        self.seen = wire.seen[self.session]
        self.seen[self.kind] += 1
        wire.total[self.kind] += 1
        self.total, self.count = wire.total, wire.total[self.kind]
        self.turn = self.seen["turn/start"]
        self.is_first_session = self.session == next(filter(None, wire.seen), None)
        if self.kind == "turn/end":
            wire.outcomes[self.session] = self.data["reason"]["kind"]
        self.outcome = wire.outcomes.get(self.session)

    def is_a(self, kinds):
        return not {self.kind, "*", "event" if self.event else "*"}.isdisjoint(kinds.split(", "))

    def copy(self):
        twin = object.__new__(Frame)
        raw = copy.deepcopy(self.raw)
        params = raw.get("params", {})
        event = params.get("event", {})
        vars(twin).update(vars(self), raw=raw, params=params, event=event, data=event.get("data", {}))
        twin.error = raw.get("error")
        return twin


class Wire:
    """Sends each line through the filters. Events are then numbered afresh, unless a tamper set `seq`."""

    def __init__(self):
        self.parents, self.outcomes = {}, {}
        self.seen, self.total = defaultdict(Counter), Counter()
        self.next_seq, self.next_own_seq = Counter(), Counter()

    def lines(self, line):
        frames = [Frame(json.loads(line), self)]
        if frames[0].event:
            session, own_seq = frames[0].session, frames[0].event["seq"]
            if session not in self.next_own_seq:  # room for the events that an earlier process added
                self.next_seq[session] = 99 * own_seq
            self.next_seq[session] += own_seq - self.next_own_seq[session]  # the server's own jumps stay
            self.next_own_seq[session] = own_seq + 1
            frames[0].event["seq"] = None
        for apply in FILTERS:
            frames = [
                out for frame in frames for out in ([frame] if isinstance(frame, str) else apply(frame))
            ]
        return [frame if isinstance(frame, str) else self.spell(frame) for frame in frames]

    def spell(self, frame):
        if frame.event:
            seq = self.next_seq[frame.session]
            self.next_seq[frame.session] += 1
            if callable(frame.event.get("seq")):
                frame.event["seq"] = frame.event["seq"](seq)
            elif frame.event.get("seq", 0) is None:
                frame.event["seq"] = seq
        return getattr(frame, "spelling", json.dumps)(frame.raw)


WIRE = Wire()


def _write_filtered(write_line, stdout, line):
    for filtered in WIRE.lines(line):
        write_line(stdout, filtered)


WRITES_FRAMES = READS_LINES, wrap("stdio.Stdout.write_line", _write_filtered)


def _adding(apply):
    return WRITES_FRAMES, lambda: FILTERS.append(apply)


def replace(kinds, replacement, when=always):
    """`replacement` returns the frames, or raw lines, to write in a frame's place."""
    return _adding(lambda f: replacement(f) if f.is_a(kinds) and when(f) else [f])


def change(kinds, modify, when=always):
    return replace(kinds, lambda frame: (modify(frame), [frame])[1], when)


def drop(kinds, when=always):
    return replace(kinds, lambda frame: [], when)


def twice(kinds, when=always):
    return replace(kinds, lambda frame: [frame.copy(), frame], when)


def delay(kinds, until, when=always, *, ahead=False):
    """Holds frames back until just after, or `ahead` of, the next frame of their session of another kind."""
    held = defaultdict(list)

    def apply(frame):
        if frame.is_a(kinds) and when(frame):
            held[frame.session].append(frame)
            return []
        released = held.pop(frame.session, []) if frame.is_a(until) else []
        return [*released, frame] if ahead else [frame, *released]

    return _adding(apply)


def renumber(kinds, convert, when=always):
    """Events get `convert(seq)`, on top of what other tampers do to it."""

    def modify(frame):
        if "seq" in frame.event:
            earlier = frame.event["seq"] or (lambda seq: seq)
            frame.event["seq"] = lambda seq: convert(earlier(seq))

    return change(kinds, modify, when)


def has_code(code):
    """A `when` for error responses."""
    return lambda frame: frame.error is not None and frame.error["code"] == code


def succeed(frame):
    """Turns an error response into an empty result."""
    del frame.raw["error"]
    frame.raw["result"] = {}


def sibling(frame, event_type, **data):
    """A new event of the same session."""
    new = frame.copy()
    new.kind, new.data = event_type, data
    new.event = {"type": event_type, "seq": None, "time": 1_800_000_000_000, "data": data}
    new.params = {"sessionId": frame.session, "event": new.event}
    new.raw = {"jsonrpc": "2.0", "method": "session.event", "params": new.params}
    return new


def notification(method, **params):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params})


def status(frame, value):
    return notification("session.status", sessionId=frame.session, status=value)
