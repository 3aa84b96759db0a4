"""The suite against every altered server. `tox -e verdicts` runs all, and CI those marked `sample`."""

import json
import random
import subprocess
import zlib

import pytest

from dsh_tck.scenarios import built_in
from tests.kit import KIT, run_kit
from tests.verdicts.servers import SERVERS, command_of, servers_in

pytestmark = pytest.mark.verdicts

HIDDEN_BY_LOAD = {
    "retries-in-a-burst",
    "loses-a-prompt-at-turn-end",
    "gives-up-on-a-slow-reader",
    "exits-before-it-has-flushed",
    "decodes-each-read-of-output",
    "gives-all-deltas-one-time",
}
"""Their defect is a stretch of time, which a busy machine can hide. So CI does not depend on them."""


def each_of(*modules, one_in=1):
    """A fixed one in `one_in` of them is in the sample."""
    cases = [
        pytest.param(
            altered, id=altered.name, marks=[pytest.mark.sample] if is_sampled(altered.name, one_in) else []
        )
        for module in modules
        for altered in servers_in(module)
    ]
    return pytest.mark.parametrize("altered", cases)


def is_sampled(name, one_in):
    return is_drawn(name, one_in) and name not in HIDDEN_BY_LOAD


def is_drawn(name, one_in):
    return zlib.crc32(name.encode()) % one_in == 0


def judge(altered, *options, timeout=6):
    options = (*options, "--timeout", str(timeout), *["--headless"] * altered.headless)
    return run_kit(*options, command=altered.command)


def sample_for(altered):
    """Starting processes is most of a run's cost, so this takes a fixed fifth of the unrelated ones."""
    return [
        f"-k{scenario.id}"
        for scenario in built_in()
        if scenario.process == "shared"
        or set(scenario.requirements) & set(altered.expected)
        or is_drawn(f"{altered.name} {scenario.id}", 5)
    ]


@each_of("mutants", one_in=12)
def test_a_mutant_fails_exactly_its_requirements(altered, request, tmp_path):
    chosen = [] if altered.headless or request.config.getoption("--whole-suite") else sample_for(altered)
    transcript = tmp_path / "run.transcript"
    saving = ["--transcript", transcript] if is_drawn(altered.name, 4) else []  # it doubles the cost
    verdict = judge(altered, "--strict", "--revision", altered.revision, *saving, *chosen)
    assert verdict.with_status("fail") == set(altered.expected), verdict.output
    assert verdict.code == 1
    assert not saving or findings_in(check_again(transcript)) == findings_in(verdict.report)


def findings_in(report):
    return {s["id"]: (s["findings"], s["consequences"]) for s in report["scenarios"] if s["status"] == "fail"}


def check_again(transcript):
    report = transcript.with_suffix(".json")
    subprocess.run([*KIT, "check", "--json", report, transcript], capture_output=True)
    transcript.unlink()
    return json.loads(report.read_text())


def seeded_pairs(count):
    mutants = [m for m in servers_in("mutants") if m.revision == "0.1.0" and not m.headless]
    # Mutants register as they are imported, in an order that depends on which tests are collected.
    mutants.sort(key=lambda mutant: mutant.name)
    chance = random.Random(9)
    return [chance.sample(mutants, 2) for _ in range(count)]


@pytest.mark.parametrize("pair", seeded_pairs(12), ids=lambda pair: "+".join(each.name for each in pair))
def test_with_two_defects_nothing_passes_that_either_breaks_alone(pair):
    chosen = {keyword for altered in pair for keyword in sample_for(altered)}
    verdict = run_kit("--strict", "--revision", "0.1.0", "--timeout", "4", *chosen, command=command_of(*pair))
    assert not verdict.with_status("pass") & {name for altered in pair for name in altered.expected}, (
        verdict.output
    )


@each_of("legal", "side_requests")
def test_a_legal_variant_is_not_blamed(altered, request):
    chosen = sample_for(altered) if request.config.getoption("markexpr") == "sample" else []
    verdict = judge(altered, "--strict", *chosen, timeout=20)
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == altered.revision


@each_of("combined", one_in=12)
def test_many_defects_are_listed_worst_first(altered):
    verdict = judge(altered)
    assert tuple(verdict.report["fix_first"][: len(altered.expected)]) == altered.expected, verdict.output
    assert f"1. MUST {altered.expected[0]}" in verdict.output


def test_a_server_that_never_asks_the_model_is_told_once_how_to_reach_it():
    verdict = judge(SERVERS["echo-stub"])
    assert verdict.output.count("DEEPSEEK_BASE_URL") == 1
    # One of the scenarios for junk lines needs a turn.
    assert {"session.history", "tool.output", "framing.survives-not-json"} <= verdict.with_status("untested")
    assert {"initialize.bad-max-tokens", "framing.survives-batch"} <= verdict.with_status("pass")


@each_of("hostile", one_in=12)
def test_a_hostile_server_gets_a_verdict_in_bounded_memory(altered):
    verdict = judge(altered, timeout=4)
    assert verdict.code == 1
    assert altered.expected[0] in verdict.with_status("fail"), verdict.output
    assert verdict.peak_megabytes < 500
    assert "\x1b" not in verdict.output
