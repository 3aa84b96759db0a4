"""Shows a run as it goes: a live bar on a terminal, a plain line for each scenario in a log."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import click

from dsh_spec import Requirement, Spec
from dsh_tck.attribution import attribute
from dsh_tck.detection import Detection
from dsh_tck.outcome import Outcome
from dsh_tck.report import ScenarioResult, scenario_result
from dsh_tck.reports.terminal import describe_revision, scenario_line
from dsh_tck.running.suite import Listener
from dsh_tck.secrets import Masker


class Lines(Listener):
    """A line names the requirement as it seems so far; the report may find a better one."""

    def __init__(self, masker: Masker, *, strict: bool) -> None:
        self._masker, self._strict = masker, strict
        self._requirements: Mapping[str, Requirement] = {}
        self._failed: list[Outcome] = []

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        self._requirements = spec.requirements
        self._print(describe_revision(spec.revision, detection))

    def result(self, outcome: Outcome) -> ScenarioResult:
        standing = attribute([*self._failed, outcome], self._requirements)[-1] if outcome.findings else []
        return scenario_result(outcome, standing, self._requirements, self._masker)

    def concluded(self, outcome: Outcome) -> None:
        result = self.result(outcome)
        if outcome.findings:
            self._failed.append(outcome)
        # What never started is summed up in the report, and would bury the one cause here.
        if self._requirements and outcome.seconds and self._is_worth_a_line(result):
            self._print(scenario_line(result, strict=self._strict))

    def _is_worth_a_line(self, result: ScenarioResult) -> bool:
        return True

    def _print(self, line: str) -> None:
        click.echo(line)


class Bar(Lines):
    def __init__(self, masker: Masker, *, strict: bool) -> None:
        from rich import progress

        super().__init__(masker, strict=strict)
        columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
        self.display = progress.Progress(*columns, progress.TimeElapsedColumn(), transient=True)
        self._task = self.display.add_task("", total=None)

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        super().planned(spec, detection, count)
        self.display.update(self._task, total=count, completed=1)

    def played(self) -> None:
        self.display.advance(self._task)

    def _is_worth_a_line(self, result: ScenarioResult) -> bool:
        return result.status == "fail"

    def _print(self, line: str) -> None:
        from rich.text import Text

        self.display.console.print(Text.from_ansi(line), soft_wrap=True)


@contextmanager
def progress(masker: Masker, *, strict: bool) -> Iterator[Lines]:
    if sys.stdout.isatty():
        bar = Bar(masker, strict=strict)
        with bar.display:
            yield bar
    else:
        yield Lines(masker, strict=strict)
