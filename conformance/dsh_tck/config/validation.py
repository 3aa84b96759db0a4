"""Holds a user's file against its JSON Schema.

jsonschema is slow to import, so jsonschema-rs accepts. What that rejects or cannot read, jsonschema judges.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_tck.config.document import Document
from dsh_tck.config.explanation import explain
from dsh_tck.core.wire import Json

if TYPE_CHECKING:
    from jsonschema import ValidationError

Schema = Mapping[str, Json]


def load_schema(name: str) -> Schema:
    """One of the schemas in this folder."""
    schema: Schema = json.loads(Path(__file__).with_name(f"{name}.schema.json").read_bytes())
    return schema


def schema_errors(data: Json, schema: Schema) -> list["ValidationError"]:
    import jsonschema_rs

    with suppress(ValueError):  # a date or a lone surrogate
        if jsonschema_rs.Draft202012Validator(dict(schema)).is_valid(data):
            return []

    import jsonschema

    return list(jsonschema.Draft202012Validator(schema).iter_errors(data))


def validate(document: Document, schema: Schema) -> None:
    """Raises the one error that explains most."""
    faults = [explain(error, document) for error in schema_errors(document.data, schema)]
    if faults:
        first = min(faults, key=lambda fault: (fault.rank, document.line(fault.where)))
        raise document.error(first.where, first.cause)
