"""What the scenarios of one run share: the target, the revision, and what is known about the server."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from dsh_fake_llm import Shapes, Tool
from dsh_spec import Spec
from dsh_tck.config.target import Target
from dsh_tck.drive import system
from dsh_tck.drive.sandbox import Sandbox


@dataclass(frozen=True)
class Facts:
    """What the preflight showed."""

    unusable_because: str | None = None
    no_turns_because: str | None = None
    offered: tuple[Tool, ...] | None = None
    """None if no model request showed the server's tools."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """By capability: `shell`, `subagent`."""
    shapes: Shapes = field(default_factory=Shapes)
    answers_unknown_methods: bool = True
    streams_deltas: bool = True
    not_waited_for: frozenset[str] = frozenset()
    """Requirements whose frames the plainest turn lacked. No later wait depends on them."""


class RunContext:
    def __init__(self, target: Target, spec: Spec, root: Path) -> None:
        self.target, self.spec, self.root = target, spec, root
        self.facts = Facts(shapes=Shapes(side_texts=target.side_requests))
        self.hangs: set[tuple[str, str, str | None]] = set()
        """The requirement, state and stimulus of each wait that has timed out."""
        self.has_flooded = False
        # Starting is what costs a server most CPU; too many at once would look like silence.
        self.starts = anyio.Semaphore(2 * system.cores())
        self._numbers = itertools.count(1)

    def sandbox(self, *, needs_shell: bool) -> Sandbox:
        """`needs_shell` is for built-in scenarios alone, whose commands are harmless."""
        unconfined = needs_shell and self.facts.offered is not None
        return Sandbox(self.root / str(next(self._numbers)), self.target, unconfined=unconfined)

    def tidy_up(self) -> None:
        """Leaves no process and no sandbox. Call it only while no scenario runs."""
        system.kill_strays(self.root.name)
        for sandbox in self.root.iterdir():
            shutil.rmtree(sandbox, ignore_errors=True)


@contextmanager
def open_context(target: Target, spec: Spec) -> Iterator[RunContext]:
    """On leaving, no process and no folder of the run is left."""
    # Python would pass over a TMPDIR that is full, but the server gets that variable too.
    chosen = os.environ["TMPDIR"] if os.path.isdir(os.environ.get("TMPDIR", "")) else None
    with tempfile.TemporaryDirectory(prefix="dsh-tck-", dir=chosen, ignore_cleanup_errors=True) as folder:
        context = RunContext(target, spec, Path(folder).resolve())
        try:
            yield context
        finally:
            system.kill_strays(context.root.name)
