"""The built-in scenarios, one module for each part of the specification."""

import importlib

from dsh_tck.scenarios.registry import REGISTRY, Scenario

MODULES = (
    "framing",
    "rpc",
    "handshake",
    "prompts",
    "images",
    "queueing",
    "sessions",
    "storage",
    "damaged_logs",
    "streaming",
    "values",
    "tools",
    "shell",
    "permissions",
    "model_requests",
    "spellings",
    "model_faults",
    "retry_pauses",
    "subagents",
    "parents",
    "shutdown",
    "rude_client",
    "resuming",
    "control",
    "headless",
)


def built_in(party: str = "server") -> list[Scenario]:
    for name in MODULES:
        importlib.import_module(f"{__name__}.{name}")
    return [scenario for scenario in REGISTRY if scenario.party == party]


__all__ = ["Scenario", "built_in"]
