"""What a check found, and the ledger that collects it."""

from dataclasses import dataclass

# A broken server repeats one fault without end; the first few show it.
MAX_FINDINGS_PER_REQUIREMENT = 500


@dataclass(frozen=True)
class Finding:
    requirement: str
    expected: str
    actual: str
    at: int
    """The index of the transcript entry that shows it."""
    session: str | None = None
    stimulus: str | None = None
    """The requirement that takes the blame, unless the server shows the same fault without the stimulus."""
    incidental: bool = False
    """Seen while the kit cleaned up, so it counts only if no scenario shows the same."""


class Ledger:
    """The findings of one transcript, one for each requirement and session, and what it exercised."""

    def __init__(self) -> None:
        self.at = -1
        self.closing = False
        """The client has ended the server, so nothing that is open need be closed."""
        self.exercised: set[str] = set()
        self._found: dict[str, dict[str | None, Finding]] = {}

    def report(
        self, session: str | None, requirement: str, expected: str, actual: str, at: int | None = None
    ) -> None:
        found = self._found.setdefault(requirement, {})
        if session not in found and len(found) < MAX_FINDINGS_PER_REQUIREMENT:
            found[session] = Finding(requirement, expected, actual, self.at if at is None else at, session)

    def has(self, session: str | None, requirement: str) -> bool:
        return session in self._found.get(requirement, ())

    @property
    def findings(self) -> list[Finding]:
        everything = (finding for found in self._found.values() for finding in found.values())
        return sorted(everything, key=lambda finding: finding.at)
