"""Requirements, scenarios and mutants cover each other."""

from pathlib import Path

import pytest

import dsh_spec
from dsh_tck.scenarios import built_in
from tests.explore import mutants  # noqa: F401
from tests.verdicts.servers import servers_in
from tests.verdicts.tampering.overrides import TARGETS, locate

SCENARIOS = [*built_in(), *built_in("headless")]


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


@pytest.mark.parametrize("target", sorted(TARGETS))
def test_the_target_of_every_override_exists(target):
    assert hasattr(*locate(target))


@pytest.mark.parametrize("name", ["README.md", "docs/verdicts.md"])
def test_the_docs_give_the_true_counts(name):
    page = (Path(__file__).parents[2] / name).read_text()
    assert f"{len(servers_in('mutants'))} mutants" in page
    assert f"{len(servers_in('legal') + servers_in('side_requests'))} legal variants" in page
