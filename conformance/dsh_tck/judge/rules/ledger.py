"""Where the rules of one process report."""

from dsh_tck.core.findings import Finding, Symptom

# A broken server repeats one fault without end; the first few show it.
MAX_FINDINGS_PER_REQUIREMENT = 500


class Ledger:
    """One finding for each requirement and session, and the requirements that the frames exercised."""

    def __init__(self) -> None:
        self.at = -1
        self.closing = False
        """The client has ended the server, so nothing that is open need be closed."""
        self.exercised: set[str] = set()
        self._found: dict[str, dict[tuple[str | None, Symptom], Finding]] = {}

    def report(
        self,
        session: str | None,
        requirement: str,
        expected: str,
        actual: str,
        at: int | None = None,
        symptom: Symptom = "wrong",
    ) -> None:
        found = self._found.setdefault(requirement, {})
        if (session, symptom) not in found and len(found) < MAX_FINDINGS_PER_REQUIREMENT:
            at = self.at if at is None else at
            found[session, symptom] = Finding(requirement, expected, actual, at, session, symptom)

    def retract(self, session: str, requirement: str, *, since: int) -> None:
        found = self._found.get(requirement, {})
        if (finding := found.get((session, "wrong"))) and finding.at >= since:
            del found[session, "wrong"]

    def has(self, session: str | None, requirement: str) -> bool:
        found = self._found.get(requirement, ())
        return (session, "wrong") in found or (session, "gap") in found

    @property
    def findings(self) -> list[Finding]:
        everything = (finding for found in self._found.values() for finding in found.values())
        return sorted(everything, key=lambda finding: finding.at)
