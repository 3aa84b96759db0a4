"""Turns weighed outcomes, from a run or from files, into the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dsh_spec import Requirement, Spec
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import listed
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import DESELECTED, NEVER_STARTED, PREFLIGHT, Outcome
from dsh_tck.running.discoveries import Discoveries
from dsh_tck.scenarios import declared
from dsh_tck.verdict.baseline import with_baseline
from dsh_tck.verdict.report import Report, masked
from dsh_tck.verdict.statuses import requirement_results

NOT_WRITTEN = (
    "A name is not written if it is a word of the conversation, looks like data or a secret, or cannot be a"
    " file's. Declare it by hand."
)
NO_PLAIN_TURN = "The plainest turn does not come to its end, so a gate would watch next to nothing."


@dataclass(frozen=True)
class Results:
    subject: str
    """The command or the files that were judged."""
    spec: Spec
    detection: Detection
    requirements: Mapping[str, Requirement]
    outcomes: Sequence[Outcome]
    suite: str
    """The party whose built-in suite ran, or `custom`."""
    seconds: float
    notes: Sequence[str] = ()
    objections: Sequence[str] = ()
    interrupted_by: str | None = None
    """The name of a signal."""
    not_shown: Mapping[str, str] | None = None
    """For files, which need not exercise everything: why each requirement may be untested."""
    discoveries: Discoveries | None = None
    """Under `--update-spec`."""


def requirements_of(spec: Spec, party: str, outcomes: Sequence[Outcome]) -> dict[str, Requirement]:
    requirements = {name: entry for name, entry in spec.requirements.items() if entry.party == party}
    named = {name for outcome in outcomes for name in outcome.requirements}
    if any(name.startswith("scenario.") for name in named):
        from dsh_tck.scenario_file import REQUIREMENTS

        requirements |= REQUIREMENTS
    added = (declared.requirement_of(method, spec) for method in declared.added_methods(spec))
    requirements |= {requirement.id: requirement for requirement in added if requirement.id in named}
    return requirements


def report_of(setup: Setup, results: Results, *, only: str | None = None) -> Report:
    """With `only`, the baseline is held to that one scenario."""
    if not results.requirements:
        raise UsageError(
            f"the spec has no requirement of the party {setup.party}, so there is nothing to check"
        )
    masker, outcomes = setup.target.masker, results.outcomes
    is_custom = results.suite == "custom" and results.not_shown is None
    requirements = requirement_results(results.requirements, outcomes, is_custom=is_custom)
    if not_shown := results.not_shown:
        requirements = [
            replace(r, reason=not_shown[r.id]) if r.status == "untested" and not r.is_partly_tested else r
            for r in requirements
        ]
    undeclared = sorted({masker.text(name) for outcome in outcomes for name in outcome.undeclared})
    report = Report(
        masker.text(results.subject),
        results.spec.revision,
        results.detection,
        setup.strict,
        round(results.seconds, 3),
        results.suite,
        [replace(r, reason=masker.text(r.reason)) for r in requirements],
        [masked(outcome, results.requirements, masker) for outcome in outcomes],
        undeclared,
        untested_counts=results.not_shown is None,
        stopped=bool(results.interrupted_by) or any(outcome.reason == NEVER_STARTED for outcome in outcomes),
        unseen_events=_unseen_events(results) if setup.party == "server" else [],
        has_own_spec=results.spec.folder is not None,
    )
    objections = list(results.objections)
    if setup.options.closed and undeclared:
        objections.append(f"--closed: the spec does not declare {listed(undeclared)}.")
    unfinished = [outcome for outcome in report.scenarios if outcome.status == "untested"]
    # A user's scenarios need cover nothing, but each has to run.
    if is_custom and unfinished and report.conformant:
        objections.append(
            f"Not run to the end, since {unfinished[0].reason}: {listed([o.id for o in unfinished])}."
        )
    if setup.baseline and any(outcome.id == PREFLIGHT and outcome.reason for outcome in outcomes):
        objections.append(NO_PLAIN_TURN)
    notes = [*_about_the_revision(report), *results.notes]
    report = replace(
        report, notes=list(map(masker.text, notes)), objections=list(map(masker.text, objections))
    )
    report = with_baseline(report, setup.baseline, scenario=only)
    return report if only else _unless_nothing_was_checked(report)


def _unseen_events(results: Results) -> list[str]:
    seen = {name for outcome in results.outcomes for name in outcome.events}
    return sorted(results.spec.events - results.spec.optional_events - seen)


def with_updated_spec(setup: Setup, results: Results) -> Results:
    """Under `--update-spec`, writes to the spec's folder. What it now declares is then no objection."""
    if results.discoveries is None:
        return results
    folder = setup.options.spec_folder or results.spec.folder
    if results.interrupted_by:
        return replace(
            results, notes=[*results.notes, f"{folder} is left as it was, since the run was stopped."]
        )
    changed, left = results.discoveries.write(setup.target.masker)
    notes = [f"Updated {folder}: {listed(changed)}." if changed else f"{folder} has gained nothing."]
    outcomes = [replace(outcome, undeclared=outcome.undeclared & left) for outcome in results.outcomes]
    if any(outcome.undeclared for outcome in outcomes):
        notes.append(NOT_WRITTEN)
    return replace(results, outcomes=outcomes, notes=[*results.notes, *notes])


def _unless_nothing_was_checked(report: Report) -> Report:
    """The preflight is played unasked, so it does not count."""
    selected = [o for o in report.scenarios if o.id != PREFLIGHT and o.reason != DESELECTED]
    if not selected or any(o.status in ("pass", "fail") or o.consequences for o in selected):
        return report
    if report.objections or not (report.holds or all(outcome.status == "skip" for outcome in selected)):
        return report
    objection = f"No selected scenario could be played, since {selected[0].reason}."
    return replace(report, objections=[objection], checked_nothing=not report.has_new_failure)


def _about_the_revision(report: Report) -> list[str]:
    nearest, differences = report.detection.nearest, "; it ".join(report.detection.differences)
    if differences and nearest == report.revision:
        return [f"This server mixes revisions. {nearest} is the nearest, but it {differences}."]
    if differences and not report.conformant:
        resemblance = f"This server looks like revision {nearest}, not {report.revision}: it {differences}."
        return [f"{resemblance} Try --revision {nearest}."]
    return []
