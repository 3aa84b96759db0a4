"""Which scenarios a folder holds snapshots of."""

from collections.abc import Sequence
from pathlib import Path

from dsh_tck.errors import UsageError
from dsh_tck.running.pool import POOL_ID
from dsh_tck.running.preflight import FIRST_TURN
from dsh_tck.scenarios import Scenario
from dsh_tck.snapshot.folder import Folder
from dsh_tck.snapshot.scenarios import BUILT_IN
from dsh_tck.snapshot.trace import matches


def _from_files(paths: Sequence[Path]) -> list[Scenario]:
    from dsh_tck.scenario_file import load_scenarios

    scenarios = load_scenarios(list({path.resolve(): path for path in paths}.values()))
    for scenario in scenarios:
        if scenario.process == "headless":
            raise UsageError(f"the scenario {scenario.id} is headless, so it has no events to trace")
        if scenario.id in (FIRST_TURN.id, POOL_ID):
            raise UsageError(f"the id {scenario.id} is the kit's own; give your scenario another")
    return scenarios


def scenarios_for(folder: Folder, further_files: Sequence[Path]) -> list[Scenario]:
    paths = [*folder.scenario_files, *further_files]
    scenarios = [*BUILT_IN, *(_from_files(paths) if paths else ())]
    for pattern in folder.skipped:
        if not any(matches(scenario.id, [pattern]) for scenario in scenarios):
            known = ", ".join(scenario.id for scenario in scenarios)
            raise UsageError(f"skip {pattern} matches no scenario; there are {known}")
    chosen = [scenario for scenario in scenarios if not matches(scenario.id, folder.skipped)]
    if not chosen:
        raise UsageError("every scenario is skipped, which leaves nothing to compare")
    folder.check_names(scenario.id for scenario in chosen)
    return chosen
