"""Shows a run as it goes: a live bar on a terminal, a plain line for each scenario in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from dsh_spec import Spec
from dsh_tck.config.setup import Setup
from dsh_tck.judge.detection import Detection
from dsh_tck.judge.outcome import Outcome
from dsh_tck.reports.causes import describe_revision
from dsh_tck.reports.terminal import scenario_line
from dsh_tck.running.suite import Listener
from dsh_tck.verdict.baseline import unknown_findings
from dsh_tck.verdict.report import masked


class Lines(Listener):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        self._print(describe_revision(spec.revision, detection))

    def concluded(self, outcome: Outcome) -> None:
        is_unknown = bool(unknown_findings(self._setup.baseline, outcome))
        if self._is_worth_a_line(is_unknown):
            shown = masked(outcome, (), self._setup.target.masker)
            is_known = bool(outcome.findings) and not is_unknown
            self._print(scenario_line(shown, strict=self._setup.strict, is_known=is_known))

    def _is_worth_a_line(self, has_unknown_findings: bool) -> bool:
        return True

    def _print(self, line: str) -> None:
        click.echo(line)


class Bar(Lines):
    def __init__(self, setup: Setup) -> None:
        from rich import progress

        super().__init__(setup)
        columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
        self.display = progress.Progress(*columns, progress.TimeElapsedColumn(), transient=True)
        self._task = self.display.add_task("", total=None)

    def planned(self, spec: Spec, detection: Detection, count: int) -> None:
        super().planned(spec, detection, count)
        self.display.update(self._task, total=count, completed=1)

    def played(self) -> None:
        self.display.advance(self._task)

    def _is_worth_a_line(self, has_unknown_findings: bool) -> bool:
        return has_unknown_findings

    def _print(self, line: str) -> None:
        from rich.text import Text

        self.display.console.print(Text.from_ansi(line), soft_wrap=True)


@contextmanager
def progress(setup: Setup) -> Iterator[Lines]:
    if sys.stdout.isatty():
        bar = Bar(setup)
        with bar.display:
            yield bar
    else:
        yield Lines(setup)
