"""The built-in scenarios, one module for each part of the specification."""

import importlib

from dsh_tck.scenarios.registry import REGISTRY, Scenario

MODULES = (
    "framing",
    "rpc",
    "handshake",
    "prompts",
    "queueing",
    "sessions",
    "streaming",
    "tools",
    "model_faults",
    "subagents",
    "shutdown",
    "control",
    "headless",
)


def built_in(party: str = "server") -> list[Scenario]:
    for name in MODULES:
        importlib.import_module(f"{__name__}.{name}")
    return [scenario for scenario in REGISTRY if scenario.party == party]


__all__ = ["Scenario", "built_in"]
