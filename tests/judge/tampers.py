"""Defects to inject into a right transcript.

A defect replaces some entries. It names them by their place in the right transcript, so two combine freely.
"""

import json
from dataclasses import fields, is_dataclass, replace
from typing import NamedTuple

from dsh_fake_llm import Message
from dsh_tck.core.lines import Line
from dsh_tck.core.transcript import GaveUp, ModelRequest, Waited, frames_in

ALTERED = "altered"
OPPOSITE = {"running": "idle", "idle": "running", "completed": "error", "error": "completed", "ok": "error"}


class Defect(NamedTuple):
    kind: str
    detail: str
    edits: dict
    """For a place, what stands there instead."""

    def __repr__(self):
        return f"<{self.kind} at {sorted(self.edits)}: {self.detail}>"


def name_of(frame):
    params = frame.get("params", {})
    return params["event"]["type"] if "event" in params else frame.get("method", "response")


def _leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _with(value, path, leaf):
    if not path:
        return leaf
    copy = value.copy()
    copy[path[0]] = _with(value[path[0]], path[1:], leaf)
    return copy


def _another(value, at):
    if isinstance(value, bool):
        return not value
    return value + at if isinstance(value, int | float) else OPPOSITE.get(value, f"{ALTERED}-{at}")


def _stdout(data):
    return Line("stdout", data)


def _of_frames(entries):
    frames = dict(frames_in(entries))
    for at, frame in frames.items():
        line, name = entries[at].what, name_of(frame)
        yield Defect("drop", name, {at: []})
        yield Defect("repeat", name, {at: [line, line]})
        yield Defect("cut", name, {at: [_stdout(line.data[: len(line.data) // 2])]})
        yield Defect("corrupt", f"{name} after a log", {at: [_stdout(b"[info] " + line.data)]})
        yield Defect("corrupt", f"{name} not UTF-8", {at: [_stdout(b'{"x":"\xff",' + line.data[1:])]})
        if at + 1 in frames:
            following = entries[at + 1].what
            yield Defect("swap", f"{name} {name_of(frames[at + 1])}", {at: [following], at + 1: [line]})
        for path, value in _leaves(frame):
            altered = json.dumps(_with(frame, path, _another(value, at))).encode()
            yield Defect("alter", f"{name} {'.'.join(map(str, path))}", {at: [_stdout(altered)]})


def _of_the_model(at, exchange):
    request, reply, messages = exchange.request, exchange.reply, list(exchange.request.messages)

    def asked(detail, **changes):
        return Defect("request", detail, {at: [replace(exchange, request=replace(request, **changes))]})

    def replied(detail, **changes):
        return Defect("reply", detail, {at: [replace(exchange, reply=replace(reply, **changes))]})

    yield asked("another model", model=ALTERED)
    yield asked("another limit", max_tokens=7)
    yield asked("a stray result", messages=[*messages, Message("tool", (ALTERED,), call_id=ALTERED)])
    for n, message in enumerate(messages):
        before, after = messages[:n], messages[n + 1 :]
        yield asked(f"no {message.role}", messages=before + after)
        yield asked(f"{message.role} twice", messages=[*before, message, message, *after])
        yield asked(f"{message.role} altered", messages=[*before, replace(message, texts=(ALTERED,)), *after])
    if not reply.fails:
        yield replied("another text", text=["another text"])
        yield replied("another reasoning", reasoning=["another thought"])
        yield replied("another stop", length=not reply.length)
        yield replied("a truncated stream", fault="truncate")


def defects_of(entries):
    """Every defect, by kind."""
    defects = list(_of_frames(entries))
    for at, entry in enumerate(entries):
        if isinstance(entry.what, ModelRequest) and entry.what.kind == "scripted":
            defects += _of_the_model(at, entry.what)
    kinds = dict.fromkeys(defect.kind for defect in defects)
    return {kind: [defect for defect in defects if defect.kind == kind] for kind in kinds}


def _renumbered(what, places):
    if isinstance(what, Waited | GaveUp):
        return replace(what, wait=_renumbered(what.wait, places))
    names = [field.name for field in fields(what)] if is_dataclass(what) else []
    moved = {n: places[old] for n in ("at", "request") if n in names and type(old := getattr(what, n)) is int}
    return replace(what, **moved) if moved else what


def injected(entries, *defects):
    edits = {at: instead for defect in defects for at, instead in defect.edits.items()}
    result, places = [], []
    for at, entry in enumerate(entries):
        places.append(len(result))
        for what in edits.get(at, [entry.what]):
            result.append(entry._replace(what=_renumbered(what, places)))
    return result
