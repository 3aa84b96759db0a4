"""How a report compares with a baseline.

Invariant: an entry is stale only if the run shows so, which a stopped run never does and a filtered
run does only for what it ran.
"""

from collections.abc import Iterator
from dataclasses import replace

from dsh_tck.config.baseline_file import Baseline, Entry, Kind, matches
from dsh_tck.core.findings import Finding
from dsh_tck.judge.outcome import DESELECTED, SHARED_PROCESS, Outcome
from dsh_tck.verdict.comparison import Comparison, Item
from dsh_tck.verdict.report import Report


def _names(finding: Finding) -> list[str]:
    return [name for name in (finding.requirement, finding.found_as, finding.cause) if name]


def entry_for(baseline: Baseline, finding: Finding, scenario: Outcome, *, is_partial: bool) -> Entry | None:
    """An entry covers a finding under the name of its stimulus, its cause, or what was broken."""
    places = [scenario.id]
    if scenario.is_rerun and finding.session is None:  # in company, such a finding belongs to no scenario
        places.append(SHARED_PROCESS)
    entries = (baseline.entry("fail", name, place) for place in places for name in _names(finding))
    entry = next(filter(None, entries), None)
    if entry is None and is_partial and finding.incidental:
        names = _names(finding)
        entry = next((e for e in baseline.entries if e.status == "fail" and e.requirement in names), None)
    return entry


def unknown_findings(baseline: Baseline | None, outcome: Outcome) -> list[Finding]:
    """For one scenario of a run that is not over."""
    return [
        f for f in outcome.findings if not (baseline and entry_for(baseline, f, outcome, is_partial=True))
    ]


def with_baseline(report: Report, baseline: Baseline | None, *, scenario: str | None = None) -> Report:
    if baseline is None:
        return report
    report = replace(report, baseline=compare(baseline, report, scenario=scenario))
    if report.stopped and report.holds:
        return replace(report, objections=["The run was stopped before its end."])
    return report


def compare(baseline: Baseline, report: Report, *, scenario: str | None = None) -> Comparison:
    """With `scenario`, only what that one scenario shows is compared."""
    return _Comparer(baseline, report, scenario).comparison()


class _Comparer:
    def __init__(self, baseline: Baseline, report: Report, only: str | None) -> None:
        self._baseline, self._report, self._only = baseline, report, only
        self._is_whole = only is None and report.is_whole
        self._requirements = {requirement.id: requirement for requirement in report.requirements}
        self._scenarios = {
            scenario.id: scenario for scenario in report.scenarios if only in (None, scenario.id)
        }
        self._result = Comparison(str(baseline.path))
        self._seen: set[tuple[Kind, str, str]] = set()
        self._unsteady: set[str] = set()
        """Scenarios that an intermittent failure may have cut short."""

    def comparison(self) -> Comparison:
        for scenario in self._scenarios.values():
            self._sort_scenario(scenario)
        if self._only is None and self._report.untested_counts:
            self._sort_untested()
        if not self._report.stopped:
            self._result.stale.extend(item for entry in self._baseline.entries for item in self._stale(entry))
        return self._result

    def _sort(self, item: Item, entry: Entry | None, *, counts: bool = True) -> None:
        self._seen.add((item.status, item.requirement, item.scenario))
        if entry is not None:
            self._result.known.append(item.under(entry.number, entry.reason))
        else:
            (self._result.new if counts else self._result.warnings).append(item)

    def _sort_scenario(self, scenario: Outcome) -> None:
        own = {finding.requirement for finding in scenario.findings}
        # A cause that is known in another scenario must not cover whatever goes missing in this one.
        for finding in (*scenario.findings, *(f for f in scenario.consequences if f.cause not in own)):
            entry = entry_for(self._baseline, finding, scenario, is_partial=not self._is_whole)
            counts = self._report.counts(self._requirements[finding.requirement])
            self._sort(Item("fail", finding.requirement, scenario.id, "fails"), entry, counts=counts)
            if entry is not None and entry.intermittent:
                self._unsteady.add(scenario.id)
        for finding in (*scenario.findings, *scenario.consequences):
            self._seen.update(("fail", name, scenario.id) for name in _names(finding))
        if scenario.status == "skip" and scenario.reason != DESELECTED:
            item = Item("skip", "", scenario.id, f"skipped, since {scenario.reason}")
            self._sort(item, self._baseline.entry("skip", "", scenario.id))

    def _sort_untested(self) -> None:
        levels = {finding.level for scenario in self._scenarios.values() for finding in scenario.findings}
        for requirement in self._requirements.values():
            if requirement.status == "untested":
                # A failure is new or known itself. In a part of the suite, the rest might have got past it.
                is_explained = (
                    "MUST" in levels if requirement.is_partly_tested else levels and not self._is_whole
                )
                entry = self._baseline.entry("untested", requirement.id, "")
                item = Item("untested", requirement.id, "", f"untested, since {requirement.reason}")
                if entry is not None or not (is_explained or self._report.stopped):
                    self._sort(item, entry, counts=self._report.counts(requirement))

    def _stale(self, entry: Entry) -> Iterator[Item]:
        for pattern in entry.scenarios or [""]:
            if problem := self._problem(entry, pattern):
                yield Item(entry.status, entry.requirement, pattern, problem, entry.reason, entry.number)

    def _problem(self, entry: Entry, pattern: str) -> str | None:
        is_own_suite = entry.suite == self._report.suite
        is_certain = self._is_whole and is_own_suite
        nowhere = f"in the {entry.suite} suite of revision {self._report.revision}"
        if entry.requirement and entry.requirement not in self._requirements:
            return f"names no requirement {nowhere}" if is_certain else None
        if entry.status == "untested":
            status = self._requirements[entry.requirement].status
            is_shown = is_certain or (is_own_suite and self._only is None and status != "skip")
            return (
                "no longer untested" if is_shown and status != "untested" and not entry.intermittent else None
            )
        named = [scenario for scenario in self._scenarios.values() if matches(pattern, scenario.id)]
        if not named:
            if pattern == SHARED_PROCESS:  # it is in a report only when it fails
                return "now passes" if is_certain and not entry.intermittent else None
            return f"names no scenario {nowhere}" if is_certain else None
        if entry.intermittent or ("*" in pattern and not is_certain):
            return None
        if any((entry.status, entry.requirement, scenario.id) in self._seen for scenario in named):
            return None
        if any(s.status == "untested" or s.reason == DESELECTED or s.id in self._unsteady for s in named):
            return None
        if entry.status == "skip":
            return "no longer skipped"
        if self._requirements[entry.requirement].status == "untested":
            return None
        return "is now skipped" if all(scenario.status == "skip" for scenario in named) else "now passes"
