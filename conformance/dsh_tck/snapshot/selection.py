"""Which scenarios a folder holds snapshots of."""

from collections.abc import Sequence
from pathlib import Path

from dsh_spec import Spec
from dsh_tck.core.errors import UsageError
from dsh_tck.scenario_file import load_scenarios
from dsh_tck.scenarios import Scenario
from dsh_tck.snapshot.folder import Folder
from dsh_tck.snapshot.scenarios import BUILT_IN
from dsh_tck.snapshot.trace import matches


def scenarios_for(
    folder: Folder, further_files: Sequence[Path], keywords: Sequence[str], spec: Spec | None
) -> list[Scenario]:
    scenarios = [*BUILT_IN, *load_scenarios([*folder.scenario_files, *further_files], spec)]
    for pattern in folder.skipped:
        if not any(matches(scenario.id, [pattern]) for scenario in scenarios):
            known = ", ".join(scenario.id for scenario in scenarios)
            raise UsageError(f"skip {pattern} matches no scenario; there are {known}")
    chosen = [scenario for scenario in scenarios if not matches(scenario.id, folder.skipped)]
    if not chosen:
        raise UsageError("every scenario is skipped, which leaves nothing to compare")
    folder.check_names(scenario.id for scenario in chosen)
    return _selected(chosen, keywords) if keywords else chosen


def _selected(scenarios: Sequence[Scenario], keywords: Sequence[str]) -> list[Scenario]:
    """The id of a scenario selects just that one; other text is looked for in ids."""
    ids, selected = [scenario.id for scenario in scenarios], set()
    for keyword in keywords:
        if not (found := [keyword] if keyword in ids else [name for name in ids if keyword in name]):
            raise UsageError(f"-k {keyword} matches no scenario; there are {', '.join(ids)}")
        selected.update(found)
    return [scenario for scenario in scenarios if scenario.id in selected]
