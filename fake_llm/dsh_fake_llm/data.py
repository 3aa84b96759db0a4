"""Scripts as plain data, in the shape that script.schema.json describes."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dsh_fake_llm.script import Gate, Reply, Status, ToolCall, Usage


def script_schema() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(Path(__file__).with_name("script.schema.json").read_bytes())
    return schema


def reply_from_data(data: str | Mapping[str, Any], gate: Callable[[str], Gate]) -> Reply:
    """Builds a reply from data that `$defs/reply` has accepted. `gate` gives the gate of a name."""
    if isinstance(data, str):
        return Reply(data)
    readers: dict[str, Callable[[Any], object]] = {
        "text": _deltas,
        "reasoning": _deltas,
        "calls": lambda calls: tuple(ToolCall(**_members(call)) for call in calls),
        "usage": lambda usage: Usage(**_members(usage)),
        "hold": gate,
        "spelling": tuple,
        "fault": lambda fault: fault if isinstance(fault, str) else _status(fault),
    }
    members: dict[str, Any] = {
        name: readers[name](value) if name in readers else value for name, value in _members(data).items()
    }
    return Reply(**members)


def _members(data: Mapping[str, Any]) -> dict[str, Any]:
    """JSON Schema takes 2.0 for an integer."""
    return {name: int(value) if isinstance(value, float) else value for name, value in data.items()}


def _deltas(content: str | list[str]) -> str | tuple[str, ...]:
    return content if isinstance(content, str) else tuple(content)


def _status(data: Mapping[str, Any]) -> Status:
    members = _members(data)
    members["headers"] = {name: str(value) for name, value in data.get("headers", {}).items()}
    return Status(**members)
