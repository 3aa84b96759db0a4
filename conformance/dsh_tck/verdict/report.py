"""The verdict on a run. Every report is a view of this one value; its JSON form has a schema."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dsh_spec import Requirement, Spec
from dsh_tck.core.secrets import Masker
from dsh_tck.core.text import listed
from dsh_tck.judge.causes import attribute
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import DESELECTED, Outcome, ShownFinding, Status
from dsh_tck.verdict.comparison import Comparison
from dsh_tck.verdict.timeline import Row

IMPACTS = ("hang", "wrong", "other")


@dataclass(frozen=True)
class FindingResult:
    requirement: str
    level: str
    expected: str
    actual: str
    session: str | None
    process: int
    at: int
    """With `process`, names the offending row of the scenario's timeline."""
    found_as: str = ""
    """The requirement that was broken, where `requirement` names the stimulus that brought it about."""
    incidental: bool = False
    """Seen while the kit cleaned up."""


@dataclass(frozen=True)
class ScenarioResult:
    id: str
    status: Status
    seconds: float
    summary: str
    reason: str
    """Why it is skipped or untested."""
    findings: list[FindingResult]
    timeline: list[Row]
    stderr: str
    repeat: str
    requirements: list[str] = field(default_factory=list)
    """What it is there to test."""


@dataclass(frozen=True)
class RequirementResult:
    id: str
    level: str
    status: Status
    area: str
    impact: str
    statement: str
    why: str
    reason: str
    """Why it is skipped or untested."""
    failed_in: list[str]
    """Scenario ids; the one that shows it most plainly is first."""


@dataclass
class Report:
    subject: str
    """The command or the files that were judged."""
    revision: str
    detection: Detection
    strict: bool
    seconds: float
    requirements: list[RequirementResult]
    scenarios: list[ScenarioResult]
    fix_first: list[str]
    """The failures: MUST before SHOULD; hangs, then wrong answers, then the rest; the commoner first."""
    undeclared: list[str]
    notes: list[str] = field(default_factory=list)
    """What to read before the findings."""
    objections: list[str] = field(default_factory=list)
    """Reasons for a negative verdict that are no requirement, such as an interrupted run."""
    untested_counts: bool = True
    """False for a recording, which cannot be expected to exercise everything."""
    headless: bool = False
    custom: bool = False
    """The user's own scenarios ran in place of the built-in ones."""
    stopped: bool = False
    """A signal or `-x` ended the run early."""
    baseline: Comparison | None = None

    @property
    def suite(self) -> str:
        return (
            "custom" if self.custom or not self.untested_counts else "headless" if self.headless else "server"
        )

    @property
    def is_whole(self) -> bool:
        """Whether all of a built-in suite had its turn."""
        is_filtered = any(scenario.reason == DESELECTED for scenario in self.scenarios)
        return self.suite != "custom" and not is_filtered and not self.stopped

    def counts(self, requirement: RequirementResult) -> bool:
        """Whether the requirement's level decides the verdict."""
        return self.strict or requirement.level == "MUST"

    @property
    def conformant(self) -> bool:
        bad = ("fail", "untested") if self.untested_counts else ("fail",)
        return not self.objections and not any(r.status in bad and self.counts(r) for r in self.requirements)

    @property
    def holds(self) -> bool:
        """What the exit code says: conformant or, with a baseline, no different from it."""
        return self.conformant if self.baseline is None else self.baseline.holds and not self.objections

    @property
    def gate(self) -> str | None:
        """The verdict against the baseline, if there is one."""
        if self.baseline is None:
            return None
        baseline, word = self.baseline, "PASSED" if self.holds else "FAILED"
        tally = f"{len(baseline.new)} new, {len(baseline.stale)} stale, {len(baseline.known)} known"
        return f"GATE {word} against {baseline.path}: {tally}"

    @property
    def verdict(self) -> str:
        """One line that hides nothing: what failed, what was not reached, and what was left out."""
        tally = Counter(f"{r.level} failed" if r.status == "fail" else r.status for r in self.requirements)
        parts = [f"{tally['pass']} of {len(self.requirements)} requirements passed"]
        parts += [f"{tally[key]} {key}" for key in ("MUST failed", "SHOULD failed", "untested") if tally[key]]
        parts += [f"{tally['skip']} skipped"] * bool(tally["skip"])
        skipped = Counter(s.reason for s in self.scenarios if s.status == "skip")
        left_out = [
            f"{count} scenario{'s' * (count > 1)} {reason if reason == DESELECTED else f'skipped ({reason})'}"
            for reason, count in skipped.items()
        ]
        word = "CONFORMANT" if self.conformant else "NOT CONFORMANT"
        scope = " in what was selected" * (DESELECTED in skipped or self.custom) + " (strict)" * self.strict
        return f"{word} to revision {self.revision}{scope}: " + "; ".join([", ".join(parts), *left_out])


def applicable_requirements(spec: Spec, *, headless: bool) -> dict[str, Requirement]:
    return {name: r for name, r in spec.requirements.items() if (r.area == "headless") == headless}


