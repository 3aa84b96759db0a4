"""A broken requirement, with its evidence. One type serves from the rule that finds it to the report."""

from dataclasses import dataclass
from typing import Literal

Symptom = Literal["wrong", "missing", "fatal", "gap", "damaged-line"]
"""`missing`: waited for in vain, or of a turn that has no end.

`fatal`: a hang, crash or flood that ended the scenario.
`gap` in `seq` and `damaged-line` may mean that frames were lost.
"""


@dataclass(frozen=True)
class Finding:
    requirement: str
    expected: str
    actual: str
    at: int
    """The index of the transcript entry that shows it."""
    session: str | None = None
    symptom: Symptom = "wrong"
    process: int = 1
    """Which of the scenario's processes, from 1; 0 is a shared one, beside a run of the scenario alone."""
    stimulus: str | None = None
    """The requirement about the unusual thing that the scenario did before."""
    incidental: bool = False
    """Seen while the kit cleaned up, so it counts only if no scenario shows the same."""

    # Set when the findings of a run are weighed.
    level: str = ""
    found_as: str = ""
    """The requirement that was broken, where `requirement` names the stimulus that brought it about."""
    cause: str | None = None
    """The requirement of the finding that this one follows from."""

    @property
    def needs_company(self) -> bool:
        """Whether it came in a shared process, and did not come again alone."""
        return self.process == 0
