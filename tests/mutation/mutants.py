"""Every change that cosmic-ray can make to the reference's protocol code."""

import ast
import re
from typing import NamedTuple

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from tests.mutation.source import PROTOCOL_MODULES, definition_at, source_of

OWN_LIMIT = re.compile(r"MAX_(?!SAFE)|BACKLOG_|\w+_(TIMEOUT|DELAY|BYTES)$|_\w*threads$")
"""The names of numbers that the reference has chosen, and another server may choose otherwise."""


NOT_PROTOCOL = re.compile(
    r"\bMAX_(?!SAFE|RETRIES|DEPTH)|BACKLOG_|_backlog|self\._(characters|events)|budget\.steps"
    r"|os\.O_|mode=0o|_unsynced_folders"
)
"""Lines that count towards such a limit, or that give a file its flags. No client can rely on either."""


class Mutant(NamedTuple):
    module: str
    operator: str
    occurrence: int
    line: int

    @property
    def where(self):
        return definition_at(self.module, self.line)

    @property
    def code(self):
        return mutate_code(source_of(self.module), plugins.get_operator(self.operator)(), self.occurrence)

    @property
    def compiles(self):
        """Any suite would notice one that does not."""
        try:
            ast.parse(self.code)
        except SyntaxError:
            return False
        return True

    @property
    def old_line(self):
        return source_of(self.module).splitlines()[self.line - 1].strip()

    @property
    def is_protocol(self):
        return not NOT_PROTOCOL.search(self.old_line)

    def __str__(self):
        new_line = self.code.splitlines()[self.line - 1].strip()
        return f"{self.where}:{self.line}, {self.operator}\n    - {self.old_line}\n    + {new_line}"


def _spans_left_out(module):
    """A changed annotation stops the import or does nothing, so it says nothing about the kit."""
    tree = ast.parse(source_of(module))
    nodes = [getattr(node, name, None) for node in ast.walk(tree) for name in ("annotation", "returns")]
    for node in tree.body:
        name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
        if OWN_LIMIT.match(name) or re.fullmatch(r"[A-Z]\w*[a-z]\w*", name):  # the latter is a type
            nodes.append(node)
    return [((n.lineno, n.col_offset), (n.end_lineno, n.end_col_offset)) for n in filter(None, nodes)]


def all_mutants():
    operators = {name: plugins.get_operator(name) for name in sorted(plugins.operator_names())}
    for module in PROTOCOL_MODULES:
        nodes, left_out = list(ast_nodes(get_ast(source_of(module)))), _spans_left_out(module)
        for name, operator in operators.items():
            if operator.arguments():
                continue
            positions = (start for node in nodes for start, _ in operator().mutation_positions(node))
            for occurrence, start in enumerate(positions):
                if not any(first <= start < last for first, last in left_out):
                    yield Mutant(module, name, occurrence, start[0])
