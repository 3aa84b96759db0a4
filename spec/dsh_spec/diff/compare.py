"""Compares two self-contained schemas, keyword by keyword.

The comparison errs towards breaking: whatever could refuse a value that was valid counts as NARROWED,
whatever could admit a new one as WIDENED, and what is not understood as both. The exception is the
protocol's rule of growth: a member or type that nobody had declared is taken to be unused.
"""

import json
from dataclasses import dataclass
from typing import Any

from dsh_spec.diff.difference import VERBS, Difference, Differences, Effect, Place, effect_of, unclassified
from dsh_spec.diff.limits import LIMITS, limit_differences
from dsh_spec.diff.outline import outline
from dsh_spec.keywords import (
    IN_PLACE,
    Schema,
    constraints,
    dispatch_cases,
    map_subschemas,
    referenced_key,
    subschemas,
)
from dsh_spec.linking import Linked, name_of

_OF_CONTENTS = ("required", "properties", "additionalProperties", "items")
_UNDERSTOOD = frozenset({"$ref", "allOf", "if", "then", "else", *_OF_CONTENTS, *LIMITS})


class SchemaComparer:
    """Compares parts of two linked schemas, resolving the references of each in its own `$defs`."""

    def __init__(self, old: Linked, new: Linked) -> None:
        self._old, self._new = old, new
        self._following: set[tuple[int, int]] = set()

    def differences(self, old: Any, new: Any, place: Place) -> Differences:
        if old is False:
            if new is not False:
                yield Difference(place, "allowed", "now allowed", Effect.WIDENED)
        elif new is False:
            yield Difference(place, "forbidden", "no longer allowed", Effect.NARROWED | Effect.LOST)
        elif (pair := (id(old), id(new))) not in self._following:  # Definitions can be recursive.
            self._following.add(pair)
            try:
                yield from self._referenced(constraints(old), constraints(new), place)
            finally:
                self._following.remove(pair)

    def _referenced(self, old: Schema, new: Schema, place: Place) -> Differences:
        """Follows references, so that moving a definition or renaming it is no change."""
        if "$ref" in old and old["$ref"] == new.get("$ref"):
            key = referenced_key(old)
            is_shared = key in self._old.origins and key in self._new.origins
            target = Place(name_of(key), partial=place.partial) if is_shared else place
            has_siblings = bool({"properties", "required"} & (old.keys() | new.keys()))
            target, place = (target.part(), place.part()) if has_siblings else (target, place)
            yield from self.differences(_target(old, self._old), _target(new, self._new), target)
            yield from self._keywords(old, new, place)
        elif "$ref" in old or "$ref" in new:
            yield from self.differences(_inlined(old, self._old), _inlined(new, self._new), place)
        elif dispatch_cases(old) and dispatch_cases(new):
            yield from self._cases(dispatch_cases(old), dispatch_cases(new), place)
        elif dispatch_cases(old) or dispatch_cases(new):
            detail = "now an open set of types" if dispatch_cases(new) else "no longer an open set of types"
            yield Difference(place, "shape-changed", detail, Effect.UNKNOWN)
        else:
            yield from self._keywords(old, new, place)

    def _cases(self, old: Schema, new: Schema, place: Place) -> Differences:
        for kind in sorted(old.keys() | new.keys()):
            case = place.within(f"({kind})")
            if kind in old and kind in new:
                yield from self.differences(old[kind], new[kind], case)
            elif place.subject.startswith("any/"):
                continue  # Reported as a schema that was added or removed.
            elif kind in new:
                yield Difference(case, "added", "new type in an open set", Effect.NONE)
            else:
                yield Difference(case, "removed", "type removed", Effect.LOST)

    def _keywords(self, old: Schema, new: Schema, place: Place) -> Differences:
        yield from limit_differences(old, new, place)
        yield from self._members(old, new, place)
        for keyword, inner in (("items", place.within("[]")), ("additionalProperties", place.member("*"))):
            if keyword in old or keyword in new:
                yield from self.differences(old.get(keyword, True), new.get(keyword, True), inner)
        yield from self._rules(_rules_of(old), _rules_of(new), place)
        for keyword in sorted((old.keys() | new.keys()) - _UNDERSTOOD):
            if not (keyword in old and keyword in new and self._same(keyword, old[keyword], new[keyword])):
                yield unclassified(place, keyword)

    def _members(self, old: Schema, new: Schema, place: Place) -> Differences:
        before, after = _members_of(old), _members_of(new)
        if before != after and {"patternProperties", "unevaluatedProperties"} & (old.keys() | new.keys()):
            yield unclassified(place, "properties")
        # An object with no `properties` is opaque: any member may be in use.
        can_grow = "properties" in old and "properties" in new and not place.partial
        for name in sorted(before | after):
            member = place.member(name)
            was, now = name in old.get("required", ()), name in new.get("required", ())
            required = effect_of(narrowed=now and not was, widened=was and not now)
            if (name in before and name in after) or not can_grow or _spoken_for(name, old, new):
                if required:
                    need = "required" if now else "optional"
                    yield Difference(member, f"now-{need}", f"now {need}", required)
                yield from self.differences(_member(old, name), _member(new, name), member)
            elif name in before:
                yield Difference(member, "removed", "member removed", Effect.LOST | required)
            else:
                need = "required" if now else "optional"
                detail = f"new {need} member ({outline(_member(new, name))})"
                yield Difference(member, f"added-{need}", detail, required)

    def _rules(self, old: list[Any], new: list[Any], place: Place) -> Differences:
        """The parts of an `allOf`, and the conditional: each can only ever refuse."""
        dropped = [rule for rule in old if not any(self._same_rule(rule, other) for other in new)]
        added = [rule for rule in new if not any(self._same_rule(other, rule) for other in old)]
        if len(dropped) != len(added):
            effect = effect_of(narrowed=bool(added), widened=bool(dropped))
            detail = f"{len(added)} added and {len(dropped)} dropped among its allOf and if rules"
            yield Difference(place, f"rules-{VERBS[effect]}", detail, effect)
            return
        for before, after in zip(dropped, added, strict=True):
            yield from self._rule(before, after, place)

    def _rule(self, old: Any, new: Any, place: Place) -> Differences:
        if not (isinstance(old, _Conditional) or isinstance(new, _Conditional)):
            yield from self.differences(old, new, place.part())
        elif type(old) is type(new) and self._same("if", old.condition, new.condition):
            yield from self.differences(old.then, new.then, place.within("(then)").part())
            yield from self.differences(old.otherwise, new.otherwise, place.within("(else)").part())
        else:
            yield unclassified(place, "if")

    def _same_rule(self, old: Any, new: Any) -> bool:
        return not list(self._rule(old, new, Place("")))

    def _same(self, keyword: str, old: Any, new: Any) -> bool:
        outlines = [json.dumps(map_subschemas(keyword, value, lambda _: None)) for value in (old, new)]
        return outlines[0] == outlines[1] and not any(
            list(self.differences(before, after, Place("", partial=True)))
            for before, after in zip(subschemas(keyword, old), subschemas(keyword, new), strict=True)
        )


