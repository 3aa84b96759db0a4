"""What the cases of one run share: the target, the revision, and what has been learnt about the server."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from dsh_fake_llm import Tool
from dsh_spec import Spec
from dsh_tck.config.target import Target
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.drive.system import kill_strays


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass
class Facts:
    """Set by the preflight, but for `hangs` and `has_flooded`, which any scenario may show."""

    has_flooded: bool = False
    probe_failed: bool = False
    reached_model: bool = False
    unusable_because: str | None = None
    no_turns_because: str | None = None
    offers_tools: bool = False
    tools: dict[str, Tool] = field(default_factory=dict)
    """By capability: `shell`, `subagent`."""
    answers_unknown_methods: bool = True
    streams_deltas: bool = True
    forgiven: set[str] = field(default_factory=set)
    """Obligations that the server missed on the plainest turn. No later wait depends on them."""
    hangs: set[tuple[str, str, str | None]] = field(default_factory=set)
    """The requirement, state and stimulus of each wait that has timed out."""


class Bench:
    def __init__(self, target: Target, spec: Spec, root: Path) -> None:
        self.target, self.spec, self.root = target, spec, root
        self.facts = Facts()
        self.run_id = root.name
        # Starting is what costs a server most CPU; too many at once would look like silence.
        self.starts = anyio.Semaphore(2 * cores())
        self._numbers = itertools.count(1)

    def sandbox(self, *, needs_shell: bool) -> Sandbox:
        """`needs_shell` is for built-in scenarios alone, whose commands are harmless."""
        unconfined = needs_shell and self.facts.reached_model
        return Sandbox(self.root / str(next(self._numbers)), self.target, unconfined=unconfined)


@contextmanager
def open_bench(target: Target, spec: Spec) -> Iterator[Bench]:
    """On leaving, no process and no folder of the run is left."""
    with tempfile.TemporaryDirectory(prefix="dsh-tck-", ignore_cleanup_errors=True) as folder:
        bench = Bench(target, spec, Path(folder).resolve())
        try:
            yield bench
        finally:
            kill_strays(bench.run_id)
