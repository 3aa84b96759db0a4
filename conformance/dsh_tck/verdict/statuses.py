"""The status of each requirement, from the weighed outcomes of a run.

A requirement passes only if a transcript exercised it, nothing broke it, and every selected scenario that is
there to test it came to its end.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dsh_spec import Requirement, catalogue
from dsh_tck.judge.outcome import DESELECTED, PREFLIGHT, Outcome, Status


@dataclass(frozen=True)
class RequirementResult:
    id: str
    level: str
    status: Status
    party: str
    area: str
    impact: str
    statement: str
    why: str
    reason: str
    """Why it is skipped or untested."""
    failed_in: list[str]
    """Scenario ids; the one that shows it most plainly is first."""
    is_partly_tested: bool = False
    """It is untested because of another failure, and held wherever it could be judged."""


def requirement_results(
    requirements: Mapping[str, Requirement], outcomes: Sequence[Outcome], *, is_custom: bool
) -> list[RequirementResult]:
    """`is_custom`: the scenarios are a user's own, which need not exercise what they do not name."""
    exercised = {name for outcome in outcomes for name in outcome.exercised}
    causes = {finding.requirement: finding.cause for outcome in outcomes for finding in outcome.consequences}
    is_filtered = any(outcome.reason == DESELECTED for outcome in outcomes)
    results = []
    for name, r in requirements.items():
        meant_for_it = [outcome for outcome in outcomes if name in outcome.requirements]
        cut_short = [outcome for outcome in meant_for_it if _is_cut_short(outcome)]
        cut_short += [
            outcome for outcome in outcomes if name in outcome.not_judged and _broke_a_must(outcome)
        ]
        failed_in, is_partly_tested = _failed_in(name, outcomes), False
        status: Status
        if failed_in:
            status, reason = "fail", ""
        elif name in causes:
            status, reason, is_partly_tested = "untested", f"what breaks it follows from {causes[name]}", True
        elif name in exercised and cut_short:
            status, reason = "untested", _why_unfinished(cut_short[0])
            is_partly_tested = not any(outcome.is_in_doubt for outcome in cut_short)
        elif name in exercised:
            status, reason = "pass", ""
        else:
            status, reason = _not_exercised(meant_for_it, is_filtered=is_filtered)
            if status == "untested" and is_custom and not any(o.status == "untested" for o in meant_for_it):
                status, reason = "skip", DESELECTED
            elif not meant_for_it and name not in catalogue():
                reason = "no scenario tests it; a scenario file can, with `tests: [ID]`"
        facts = r.party, r.area, r.impact, r.statement, r.why
        results.append(RequirementResult(name, r.level, status, *facts, reason, failed_in, is_partly_tested))
    return results


def _broke_a_must(outcome: Outcome) -> bool:
    return any(finding.level == "MUST" for finding in (*outcome.findings, *outcome.consequences))


def _is_cut_short(outcome: Outcome) -> bool:
    """A scenario that only broke SHOULDs leaves no MUST in doubt."""
    if outcome.status == "fail" and not outcome.is_in_doubt:
        return bool(outcome.reason) and any(finding.level == "MUST" for finding in outcome.findings)
    return outcome.status == "untested" or outcome.is_in_doubt


def _why_unfinished(outcome: Outcome) -> str:
    is_its_own = outcome.is_in_doubt or (outcome.reason and not outcome.findings)
    return outcome.reason if is_its_own else "another failure came first"


def _failed_in(name: str, outcomes: Sequence[Outcome]) -> list[str]:
    def how_obscure(outcome: Outcome) -> tuple[bool, bool, bool]:
        needs_company = all(f.needs_company for f in outcome.findings if f.requirement == name)
        return needs_company, outcome.id != PREFLIGHT and name not in outcome.requirements, outcome.is_shared

    failed = [outcome for outcome in outcomes if any(f.requirement == name for f in outcome.findings)]
    return [outcome.id for outcome in sorted(failed, key=how_obscure)]


def _not_exercised(meant_for_it: Sequence[Outcome], *, is_filtered: bool) -> tuple[Status, str]:
    unskipped = [outcome for outcome in meant_for_it if outcome.status != "skip"]
    if meant_for_it and not unskipped:
        return "skip", next((o.reason for o in meant_for_it if o.reason != DESELECTED), DESELECTED)
    if unfinished := [outcome for outcome in unskipped if outcome.status != "pass"]:
        return "untested", _why_unfinished(unfinished[0])
    # A scenario may name a requirement that a correct server gives it no occasion to test.
    return ("skip", DESELECTED) if is_filtered and unskipped else ("untested", "nothing exercised it")
