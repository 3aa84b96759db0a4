"""Shows a run as it goes: a live bar on a terminal, a plain line for each scenario in a log."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dsh_spec import Requirement, Spec
from dsh_tck.cli.output import say
from dsh_tck.config.baseline_file import Baseline
from dsh_tck.core.secrets import Masker
from dsh_tck.judge.causes import attribute
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import Outcome
from dsh_tck.reports.causes import describe_revision
from dsh_tck.reports.terminal import scenario_line
from dsh_tck.running.suite import Listener
from dsh_tck.verdict.baseline import entry_for
from dsh_tck.verdict.report import FindingResult, ScenarioResult, scenario_result


class Lines(Listener):
    """A line names the requirement as it seems so far; the report may find a better one."""

    def __init__(
        self,
        masker: Masker,
        *,
        strict: bool,
        baseline: Baseline | None = None,
        extra_requirements: Mapping[str, Requirement] = {},
    ) -> None:
        self._masker, self._strict, self._baseline = masker, strict, baseline
        self._extra_requirements = extra_requirements
        self._requirements: Mapping[str, Requirement] = {}
        self._failed: list[Outcome] = []

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        self._requirements = {**spec.requirements, **self._extra_requirements}
        self._print(describe_revision(spec.revision, detection))

    def result(self, outcome: Outcome) -> ScenarioResult:
        standing = attribute([*self._failed, outcome], self._requirements)[-1] if outcome.findings else []
        return scenario_result(outcome, standing, self._requirements, self._masker)

    def fails_the_run(self, outcome: Outcome) -> bool:
        return any(self._strict or finding.level == "MUST" for finding in self._unknown(self.result(outcome)))

    def _unknown(self, result: ScenarioResult) -> list[FindingResult]:
        known = self._baseline
        return [f for f in result.findings if not (known and entry_for(known, f, result.id, is_partial=True))]

    def concluded(self, outcome: Outcome) -> None:
        result = self.result(outcome)
        if outcome.findings:
            self._failed.append(outcome)
        # What never started is summed up in the report, and would bury the one cause here.
        if self._requirements and outcome.seconds and self._is_worth_a_line(result):
            is_known = bool(result.findings) and not self._unknown(result)
            self._print(scenario_line(result, strict=self._strict, is_known=is_known))

    def _is_worth_a_line(self, result: ScenarioResult) -> bool:
        return True

    def _print(self, line: str) -> None:
        say(line)


class Bar(Lines):
    def __init__(self, masker: Masker, **options: Any) -> None:
        from rich import progress

        super().__init__(masker, **options)
        columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
        self.display = progress.Progress(*columns, progress.TimeElapsedColumn(), transient=True)
        self._task = self.display.add_task("", total=None)

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        super().planned(spec, detection, count)
        self.display.update(self._task, total=count, completed=1)

    def played(self) -> None:
        self.display.advance(self._task)

    def _is_worth_a_line(self, result: ScenarioResult) -> bool:
        return bool(self._unknown(result))

    def _print(self, line: str) -> None:
        from rich.text import Text

        self.display.console.print(Text.from_ansi(line), soft_wrap=True)


@contextmanager
def progress(masker: Masker, **options: Any) -> Iterator[Lines]:
    """Takes the keywords of `Lines`."""
    if sys.stdout.isatty():
        bar = Bar(masker, **options)
        with bar.display:
            yield bar
    else:
        yield Lines(masker, **options)