@dataclass(frozen=True)
class _Conditional:
    condition: Any
    then: Any
    otherwise: Any


def _rules_of(schema: Schema) -> list[Any]:
    rules = list(schema.get("allOf", ()))
    if "if" in schema:
        rules.append(_Conditional(schema["if"], schema.get("then", True), schema.get("else", True)))
    return rules


def _target(schema: Schema, linked: Linked) -> Any:
    return linked.schema["$defs"][referenced_key(schema)]


def _inlined(schema: Schema, linked: Linked) -> Any:
    if "$ref" not in schema:
        return schema
    siblings = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
    target = _target(schema, linked)
    return siblings | {"allOf": [*siblings.get("allOf", ()), target]} if siblings else target


def _members_of(schema: Schema) -> set[str]:
    return {*schema.get("required", ()), *schema.get("properties", ())}


def _member(schema: Schema, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties", True))


def _spoken_for(name: str, *schemas: Schema) -> bool:
    """Whether something besides their own `properties` may say what this member is."""
    parts = [
        constraints(part)
        for schema in schemas
        for keyword in schema.keys() & IN_PLACE
        for part in subschemas(keyword, schema[keyword])
    ]
    return any("additionalProperties" in schema for schema in schemas) or any(
        "$ref" in part or name in _members_of(part) or _spoken_for(name, part) for part in parts
    )
