"""Changes the reference from outside: its source as it is imported, or the frames that it writes.

A tamper is a function with no arguments that installs one change before the reference is loaded.
"""

import json
import sys
from collections import Counter, defaultdict
from importlib.machinery import PathFinder, SourceFileLoader

EDITS = defaultdict(list)
FILTERS = []


def edit(module, old, new):
    """Replaces a piece of a module's source, which must stand there exactly once."""

    def install():
        EDITS[f"dsh_reference.{module}"].append((old, new))

    install.edit = module, old
    return install


def insert(module, before, code):
    """Puts lines of code in front of the one that starts with `before`."""
    return edit(module, before, Indented(code, before))


class Indented:
    def __init__(self, code, line):
        self.code, self.line = code, line

    def at(self, indent):
        return f"\n{indent}".join([*self.code.split("\n"), self.line])


class EditingLoader(SourceFileLoader):
    def get_code(self, name):
        source = self.get_source(name)
        for old, new in EDITS[name]:
            assert source.count(old) == 1, f"{old!r} stands {source.count(old)} times in {name}"
            indent = source[: source.index(old)].rpartition("\n")[2]
            source = source.replace(old, new.at(indent) if isinstance(new, Indented) else new)
        helpers = {"sys": sys, "os": sys.modules["os"], "json": json, "time": __import__("time"), "STATE": {}}
        vars(sys.modules[name]).update(helpers)
        return compile(source, self.path, "exec")


class EditingFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in EDITS:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = EditingLoader(name, spec.origin)
        return spec


class Frame:
    """An outgoing frame, with what is known of its session."""

    def __init__(self, raw, wire):
        self.raw, self.params = raw, raw.get("params", {})
        self.event = self.params.get("event", {})
        self.data = self.event.get("data", {})
        self.session = self.params.get("sessionId", self.params.get("childSessionId"))
        self.kind = self.event.get("type") or raw.get("method")
        if self.kind is None:
            method, self.session = wire.requests.get(json.dumps(raw["id"]), (None, None))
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
        self.count = wire.total[self.kind]
        self.turn = self.seen["turn/start"]
        self.is_first_session = self.session == next(filter(None, wire.seen), None)
        if self.kind == "turn/end":
            wire.outcomes[self.session] = self.data["reason"]["kind"]
        self.outcome = wire.outcomes.get(self.session)

    def is_a(self, kinds):
        return not {self.kind, "*", "event" if self.event else "*"}.isdisjoint(kinds.split(", "))

    def copy(self):
        twin = object.__new__(Frame)
        raw = json.loads(json.dumps(self.raw))
        params = raw.get("params", {})
        event = params.get("event", {})
        vars(twin).update(vars(self), raw=raw, params=params, event=event, data=event.get("data", {}))
        return twin


class Wire:
    """Sends each line through the filters. Events are then numbered afresh, unless a tamper set `seq`."""

    def __init__(self):
        self.requests, self.parents, self.outcomes = {}, {}, {}
        self.seen, self.total = defaultdict(Counter), Counter()
        self.next_seq = {}

    def lines(self, line):
        frames = [Frame(json.loads(line), self)]
        if frames[0].event:
            self.next_seq.setdefault(frames[0].session, frames[0].event["seq"])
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


def always(frame):
    return True


def replace(kinds, replacement, when=always):
    """`replacement` returns the frames, or raw lines, to write in a frame's place."""
    return lambda: FILTERS.append(lambda f: replacement(f) if f.is_a(kinds) and when(f) else [f])


def change(kinds, modify, when=always):
    return replace(kinds, lambda frame: (modify(frame), [frame])[1], when)


def drop(kinds, when=always):
    return replace(kinds, lambda frame: [], when)


def twice(kinds, when=always):
    return replace(kinds, lambda frame: [frame.copy(), frame], when)


def delay(kinds, until, when=always):
    """Holds frames back until just after the next frame of their session that is of another kind."""
    held = defaultdict(list)

    def apply(frame):
        if frame.is_a(kinds) and when(frame):
            held[frame.session].append(frame)
            return []
        return [frame, *held.pop(frame.session, ())] if frame.is_a(until) else [frame]

    return lambda: FILTERS.append(apply)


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


def apply(tampers):
    for install in tampers:
        install()
    sys.meta_path.insert(0, EditingFinder)
    if FILTERS:
        from dsh_reference.server import Server
        from dsh_reference.stdio import Stdout

        wire, write_line, handle_request = Wire(), Stdout.write_line, Server.handle_request

        def note_request(self, request_id, method, params):
            session = params.get("sessionId") if isinstance(params, dict) else None
            wire.requests[json.dumps(request_id)] = method, session if isinstance(session, str) else None
            return handle_request(self, request_id, method, params)

        Server.handle_request = note_request
        Stdout.write_line = lambda self, line: [write_line(self, out) for out in wire.lines(line)]
