"""Which scenarios `run` plays, and the options that select one of them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dsh_spec import Requirement
from dsh_tck.core.errors import UsageError
from dsh_tck.running.preflight import FIRST_TURN
from dsh_tck.scenarios import Scenario, built_in


@dataclass(frozen=True)
class Selection:
    scenarios: Sequence[Scenario]
    keywords: Sequence[str]
    chosen: set[str]
    files: Sequence[Path] = ()
    extra_requirements: Mapping[str, Requirement] = field(default_factory=dict)

    def selects(self, scenario: Scenario) -> bool:
        return not self.keywords or scenario.id in self.chosen

    def options_for(self, scenario_id: str) -> list[str]:
        """What is no scenario, such as a shared process, needs the whole selection."""
        is_scenario = any(scenario.id == scenario_id for scenario in (FIRST_TURN, *self.scenarios))
        files, keywords = self.files, [scenario_id] if is_scenario else self.keywords
        for file in self.files if is_scenario else ():
            if scenario_id in (ids := [scenario.id for scenario in _load([file])]):
                files, keywords = [file], keywords if len(ids) > 1 else []
                break
        pairs = [*(("--scenario", str(file)) for file in files), *(("-k", text) for text in keywords)]
        return [word for pair in pairs for word in pair]


def select(paths: Sequence[Path], keywords: Sequence[str], *, headless: bool) -> Selection:
    if not paths:
        scenarios = built_in(headless=headless)
        return Selection(scenarios, keywords, _chosen(keywords, scenarios))
    if headless:
        raise UsageError("--scenario cannot go with --headless: a scenario file drives a server")
    from dsh_tck.scenario_file import REQUIREMENTS
    from dsh_tck.scenario_file.loading import files_in

    files = list(dict.fromkeys(files_in(paths)))
    scenarios = _load(files)
    return Selection(scenarios, keywords, _chosen(keywords, scenarios), files, REQUIREMENTS)


def _load(files: Sequence[Path]) -> list[Scenario]:
    from dsh_tck.scenario_file import load_scenarios

    return load_scenarios(files)


def _chosen(keywords: Sequence[str], scenarios: Sequence[Scenario]) -> set[str]:
    """The id of a scenario selects just that one; other text is looked for in ids and requirements."""
    chosen: set[str] = set()
    for keyword in keywords:
        matches = {
            scenario.id
            for scenario in (FIRST_TURN, *scenarios)
            if any(keyword in name for name in (scenario.id, *scenario.requirements))
        }
        if not matches:
            raise UsageError(f"-k {keyword} matches no scenario; `dsh-tck list` shows them")
        chosen |= {keyword} if keyword in matches else matches
    return chosen
