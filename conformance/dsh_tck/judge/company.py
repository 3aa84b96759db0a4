"""Sharing a process is only an optimisation: what fails in company is confirmed alone, or says so."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_tck.core.findings import Finding
from dsh_tck.judge.outcome import SHARED_PROCESS, Outcome

ONLY_IN_COMPANY = "in a process that other sessions shared; alone, the scenario does not show it"


def merge(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """One outcome for each scenario: that of its run alone, with what only a shared process showed."""
    merged: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.is_shared):
        if outcome.id in merged:
            merged[outcome.id] = _with_company(merged[outcome.id], outcome)
        elif outcome.is_shared and (outcome.was_stopped or outcome.id == SHARED_PROCESS):
            merged[outcome.id] = _with_company(replace(outcome, findings=[], timeline=[]), outcome)
        else:
            merged[outcome.id] = outcome
    return [merged[name] for name in dict.fromkeys(outcome.id for outcome in outcomes)]


def _with_company(alone: Outcome, shared: Outcome) -> Outcome:
    seen = {finding.requirement for finding in alone.findings}
    note = "" if alone.is_shared else f", {ONLY_IN_COMPANY}"
    further = [
        # A hang that does not come again alone is not the stimulus's doing.
        replace(
            finding,
            process=0,
            actual=finding.actual + note,
            stimulus=None if finding.symptom == "fatal" else finding.stimulus,
        )
        for finding in shared.findings
        if finding.requirement not in seen
    ]
    rows = [replace(row, process=0) for row in shared.timeline] if further else []
    return replace(
        alone,
        findings=[*alone.findings, *further],
        timeline=[*alone.timeline, *rows],
        is_rerun=not alone.is_shared,
        stderr=alone.stderr or shared.stderr,
        exercised=alone.exercised | shared.exercised,
        not_judged=alone.not_judged | shared.not_judged,
        undeclared=alone.undeclared | shared.undeclared,
        events=alone.events | shared.events,
    )


def gather_bystanders(outcomes: list[Outcome]) -> list[Outcome]:
    """A hang or crash of a shared process stops every scenario in it, and is one finding.

    That is the finding of a scenario that stops a process of its own too, or else one of the shared process.
    """
    ranked = sorted(outcomes, key=lambda outcome: (outcome.id != SHARED_PROCESS, outcome.id))
    fatal = [
        (outcome, finding) for outcome in ranked for finding in outcome.findings if finding.symptom == "fatal"
    ]
    fatal.sort(key=lambda pair: pair[1].level != "MUST")
    bystanders = [(outcome, finding) for outcome, finding in fatal if finding.needs_company]
    if not bystanders or ranked[0].id != SHARED_PROCESS:
        return outcomes
    host, (first_place, first) = ranked[0], bystanders[0]

    def could_explain(finding: Finding) -> bool:
        """A SHOULD's hang is no excuse for a crash."""
        return finding.level == "MUST" or first_place is not host or finding.found_as == first.found_as

    culprits = [(o, f) for o, f in fatal if o.is_rerun and not f.needs_company and could_explain(f)]
    by_id = {
        o.id: replace(o, findings=[f for f in o.findings if not (f.symptom == "fatal" and f.needs_company)])
        for o in outcomes
    }
    if culprits:
        home, cause = by_id[culprits[0][0].id], culprits[0][1]
    else:
        rows = host.timeline if first_place is host else [*first_place.timeline, *host.timeline]
        home, cause = replace(host, findings=[*by_id[host.id].findings, first], timeline=rows), first
    # What a SHOULD's stimulus brings about breaks no MUST.
    others = {f.requirement: f for _, f in bystanders if f.requirement != cause.requirement}
    following = [replace(f, cause=cause.requirement) for f in others.values() if cause.level == "MUST"]
    by_id[home.id] = replace(home, consequences=[*home.consequences, *following])
    return list(by_id.values())
