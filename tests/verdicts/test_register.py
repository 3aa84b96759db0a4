"""Requirements, scenarios and mutants cover each other."""

from importlib.util import find_spec
from pathlib import Path

import pytest

import dsh_spec
from dsh_tck.scenarios import built_in
from tests.verdicts.servers import SERVERS, servers_in

SCENARIOS = [*built_in(), *built_in(headless=True)]


def test_every_requirement_has_a_mutant_and_every_mutant_a_requirement():
    assert {mutant.expected[0] for mutant in servers_in("mutants")} == set(dsh_spec.catalogue())


def test_every_scenario_names_known_requirements_and_has_its_own_id_and_summary():
    assert {name for scenario in SCENARIOS for name in scenario.requirements} <= set(dsh_spec.catalogue())
    assert len({s.id for s in SCENARIOS}) == len({s.summary for s in SCENARIOS}) == len(SCENARIOS)


@pytest.mark.parametrize("revision", dsh_spec.revisions())
def test_every_requirement_of_a_revision_has_a_scenario_in_it(revision):
    spec = dsh_spec.load(revision)
    named = {name for scenario in SCENARIOS if scenario.applies_to(spec) for name in scenario.requirements}
    assert set(spec.requirements) <= named


def test_every_edit_finds_its_place_in_the_reference():
    edits = [
        (s.name, *tamper.edit) for s in SERVERS.values() for tamper in s.tampers if hasattr(tamper, "edit")
    ]
    sources = {
        module: Path(find_spec(f"dsh_reference.{module}").origin).read_text() for _, module, _ in edits
    }
    assert [(name, old) for name, module, old in edits if sources[module].count(old) != 1] == []


@pytest.mark.parametrize("name", ["README.md", "docs/verdicts.md"])
def test_the_docs_give_the_true_counts(name):
    page = (Path(__file__).parents[2] / name).read_text()
    assert f"{len(servers_in('mutants'))} mutants" in page
    assert f"{len(servers_in('legal'))} legal variants" in page
