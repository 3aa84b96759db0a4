"""A file of known failures. An entry covers only the scenarios that it names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import dsh_spec
from dsh_tck.config.toml_file import read_toml
from dsh_tck.config.validation import load_schema, validate
from dsh_tck.core.errors import UsageError
from dsh_tck.core.streams import is_stream
from dsh_tck.core.wire import Json

VERSION = 1
Kind = Literal["fail", "untested", "skip"]
SUITES = ("server", "headless", "custom")


def matches(pattern: str, scenario: str) -> bool:
    """Not fnmatch: the names of tests and files hold brackets."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), scenario) is not None


@dataclass(frozen=True)
class Entry:
    number: int
    status: Kind
    requirement: str
    """Empty for a skip."""
    scenarios: tuple[str, ...]
    """Empty for an untested requirement."""
    reason: str
    intermittent: bool
    suite: str

    def covers(self, status: Kind, requirement: str, scenario: str) -> bool:
        return (self.status, self.requirement) == (status, requirement) and (
            not self.scenarios or any(matches(pattern, scenario) for pattern in self.scenarios)
        )


@dataclass(frozen=True)
class Baseline:
    path: Path
    revision: str | None = None
    """None: the file is yet to be written."""
    entries: tuple[Entry, ...] = ()

    def check_revision(self, revision: str, *, rewrites: bool) -> None:
        """Only a whole run that updates a baseline may take it to another revision."""
        if self.revision not in (None, revision) and not rewrites:
            raise UsageError(
                f"{self.path} is for revision {self.revision}, not {revision};"
                " move it with an unfiltered `dsh-tck run --update-baseline`, or give --no-baseline"
            )

    def pinned_spec(self, given: dsh_spec.Spec | None, *, rewrites: bool = False) -> dsh_spec.Spec | None:
        """Without the pin, a server that lost a feature could pass as an older revision."""
        if given is not None:
            self.check_revision(given.revision, rewrites=rewrites)
        elif self.revision in dsh_spec.revisions():
            return dsh_spec.load(self.revision)
        elif self.revision is not None:
            raise UsageError(f"{self.path} is for revision {self.revision}; give its folder with --spec")
        return given

    def covers(self, requirement: str, scenario: str) -> bool:
        """Whether this failure is known."""
        return self.entry("fail", requirement, scenario) is not None

    def entry(self, status: Kind, requirement: str, scenario: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.covers(status, requirement, scenario)), None)


def load_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise UsageError(f"there is no baseline {path}; `dsh-tck run --update-baseline` writes it")
    document = read_toml(path)
    validate(document, load_schema("baseline"))
    entries = (_entry(number, table) for number, table in enumerate(document.data.get("known", ()), 1))
    return Baseline(path, document.data["revision"], tuple(entries))


def baseline_to_update(path: Path) -> Baseline:
    if is_stream(path):
        raise UsageError(f"the baseline {path} cannot be updated: it is not a regular file")
    return load_baseline(path) if path.exists() and path.stat().st_size else Baseline(path)


def _entry(number: int, table: Json) -> Entry:
    return Entry(
        number=number,
        status=table.get("status") or "fail",
        requirement=table.get("requirement", ""),
        scenarios=tuple(table.get("scenarios", ())),
        reason=table.get("reason", ""),
        intermittent=table.get("intermittent", False),
        suite=table.get("suite") or SUITES[0],
    )
