"""The reference's protocol code, and the reasons why the suite need not notice a change to a part of it."""

import ast
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

REFERENCE = Path(__file__).parents[2] / "reference" / "dsh_reference"
PROTOCOL_MODULES = (
    *("agent", "attempts", "chat", "params", "reply", "revisions"),
    *("server", "session", "stdio", "store", "tools"),
)
"""The others hold the command line, the settings, the sandbox, and the habits of HTTP and of endpoints."""


class Setup(NamedTuple):
    """A way to run the reference, and the modules in which it shows what the earlier ones do not."""

    revision: str
    modules: tuple = PROTOCOL_MODULES
    dialect: str = "deepseek"

    def command(self, *python):
        server = ["-m", "dsh_reference", "--revision", self.revision]
        return ["env", f"DSH_REF_DIALECT={self.dialect}", *python, *server]


SETUPS = (
    *(Setup("0.2.1"), Setup("0.1.0")),
    *(Setup("0.1.2", ("revisions",)), Setup("0.1.5", ("revisions",))),
    Setup("0.2.1", ("chat",), dialect="openai"),
)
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


def reason_for(module, line, operator=""):
    """With no operator, it is for a branch."""
    where, text = definition_at(module, line), source_of(module).splitlines()[line - 1]
    for entry in REASONS:
        is_there = entry["in"] == where and any(part in text for part in entry.get("lines", [""]))
        if is_there and operator.endswith(tuple(entry.get("operators", [""]))):
            return f"{entry['kind']}: {entry['reason']}"
    return None
