"""Keeps a pytest run from passing if it skipped every item of the suite that was selected."""

import pytest

MARK = "dsh_suite"
_PREFLIGHT = "[preflight]"


class SelectionCheck:
    """It goes by reports, since those are all that the controller of pytest-xdist sees."""

    def __init__(self) -> None:
        self._has_checked = False
        self._has_skipped = False

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        if report.when == "call" and MARK in report.keywords and not report.nodeid.endswith(_PREFLIGHT):
            is_known_failure = not getattr(report, "wasxfail", "untested").startswith("untested")
            was_played = is_known_failure or not report.skipped
            self._has_checked |= was_played
            self._has_skipped |= not was_played

    @property
    def _checked_nothing(self) -> bool:
        return self._has_skipped and not self._has_checked

    def pytest_sessionfinish(self, session: "pytest.Session") -> None:
        is_worker = hasattr(session.config, "workerinput")
        if self._checked_nothing and session.exitstatus == pytest.ExitCode.OK and not is_worker:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._checked_nothing:
            text = "dsh-tck: nothing was checked, since no selected scenario could be played; -rsx says why"
            terminalreporter.write_line(text, red=True)
