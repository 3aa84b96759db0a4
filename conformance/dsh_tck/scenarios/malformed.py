"""Derives invalid params from a method's schema, so that a changed schema changes the cases."""

from collections.abc import Iterator
from dataclasses import dataclass

from dsh_spec import Spec
from dsh_tck.core.wire import Frame, Json, show

_SAMPLES: tuple[Json, ...] = (None, "9", 1.5, True, [], {})


@dataclass(frozen=True)
class Malformed:
    member: str
    params: Frame
    is_missing: bool = False

    def __str__(self) -> str:
        return f"no {self.member}" if self.is_missing else f"{self.member} {show(self.params[self.member])}"


def _candidates(schema: Json, valid: Json) -> Iterator[Json]:
    yield from _SAMPLES
    if isinstance(schema, dict):
        if isinstance(schema.get("minimum"), int):
            yield from (schema["minimum"] - 1, schema["minimum"] - 2)
        if isinstance(schema.get("maximum"), int):
            yield schema["maximum"] + 1
        if "minLength" in schema:
            yield ""
    if isinstance(valid, list) and valid and isinstance(item := valid[0], dict):
        yield from ([None], ["9"])
        for name in item:
            yield [{key: value for key, value in item.items() if key != name}]
            yield [item | {name: 7}]


def malformed_params(spec: Spec, method: str, valid: Frame) -> list[Malformed]:
    """Each differs from the valid twin in one member, and the schema rejects it."""
    name = f"params/{method}"
    schema = spec.schema(name)
    cases = [
        Malformed(member, {key: value for key, value in valid.items() if key != member}, is_missing=True)
        for member in schema.get("required", ())
    ]
    for member, member_schema in schema.get("properties", {}).items():
        cases += [
            Malformed(member, valid | {member: v}) for v in _candidates(member_schema, valid.get(member))
        ]
    return [case for case in cases if spec.violations(name, case.params)]
