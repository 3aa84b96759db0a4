"""Sharing a process is only an optimisation: what fails in company is confirmed alone, or says so."""

from collections.abc import Collection, Sequence
from dataclasses import replace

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
        replace(finding, process=0, actual=finding.actual + note)
        for finding in shared.findings
        if finding.requirement not in seen
    ]
    rows = [replace(row, process=0) for row in shared.timeline] if further else []
    return replace(
        alone,
        findings=[*alone.findings, *further],
        timeline=[*alone.timeline, *rows],
        stderr=alone.stderr or shared.stderr,
        exercised=alone.exercised | shared.exercised,
        not_judged=alone.not_judged | shared.not_judged,
        undeclared=alone.undeclared | shared.undeclared,
    )


def gather_bystanders(outcomes: list[Outcome], stopped_in_company: Collection[str]) -> list[Outcome]:
    """A hang or crash of a shared process stops every scenario in it, and is one finding.

    That is the finding of a scenario that also stops a process of its own, or else one of the shared process.
    """
    fatal = [(o, f) for o in sorted(outcomes, key=lambda o: o.id) for f in o.findings if f.symptom == "fatal"]
    bystanders = sorted(
        ((o, f) for o, f in fatal if f.needs_company), key=lambda p: p[0].id != SHARED_PROCESS
    )
    host = next((outcome for outcome in outcomes if outcome.id == SHARED_PROCESS), None)
    if not bystanders or host is None:
        return outcomes
    culprits = ((o, f) for o, f in fatal if not f.needs_company and o.id in stopped_in_company)
    where, cause = next(culprits, bystanders[0])
    by_id = {
        outcome.id: replace(outcome, findings=[f for f in outcome.findings if (outcome, f) not in bystanders])
        for outcome in outcomes
    }
    if cause.needs_company:
        home, rows = by_id[host.id], [] if where is host else where.timeline
        home = replace(home, findings=[*home.findings, cause], timeline=[*rows, *home.timeline])
    else:
        home = by_id[where.id]
    # What a SHOULD's stimulus brings about breaks no MUST.
    others = {f.requirement: f for _, f in bystanders if f.requirement != cause.requirement}
    following = [replace(f, cause=cause.requirement) for f in others.values() if cause.level == "MUST"]
    by_id[home.id] = replace(home, consequences=[*home.consequences, *following])
    return list(by_id.values())
