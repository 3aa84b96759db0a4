"""The verdict on a run. Every report is a view of this one value; its JSON form has a schema."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace

from dsh_tck.core.findings import Finding
from dsh_tck.core.secrets import Masker
from dsh_tck.core.text import counted
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import DESELECTED, PREFLIGHT, Outcome
from dsh_tck.verdict.comparison import Comparison
from dsh_tck.verdict.statuses import RequirementResult

IMPACTS = ("hang", "wrong", "other")
NOT_COVERED = (
    "A pass does not cover real models, further tools, speed, long runs or the strength of a sandbox"
)


@dataclass(frozen=True)
class Report:
    subject: str
    """The command or the files that were judged."""
    revision: str
    detection: Detection
    strict: bool
    seconds: float
    suite: str
    """The party whose built-in suite ran, or `custom`."""
    requirements: list[RequirementResult]
    scenarios: list[Outcome]
    undeclared: list[str]
    notes: list[str] = field(default_factory=list)
    """What to read before the findings."""
    objections: list[str] = field(default_factory=list)
    """Reasons for a negative verdict that are no requirement, such as an interrupted run."""
    untested_counts: bool = True
    """False for a recording, which cannot be expected to exercise everything."""
    stopped: bool = False
    """A signal or `-x` ended the run early."""
    baseline: Comparison | None = None
    checked_nothing: bool = False
    """No selected scenario could be played, and nothing else is wrong. An objection says why."""
    unseen_events: list[str] = field(default_factory=list)
    """Those that the spec declares, as more than optional, and that never came."""
    has_own_spec: bool = False
    """The spec is a folder."""

    @property
    def fix_first(self) -> list[str]:
        """The failures: MUST before SHOULD; hangs, then wrong answers, then the rest; the commoner first."""

        def rank(r: RequirementResult) -> tuple[bool, int, bool, int]:
            return r.level != "MUST", IMPACTS.index(r.impact), r.failed_in[0] != PREFLIGHT, -len(r.failed_in)

        return [r.id for r in sorted((r for r in self.requirements if r.failed_in), key=rank)]

    @property
    def is_whole(self) -> bool:
        """Whether all of a built-in suite had its turn."""
        is_filtered = any(scenario.reason == DESELECTED for scenario in self.scenarios)
        return self.suite != "custom" and not is_filtered and not self.stopped

    @property
    def unseen_to_mention(self) -> list[str]:
        """A part of the suite is not expected to bring out every event of a built-in revision."""
        return self.unseen_events if self.is_whole or self.has_own_spec else []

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
        return "; ".join([f"GATE {word} against {baseline.path}: {tally}", *self._objections_counted()])

    def _objections_counted(self) -> list[str]:
        return [counted(len(self.objections), "objection")] if self.objections else []

    @property
    def has_new_failure(self) -> bool:
        """Of a requirement that counts, and that no baseline knows."""
        if self.baseline is not None:
            return any(item.status == "fail" for item in self.baseline.new)
        return self._has_failure

    @property
    def _has_failure(self) -> bool:
        return any(r.status == "fail" and self.counts(r) for r in self.requirements)

    @property
    def _headline(self) -> str:
        if (self.stopped or self.checked_nothing) and not self.conformant and not self._has_failure:
            return "NO VERDICT on"
        return "CONFORMANT to" if self.conformant else "NOT CONFORMANT to"

    @property
    def verdict(self) -> str:
        """One line that hides nothing: what failed, what was not reached, and what was left out."""
        tally = Counter(f"{r.level} failed" if r.status == "fail" else r.status for r in self.requirements)
        parts = [f"{tally['pass']} of {len(self.requirements)} requirements passed"]
        kinds = {
            "MUST failed": "MUST failed",
            "SHOULD failed": "SHOULD failed",
            "untested": "untested",
            "skip": "skipped",
        }
        parts += [f"{tally[key]} {words}" for key, words in kinds.items() if tally[key]]
        skipped = Counter(s.reason for s in self.scenarios if s.status == "skip")
        left_out = [
            f"{counted(count, 'scenario')} {reason if reason == DESELECTED else f'skipped ({reason})'}"
            for reason, count in skipped.items()
        ]
        headline = f"{self._headline} revision {self.revision}"
        if DESELECTED in skipped or (self.suite == "custom" and self.untested_counts):
            headline += " in what was selected"
        if self.strict:
            headline += " (strict)"
        line = f"{headline}: " + "; ".join([", ".join(parts), *left_out, *self._objections_counted()])
        return f"{line}. {NOT_COVERED}" if self.conformant and self.is_whole else line


def masked(outcome: Outcome, requirements: Container[str], masker: Masker) -> Outcome:
    """A weighed outcome as a report shows it: with no secret, and with evidence only for a failure."""

    def hide(finding: Finding) -> Finding:
        expected, actual = masker.text(finding.expected), masker.text(finding.actual)
        return replace(
            finding,
            expected=expected,
            actual=actual,
            session=finding.session and masker.text(finding.session),
        )

    reason = (
        f"what went wrong follows from {outcome.consequences[0].cause}"
        if outcome.consequences
        else outcome.reason
    )
    return replace(
        outcome,
        requirements=[name for name in outcome.requirements if name in requirements],
        reason="" if outcome.findings else masker.text(reason),
        seconds=round(outcome.seconds, 3),
        findings=list(map(hide, outcome.findings)),
        consequences=list(map(hide, outcome.consequences)),
        timeline=outcome.timeline if outcome.findings else [],
        stderr=masker.text(outcome.stderr) if outcome.findings else "",
    )
