"""The kit's verdict on each official release, against matrix.toml."""

import tomllib
from pathlib import Path

import pytest

from tests.kit import run_kit
from tests.official import releases

pytestmark = pytest.mark.official

MATRIX = tomllib.loads(Path(__file__).with_name("matrix.toml").read_text())
CELLS = [releases.param(release, profile) for release in releases.REVISION_OF for profile in MATRIX[release]]


@pytest.mark.parametrize(("release", "profile"), CELLS)
def test_a_release_is_detected_and_fails_only_its_known_defects(release, profile):
    verdict, expected = (
        run_kit("--closed", command=releases.command(release, profile)),
        MATRIX[release][profile],
    )
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == releases.REVISION_OF[release]
    assert verdict.report["detection"]["differences"] == []
    assert verdict.with_status("fail") == {*MATRIX["everywhere"], *expected.get("fails", ())}, verdict.output
    assert verdict.with_status("untested") == verdict.with_status("untested", "scenarios") == set()
    skipped = {scenario["reason"] for scenario in verdict.report["scenarios"] if scenario["status"] == "skip"}
    assert skipped == set(expected.get("skips", ()))


@pytest.mark.parametrize("release", [releases.param("0.2.1rc2")])
def test_the_headless_profile_passes(release):
    verdict = run_kit("--headless", "--strict", command=releases.command(release, "headless"))
    assert verdict.code == 0, verdict.output
    assert verdict.report["revision"] == "0.2.1"
    assert verdict.with_status("skip") == set()


@pytest.mark.parametrize(
    ("release", "wrong_revision"), [releases.param("0.1.5rc1", "0.1.0"), releases.param("0.1.1rc1", "0.2.1")]
)
def test_a_release_fails_under_another_revision(release, wrong_revision):
    verdict = run_kit(
        "--revision", wrong_revision, "-k", "prompt.one-turn", command=releases.command(release)
    )
    assert verdict.code == 1
    assert f"looks like revision {releases.REVISION_OF[release]}" in verdict.report["notes"][0]
