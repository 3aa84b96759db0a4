"""What came of one scenario."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from dsh_tck.core.findings import Finding
from dsh_tck.judge.timeline import Row

Status = Literal["pass", "fail", "skip", "untested"]

PREFLIGHT, SHARED_PROCESS = "preflight", "shared-process"
"""The ids of the plainest turn, and of what belongs to no one scenario in a process that many share."""

DESELECTED = "deselected"
NEVER_STARTED = "the run was stopped first"
STOPPED = "the server hung or ended"


@dataclass(frozen=True)
class Outcome:
    id: str
    summary: str
    requirements: Sequence[str] = ()
    """What it is there to test."""
    status: Status = "pass"
    """Until its findings have been weighed, what it is if none of them stands."""
    reason: str = ""
    """Why it is skipped or untested, or did not come to its end."""
    seconds: float = 0
    findings: list[Finding] = field(default_factory=list)
    consequences: list[Finding] = field(default_factory=list)
    """The findings that follow from another. Each names its cause."""
    timeline: list[Row] = field(default_factory=list)
    """The entries around the findings."""
    stderr: str = ""
    repeat: str = ""
    """A shell command that shows the findings again."""
    exercised: frozenset[str] = frozenset()
    not_judged: frozenset[str] = frozenset()
    """What may be broken too, behind one of its findings."""
    undeclared: frozenset[str] = frozenset()
    events: frozenset[str] = frozenset()
    """The declared types that it has seen."""
    is_shared: bool = False
    """It ran beside other scenarios, in one process."""
    is_rerun: bool = False
    """It ran alone, after it had run in a shared process."""
    is_in_doubt: bool = False
    """The kit could not tell what happened in it."""

    @property
    def was_stopped(self) -> bool:
        return self.reason == STOPPED
