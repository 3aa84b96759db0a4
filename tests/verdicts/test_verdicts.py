"""The suite against every altered server. `tox -e verdicts` runs these."""

import zlib

import pytest

from dsh_tck.scenarios import built_in
from tests.kit import run_kit
from tests.verdicts.servers import SERVERS, servers_in

pytestmark = pytest.mark.verdicts


def each_of(module):
    return pytest.mark.parametrize("altered", servers_in(module), ids=lambda altered: altered.name)


def judge(altered, *options, timeout=6):
    options = (*options, "--timeout", str(timeout), *["--headless"] * altered.headless)
    return run_kit(*options, command=altered.command)


def sample_for(altered):
    """Starting processes is most of a run's cost, so a mutant meets a fixed fifth of the unrelated ones."""
    return [
        f"-k{scenario.id}"
        for scenario in built_in()
        if scenario.process == "shared"
        or set(scenario.requirements) & set(altered.expected)
        or zlib.crc32(f"{altered.name} {scenario.id}".encode()) % 5 == 0
    ]


@each_of("mutants")
def test_a_mutant_fails_exactly_its_requirements(altered, request):
    chosen = [] if altered.headless or request.config.getoption("--whole-suite") else sample_for(altered)
    verdict = judge(altered, "--strict", "--revision", altered.revision, *chosen)
    assert verdict.with_status("fail") == set(altered.expected), verdict.output
    assert verdict.code == 1


@each_of("legal")
def test_a_legal_variant_is_not_blamed(altered):
    verdict = judge(altered, "--strict", timeout=20)
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == altered.revision


@each_of("combined")
def test_many_defects_are_listed_worst_first(altered):
    verdict = judge(altered)
    assert tuple(verdict.report["fix_first"][: len(altered.expected)]) == altered.expected, verdict.output
    assert f"1. MUST {altered.expected[0]}" in verdict.output


def test_a_server_that_never_asks_the_model_is_told_once_how_to_reach_it():
    verdict = judge(SERVERS["echo-stub"])
    assert verdict.output.count("DEEPSEEK_BASE_URL") == 1
    assert {"session.history", "tool.output"} <= verdict.with_status("untested")
    assert {"initialize.bad-max-tokens", "framing.survives-not-json"} <= verdict.with_status("pass")


@each_of("hostile")
def test_a_hostile_server_gets_a_verdict_in_bounded_memory(altered):
    verdict = judge(altered, timeout=4)
    assert verdict.code == 1
    assert altered.expected[0] in verdict.with_status("fail"), verdict.output
    assert verdict.peak_megabytes < 500
    assert "\x1b" not in verdict.output
