"""Lists the changes between two specs, and says whom each breaks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dsh_spec.diff.compare import SchemaComparer
from dsh_spec.diff.difference import Difference, Differences, Effect, Place, effect_of, unclassified
from dsh_spec.diff.outline import outline
from dsh_spec.frames import declaring
from dsh_spec.keywords import OPTIONAL
from dsh_spec.spec import Spec

__all__ = ["Change", "diff"]

_SENT_BY_CLIENTS = ("params/", "input/", "client-result/", "jsonrpc/request")
_NOUNS = {
    "event": "core event",
    "notification": "notification",
    "result": "result schema",
    "server-params": "request from the server",
    "client-result": "schema of a client's result",
    "block": "block type",
    "chunk": "chunk type",
    "input": "prompt block type",
    "packed": "stream record type",
}
_WHEN_NEW = {"result": Effect.NARROWED, "client-result": Effect.NARROWED, "server-params": Effect.WIDENED}
"""A result that had no schema was free, and a client has to answer a request. The rest are open sets."""
_MAX_USERS_NAMED = 3


@dataclass(frozen=True)
class Change:
    id: str
    """`SUBJECT:PATH:KIND` or `SUBJECT:KIND`. It has no spaces and does not depend on other changes."""
    subject: str
    """A schema's name, or `method/NAME`, `trait/NAME` or `requirement/ID`."""
    description: str
    breaks: frozenset[str]
    """Among "clients" and "servers", those that were right by the old spec and may fail with the new."""


def diff(old: Spec, new: Spec) -> list[Change]:
    """Every change once, however many schemas share the definition that it is in. Sorted by id."""
    sightings: dict[str, list[tuple[str, Difference]]] = defaultdict(list)
    for seen_in, difference in _all_differences(old, new):
        parts = (difference.place.subject, difference.place.path, difference.kind)
        sightings[re.sub(r"[\s#]", "_", ":".join(filter(None, parts)))].append((seen_in, difference))
    return [_change(change_id, sightings[change_id]) for change_id in sorted(sightings)]


def _change(change_id: str, sightings: list[tuple[str, Difference]]) -> Change:
    place = sightings[0][1].place
    details = "; ".join(dict.fromkeys(difference.detail for _, difference in sightings))
    description = f"{place.path}: {details}" if place.path else details
    if place.subject.startswith("common/"):
        users = sorted({seen_in for seen_in, _ in sightings})
        rest = len(users) - _MAX_USERS_NAMED
        description += f" (in {', '.join(users[:_MAX_USERS_NAMED])}{f' and {rest} more' if rest > 0 else ''})"
    breaks = frozenset(party for seen_in, found in sightings for party in _broken(seen_in, found.effect))
    return Change(change_id, place.subject, description, breaks)


def _broken(seen_in: str, effect: Effect) -> Iterator[str]:
    by_client = seen_in.startswith(_SENT_BY_CLIENTS)
    sender, receiver = ("clients", "servers") if by_client else ("servers", "clients")
    for flag, party in ((Effect.NARROWED, sender), (Effect.WIDENED, receiver), (Effect.LOST, "clients")):
        if flag in effect:
            yield party


def _all_differences(old: Spec, new: Spec) -> Iterator[tuple[str, Difference]]:
    """Each with the schema that it was seen in, which tells the direction of travel."""
    one_sided_methods = {
        f"{part}/{name}" for name in old.methods ^ new.methods for part in ("params", "result")
    }
    for name in sorted({*old.schema_names, *new.schema_names} - one_sided_methods):
        # A common definition has no direction of its own: it counts where it is used.
        if not name.startswith("common/"):
            yield from ((name, difference) for difference in _schema(name, old, new))
    for difference in (*_methods(old, new), *_traits(old, new), *_requirements(old, new)):
        yield difference.place.subject, difference


def _schema(name: str, old: Spec, new: Spec) -> Differences:
    family = name.split("/")[0]
    was_optional, is_optional = (s.documents.get(name, {}).get(OPTIONAL) for s in (old, new))
    noun = "optional event" if was_optional or is_optional else _NOUNS.get(family, "schema")
    if name not in new.schema_names:
        yield Difference(
            Place(name), "removed", f"{noun} removed", Effect.NONE if was_optional else Effect.LOST
        )
    elif name not in old.schema_names:
        document = new.documents[name]
        content = document.get("properties", {}).get("data") if family == "event" else document
        yield Difference(
            Place(name), "added", f"new {noun}: {outline(content)}", _WHEN_NEW.get(family, Effect.NONE)
        )
    elif was_optional and is_optional:
        yield from (replace(found, effect=found.effect & ~Effect.LOST) for found in _contents(name, old, new))
    else:
        yield from _contents(name, old, new)


def _contents(name: str, old: Spec, new: Spec) -> Differences:
    before, after = old.linked(name), new.linked(name)
    # An event that starts to constrain `seq`, say, has not gained a member.
    inherited = old.envelope_members if name.startswith("event/") else ()
    old_schema, new_schema = declaring(before.schema, inherited), declaring(after.schema, inherited)
    return SchemaComparer(before, after).differences(old_schema, new_schema, Place(name))


def _methods(old: Spec, new: Spec) -> Differences:
    for name in new.methods - old.methods:
        yield Difference(Place(f"method/{name}"), "added", "new method for servers to offer", Effect.NARROWED)
    for name in old.methods - new.methods:
        yield Difference(Place(f"method/{name}"), "removed", "method removed", Effect.LOST)


def _traits(old: Spec, new: Spec) -> Differences:
    """A trait picks the rules that judge a server, with an effect that no schema shows."""
    for name in old.traits.keys() | new.traits.keys():
        before, after = old.traits.get(name, "unset"), new.traits.get(name, "unset")
        if before != after:
            yield Difference(Place(f"trait/{name}"), "changed", f"was {before}, now {after}", Effect.UNKNOWN)


def _requirements(old: Spec, new: Spec) -> Differences:
    """Servers have to meet each MUST, and clients may count on it. Nobody may count on a SHOULD."""
    for name in old.requirements.keys() | new.requirements.keys():
        place = Place(f"requirement/{name}")
        before, after = old.requirements.get(name), new.requirements.get(name)
        was, now = (entry is not None and entry.level == "MUST" for entry in (before, after))
        effect = effect_of(narrowed=now and not was, widened=was and not now)
        if before and after:
            if effect:
                yield Difference(
                    place, f"now-{after.level}", f"was {before.level}, now {after.level}", effect
                )
            if before.statement.split() != after.statement.split():
                yield unclassified(place, "statement")
            if before.needs != after.needs:
                yield unclassified(place, "needs")
            if before.party != after.party:
                yield unclassified(place, "party")
        elif after:
            yield Difference(place, "added", f"new {after.level}: {after.statement}", effect)
        elif before:
            yield Difference(place, "removed", f"{before.level} removed: {before.statement}", effect)
