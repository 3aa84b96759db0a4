"""The reference's protocol code, and the reasons why the suite need not notice a change to a part of it."""

import ast
import tomllib
from functools import cache
from pathlib import Path

REFERENCE = Path(__file__).parents[2] / "reference" / "dsh_reference"
PROTOCOL_MODULES = (
    *("agent", "attempts", "chat", "params", "reply", "revisions"),
    *("server", "session", "stdio", "store", "tools"),
)
"""The others hold the command line, the settings, the sandbox, and the habits of HTTP and of endpoints."""
REVISIONS = ("0.2.1", "0.1.0")
"""Those between run no code that neither of these does."""
REASONS = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["survivor"]


@cache
def source_of(module):
    return (REFERENCE / f"{module}.py").read_text()


@cache
def _nodes_of(module, kinds):
    return [node for node in ast.walk(ast.parse(source_of(module))) if isinstance(node, kinds)]


def definition_at(module, line):
    """Such as `agent.Turn.run`."""
    nodes = _nodes_of(module, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef))
    return ".".join([module, *(node.name for node in nodes if node.lineno <= line <= node.end_lineno)])


def start_of_statement(module, line):
    statements = _nodes_of(module, ast.stmt)
    return max((node.lineno for node in statements if node.lineno <= line <= node.end_lineno), default=line)


def reason_for(module, line):
    where, text = definition_at(module, line), source_of(module).splitlines()[line - 1]
    for entry in REASONS:
        if entry["in"] == where and any(part in text for part in entry.get("lines", [""])):
            return f"{entry['kind']}: {entry['reason']}"
    return None
