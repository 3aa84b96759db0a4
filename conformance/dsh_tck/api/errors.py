"""What the API raises about the server under test."""

import click

from dsh_tck.reports import terminal
from dsh_tck.verdict.report import Report


def report_text(report: Report) -> str:
    """The report as `dsh-tck run` prints it, without colours."""
    return click.unstyle(terminal.render(report)).lstrip("\n")


class ServerFault(AssertionError):
    """The server broke a rule, hung or ended. The message is the text of `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report_text(report))
        self.report = report


class NotOffered(Exception):
    """The server has no shell or subagent tool."""
