"""The conformance kit for the DeepSeek Harness SDK protocol. docs/python.md describes these names.

Each is imported on first use: pytest loads this package in every project that has it installed.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_fake_llm import Reply, Status, ToolCall, Usage
    from dsh_tck.api.errors import NotOffered, ServerFault, report_text
    from dsh_tck.api.llm import FakeModel, Gate, fake_llm
    from dsh_tck.api.server import DrivenServer, start_server
    from dsh_tck.api.session import DrivenSession
    from dsh_tck.api.suite import run_suite
    from dsh_tck.core.errors import UsageError
    from dsh_tck.drive.session import Run
    from dsh_tck.verdict.report import Report

_NAMES_OF_MODULE = {
    "dsh_fake_llm": ("Reply", "Status", "ToolCall", "Usage"),
    "dsh_tck.api.errors": ("NotOffered", "ServerFault", "report_text"),
    "dsh_tck.api.llm": ("FakeModel", "Gate", "fake_llm"),
    "dsh_tck.api.server": ("DrivenServer", "start_server"),
    "dsh_tck.api.session": ("DrivenSession",),
    "dsh_tck.api.suite": ("run_suite",),
    "dsh_tck.drive.session": ("Run",),
    "dsh_tck.core.errors": ("UsageError",),
    "dsh_tck.verdict.report": ("Report",),
}

__all__ = [
    "DrivenServer",
    "DrivenSession",
    "FakeModel",
    "Gate",
    "NotOffered",
    "Reply",
    "Report",
    "Run",
    "ServerFault",
    "Status",
    "ToolCall",
    "Usage",
    "UsageError",
    "fake_llm",
    "report_text",
    "run_suite",
    "start_server",
]

if not TYPE_CHECKING:  # a type checker would take every misspelt name for valid

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_OF_MODULE.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