def _masked(row: Row, masker: Masker) -> Row:
    return replace(
        row, lane=masker.text(row.lane), summary=masker.text(row.summary), text=masker.text(row.text)
    )


def scenario_result(
    outcome: Outcome,
    standing: Sequence[ShownFinding],
    requirements: Mapping[str, Requirement],
    masker: Masker,
) -> ScenarioResult:
    broken = {(s.process, s.finding.at, s.finding.expected): s.finding.requirement for s in outcome.findings}
    findings = [
        FindingResult(
            f.requirement,
            requirements[f.requirement].level,
            masker.text(f.expected),
            masker.text(f.actual),
            f.session and masker.text(f.session),
            shown.process,
            f.at,
            broken.get((shown.process, f.at, f.expected), f.requirement),
            f.incidental,
        )
        for shown in standing
        for f in [shown.finding]
    ]
    rows = {(row.process, row.at): row for shown in standing for row in shown.rows}
    return ScenarioResult(
        outcome.id,
        "fail" if findings else outcome.status,
        round(outcome.seconds, 3),
        outcome.summary,
        "" if findings else masker.text(outcome.reason),
        findings,
        [_masked(rows[key], masker) for key in sorted(rows)],
        masker.text(outcome.stderr) if findings else "",
        outcome.repeat if findings else "",
        [name for name in outcome.requirements if name in requirements],
    )


def _requirement_result(
    requirement: Requirement,
    failed_in: list[str],
    is_exercised: bool,
    meant_for_it: list[Outcome],
    is_filtered: bool,
) -> RequirementResult:
    status: Status = "fail" if failed_in else "pass" if is_exercised else "untested"
    reason = ""
    if status == "untested":
        unskipped = [outcome for outcome in meant_for_it if outcome.status != "skip"]
        selected = [outcome for outcome in meant_for_it if outcome.reason != DESELECTED]
        status = "skip" if meant_for_it and not unskipped else "untested"
        reasons = (outcome.reason for outcome in unskipped or selected or meant_for_it if outcome.reason)
        has_failed = any(outcome.findings for outcome in meant_for_it)
        reason = next(reasons, "another failure came first" if has_failed else "nothing exercised it")
        # A scenario may name a requirement that a correct server gives it no occasion to test.
        if is_filtered and unskipped and not has_failed and all(o.status == "pass" for o in unskipped):
            status, reason = "skip", DESELECTED
    r = requirement
    return RequirementResult(r.id, r.level, status, r.area, r.impact, r.statement, r.why, reason, failed_in)


def build_report(
    subject: str,
    spec: Spec,
    detection: Detection,
    outcomes: Sequence[Outcome],
    *,
    masker: Masker,
    seconds: float,
    headless: bool = False,
    strict: bool = False,
    closed: bool = False,
    extra_requirements: Mapping[str, Requirement] = {},
) -> Report:
    requirements = applicable_requirements(spec, headless=headless) | dict(extra_requirements)
    standing = attribute(outcomes, requirements)
    scenarios = [
        scenario_result(o, found, requirements, masker) for o, found in zip(outcomes, standing, strict=True)
    ]
    exercised = {name for outcome in outcomes for name in outcome.exercised}
    is_filtered = any(outcome.reason == DESELECTED for outcome in outcomes)
    results = []
    for name, requirement in requirements.items():
        meant_for_it = [outcome for outcome in outcomes if name in outcome.requirements]
        plainest = {"preflight", *(outcome.id for outcome in meant_for_it)}
        failed_in = [s.id for s in scenarios if any(finding.requirement == name for finding in s.findings)]
        failed_in.sort(key=lambda scenario_id: scenario_id not in plainest)
        results.append(
            _requirement_result(requirement, failed_in, name in exercised, meant_for_it, is_filtered)
        )
    failed = [result for result in results if result.failed_in]
    failed.sort(
        key=lambda r: (
            r.level != "MUST",
            IMPACTS.index(r.impact),
            r.failed_in[0] != "preflight",
            -len(r.failed_in),
        )
    )
    undeclared = sorted({masker.text(name) for outcome in outcomes for name in outcome.undeclared})
    fix_first = [result.id for result in failed]
    report = Report(
        masker.text(subject),
        spec.revision,
        detection,
        strict,
        round(seconds, 3),
        results,
        scenarios,
        fix_first,
        undeclared,
        headless=headless,
    )
    if closed and undeclared:
        report.objections.append(f"--closed: the spec does not declare {listed(undeclared)}.")
    _note_revision(report)
    return report


def _note_revision(report: Report) -> None:
    detection, differences = report.detection, "; it ".join(report.detection.differences)
    if detection.nearest != report.revision and detection.differences and not report.conformant:
        report.notes.append(
            f"This server looks like revision {detection.nearest}, not {report.revision}: it {differences}."
            f" Try --revision {detection.nearest}."
        )
    elif detection.differences and detection.nearest == report.revision:
        report.notes.append(
            f"This server mixes revisions. {report.revision} is the nearest, but it {differences}."
        )
