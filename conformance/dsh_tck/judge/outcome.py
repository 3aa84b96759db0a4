"""What came of one scenario, before the run's findings are weighed against each other."""

from dataclasses import dataclass, field, replace
from typing import Literal

from dsh_tck.core.findings import Finding
from dsh_tck.verdict.timeline import Row

Status = Literal["pass", "fail", "skip", "untested"]
DESELECTED = "deselected"
NEVER_STARTED = "the run was stopped first"


@dataclass(frozen=True)
class ShownFinding:
    finding: Finding
    process: int
    rows: list[Row]

    def in_process(self, process: int) -> "ShownFinding":
        return ShownFinding(self.finding, process, [replace(row, process=process) for row in self.rows])


@dataclass
class Outcome:
    id: str
    summary: str
    requirements: tuple[str, ...] = ()
    status: Status = "pass"
    """What it is if none of its findings stands."""
    reason: str = ""
    seconds: float = 0
    findings: list[ShownFinding] = field(default_factory=list)
    exercised: set[str] = field(default_factory=set)
    undeclared: set[str] = field(default_factory=set)
    stderr: str = ""
    repeat: str = ""
    """A shell command that runs just this case."""
