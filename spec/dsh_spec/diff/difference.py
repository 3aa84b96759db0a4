"""A difference between two schemas: where it is and what it does, before asking whom it breaks."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, replace


class Effect(enum.Flag):
    NONE = 0
    NARROWED = enum.auto()
    """Something that was valid may no longer be, which breaks the sender."""
    WIDENED = enum.auto()
    """Something new may be valid, which breaks the receiver."""
    LOST = enum.auto()
    """Something that a client could use is gone, whoever sends it."""
    UNKNOWN = NARROWED | WIDENED


VERBS = {Effect.NARROWED: "narrowed", Effect.WIDENED: "widened", Effect.UNKNOWN: "changed"}


@dataclass(frozen=True)
class Place:
    subject: str
    path: str = ""
    partial: bool = False
    """Other schemas apply to the same value, so a member that is new here may be in use already."""

    def member(self, name: str) -> "Place":
        return self.within(f".{name}" if self.path else name)

    def within(self, step: str) -> "Place":
        return replace(self, path=self.path + step)

    def part(self) -> "Place":
        return replace(self, partial=True)


@dataclass(frozen=True)
class Difference:
    place: Place
    kind: str
    detail: str
    effect: Effect


Differences = Iterator[Difference]


def effect_of(*, narrowed: bool, widened: bool) -> Effect:
    return (Effect.NARROWED if narrowed else Effect.NONE) | (Effect.WIDENED if widened else Effect.NONE)


def unclassified(place: Place, what: str) -> Difference:
    return Difference(place, f"{what}-changed", f"{what} changed, with an unknown effect", Effect.UNKNOWN)
