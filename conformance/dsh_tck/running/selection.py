"""Which scenarios a run plays, and the options that select one of them again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dsh_spec import Spec
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import UsageError
from dsh_tck.judge.outcome import PREFLIGHT, SHARED_PROCESS, Outcome
from dsh_tck.scenarios import Scenario, built_in, declared

SCENARIOS = "scenarios"


@dataclass(frozen=True)
class Selection:
    scenarios: Sequence[Scenario]
    keywords: Sequence[str] = ()
    chosen: frozenset[str] = frozenset()
    files: Mapping[str, Path] = field(default_factory=dict)
    """By the id of the scenario."""
    is_custom: bool = False
    """They are not the built-in suite, so they need not cover the requirements."""

    def selects(self, scenario_id: str) -> bool:
        return not self.keywords or scenario_id in self.chosen

    def options_for(self, outcome: Outcome) -> list[str]:
        """What only a shared process showed needs the other scenarios that ran in it."""
        if outcome.id in self.files:
            return ["--scenario", str(self.files[outcome.id])]
        needs_company = any(finding.needs_company for finding in outcome.findings)
        keywords = (self.keywords or [SHARED_PROCESS]) if needs_company else [outcome.id]
        return [word for keyword in keywords for word in ("-k", keyword)]


def select(setup: Setup) -> Selection:
    paths, keywords = list(setup.options.scenario_paths), setup.options.keywords
    if paths and setup.party != "server":
        raise UsageError("--scenario cannot go with --headless: a scenario file drives a server")
    is_custom = bool(paths) and not setup.options.with_suite
    spec = setup.spec if setup.party == "server" and not is_custom else None
    loaded = _load([*_files_of(spec), *paths], setup.spec)
    scenarios = [] if is_custom else built_in(setup.party)
    if spec is not None:
        scenarios += declared.scenarios_of(spec, {method for s in loaded.values() for method in s.calls})
    scenarios += loaded.values()
    files = {scenario.id: path for path, scenario in loaded.items()}
    return Selection(scenarios, keywords, _chosen(keywords, scenarios), files, is_custom)


def _files_of(spec: Spec | None) -> list[Path]:
    """Those in a spec folder are part of its suite."""
    folder = spec and spec.folder and spec.folder / SCENARIOS
    return [Path(os.path.relpath(folder))] if folder and folder.is_dir() else []


def _load(paths: Sequence[Path], spec: Spec | None) -> dict[Path, Scenario]:
    if not paths:
        return {}
    from dsh_tck.scenario_file.loading import load_files

    return load_files(paths, spec)


def _chosen(keywords: Sequence[str], scenarios: Sequence[Scenario]) -> frozenset[str]:
    """The id of a scenario selects just that one; other text is looked for in ids and requirements."""
    names = {PREFLIGHT: [PREFLIGHT]} | {s.id: [s.id, *s.requirements] for s in scenarios}
    chosen: set[str] = set()
    for keyword in keywords:
        if keyword in names:
            matches = {keyword}
        elif keyword == SHARED_PROCESS:
            matches = {scenario.id for scenario in scenarios if scenario.process == "shared"}
        else:
            matches = {name for name, texts in names.items() if any(keyword in text for text in texts)}
        if not matches:
            raise UsageError(f"-k {keyword} matches no scenario; `dsh-tck list` shows them")
        chosen |= matches
    return frozenset(chosen)
