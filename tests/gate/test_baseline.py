import errno
import os
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from dsh_tck.config.baseline_file import Baseline, load_baseline
from dsh_tck.core.errors import UsageError
from dsh_tck.judge.outcome import Outcome
from dsh_tck.verdict.baseline import compare
from dsh_tck.verdict.baseline_update import update_baseline
from tests.gate.support import (
    FROZEN,
    MUST,
    OTHER_MUST,
    SHOULD,
    deselected,
    failing,
    passing,
    report_from,
    skipped,
)

HEAD = 'version = 1\nrevision = "0.1.0"\n'
BASELINE = load_baseline(FROZEN / "baseline.toml")


def run(*changes, untested=("tool.output",), **options):
    """The run that the frozen baseline describes, but for the changes."""
    usual = [failing("a", MUST), failing("b", MUST), skipped("c"), passing("d"), passing("queue.x")]
    by_id = {outcome.id: outcome for outcome in (*usual, *changes)}
    return report_from(*by_id.values(), untested=untested, **options)


def differences(report, baseline=BASELINE, **options):
    comparison = compare(baseline, report, **options)
    assert comparison.holds == (not comparison.new and not comparison.stale)
    return [*(f"new {item}" for item in comparison.new), *(f"stale {item}" for item in comparison.stale)]


def written(tmp_path, text):
    (tmp_path / "baseline.toml").write_text(text)
    return load_baseline(tmp_path / "baseline.toml")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (passing("d"), []),
        (failing("d", MUST), [f"new {MUST} in d: fails"]),
        (failing("a", MUST, OTHER_MUST), [f"new {OTHER_MUST} in a: fails"]),
        (passing("a"), [f"stale {MUST} in a: now passes"]),
        (skipped("d", "x"), ["new d: skipped, since x"]),
        (skipped("a", "x"), ["new a: skipped, since x", f"stale {MUST} in a: is now skipped"]),
        (passing("c"), ["stale c: no longer skipped"]),
        (failing("queue.x", OTHER_MUST), []),
        (failing("d", SHOULD), []),
        (deselected("a"), []),
        (Outcome("a", "", status="untested", reason="the server hung"), []),
    ],
)
def test_each_change_to_a_scenario(change, expected):
    assert differences(run(change)) == expected


def test_covers_takes_a_star_and_nothing_else_for_a_pattern():
    assert BASELINE.covers(OTHER_MUST, "queue.long")
    assert BASELINE.covers(MUST, "mine[1]")
    assert not BASELINE.covers(MUST, "mine1")
    assert not BASELINE.covers(OTHER_MUST, "queue-long")


def test_a_new_should_counts_only_when_strict():
    assert differences(run(failing("d", SHOULD), strict=True)) == [f"new {SHOULD} in d: fails"]


def test_untested_requirements_are_gated_both_ways():
    assert differences(run(untested=["turn.closed"])) == [
        "new turn.closed: untested, since nothing exercised it",
        "stale tool.output: no longer untested",
    ]


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (f'requirement = "{MUST}"\nscenarios = ["gone"]', "names no scenario"),
        (f'requirement = "{MUST}"\nscenarios = ["gone.*"]\nintermittent = true', "names no scenario"),
        ('requirement = "gone"\nscenarios = ["a"]', "names no requirement"),
        ('requirement = "gone"\nstatus = "untested"', "names no requirement"),
    ],
)
def test_an_entry_that_names_nothing_fails_a_whole_run_only(tmp_path, entry, problem):
    baseline = written(tmp_path, f"{HEAD}[[known]]\n{entry}")
    [difference] = differences(report_from(passing("a")), baseline)
    assert problem in difference
    assert differences(report_from(passing("a"), deselected("b")), baseline) == []


def test_a_stopped_run_makes_nothing_stale():
    report = run(passing("a"), passing("c"), untested=["turn.closed"])
    assert differences(replace(report, stopped=True)) == []


def test_one_scenario_is_compared_alone():
    report = report_from(passing("a"), failing("d", MUST), untested=["turn.closed"])
    assert differences(report, scenario="a") == [f"stale {MUST} in a: now passes"]
    assert differences(report, scenario="d") == [f"new {MUST} in d: fails"]


@pytest.mark.parametrize(
    "outcome", [failing("a", MUST, stimulus="framing.crlf"), failing("d", MUST, incidental=True)]
)
def test_a_filtered_run_knows_a_fault_that_only_the_whole_run_sees_plainly(outcome):
    report = run(deselected("a"), deselected("b"), outcome)
    assert report.fix_first
    assert differences(report) == []


def test_a_first_update_makes_the_gate_green_and_a_second_changes_nothing(tmp_path):
    path, report = tmp_path / "baseline.toml", run(failing('odd "name"', SHOULD))
    update_baseline(Baseline(path), report)
    text, baseline = path.read_text(), load_baseline(path)
    assert (baseline.revision, differences(report, baseline)) == ("0.1.0", [])
    assert len(compare(baseline, report).known) == 5
    update_baseline(baseline, report)
    assert path.read_text() == text


def entry(name, requirement):
    keys = f'requirement = "{requirement}" # beside {name}\nscenarios = ["{name}"]\n'
    return f"\n# above {name}\n[[known]]\n{keys}"


@pytest.mark.parametrize("kept", ["bc", "ac", "ab", "b", "c", ""])
def test_a_dropped_entry_takes_its_own_comments_and_no_others(tmp_path, kept):
    requirements = {"a": MUST, "b": OTHER_MUST, "c": SHOULD}
    baseline = written(tmp_path, "# top\n" + HEAD + "".join(entry(*pair) for pair in requirements.items()))
    outcomes = (failing(name, r) if name in kept else passing(name) for name, r in requirements.items())
    update_baseline(baseline, report_from(*outcomes))
    assert baseline.path.read_text() == "# top\n" + HEAD + "".join(entry(n, requirements[n]) for n in kept)


def test_a_failure_that_moves_keeps_its_reason_and_the_comments_in_its_list(tmp_path):
    scenarios = 'scenarios = [\n  "a", # why a\n  "b", # why b\n]\n'
    baseline = written(tmp_path, f'{HEAD}[[known]]\nrequirement = "{MUST}"\nreason = "Ours"\n{scenarios}')
    update_baseline(baseline, report_from(passing("a"), failing("b", MUST), failing("d", MUST)))
    text = baseline.path.read_text()
    assert tomllib.loads(text)["known"] == [{"requirement": MUST, "reason": "Ours", "scenarios": ["b", "d"]}]
    assert '"b", # why b' in text


def test_a_filtered_update_leaves_other_entries_alone(tmp_path):
    path = Path(shutil.copy(FROZEN / "baseline.toml", tmp_path))
    update_baseline(load_baseline(path), run(passing("a"), deselected("b"), deselected("c")))
    assert path.read_text() == (FROZEN / "baseline.toml").read_text().replace('"a", ', "")


def test_an_update_goes_through_a_link_and_keeps_the_mode(tmp_path):
    real, link = written(tmp_path, HEAD).path, tmp_path / "link.toml"
    real.chmod(0o640)
    link.symlink_to(real)
    update_baseline(load_baseline(link), report_from(failing("a", MUST)))
    assert load_baseline(real).covers(MUST, "a")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_a_write_that_breaks_off_leaves_the_old_file(tmp_path, monkeypatch):
    baseline = written(tmp_path, HEAD)

    def sync(descriptor):
        raise OSError(errno.ENOSPC, "no space")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="no space"):
        update_baseline(baseline, report_from(failing("a", MUST)))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("baseline.toml", HEAD)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "version is missing"),
        ("version = 2\nnovel = 1", "upgrade"),
        ("version = 1", "the file needs revision"),
        (HEAD + "[known]", "[[known]] tables"),
        (HEAD + '[[known]]\nrequirement = "x"', "number 1: an item of known needs scenarios"),
        (HEAD + '[[known]]\nrequirement = "x"\nscenarios = []', "number 1: scenarios must not be empty"),
        (HEAD + '[[known]]\nstatus = "untested"', "needs requirement"),
        (HEAD + '[[known]]\nstatus = "untested"\nrequirement = "x"\nscenarios = ["a"]', "does not go with"),
        (HEAD + '[[known]]\nscenario = "x"', "did you mean scenarios?"),
        (HEAD + '[[known]]\nstatus = "skipped"', "did you mean skip?"),
        (HEAD + '[[known]]\nstatus = "skip"\nrequirement = "x"', "does not go with"),
        (HEAD + "<<<<<<< HEAD", "line 3"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(UsageError, match=r"baseline\.toml") as raised:
        written(tmp_path, text)
    assert message in str(raised.value)


def test_an_empty_value_counts_as_left_out(tmp_path):
    text = """known = [
        {status = "", suite = "", requirement = "x", scenarios = ["a"]},
        {status = "skip", requirement = "", scenarios = ["a"]},
        {status = "untested", requirement = "x", scenarios = []},
    ]"""
    entries = written(tmp_path, HEAD + text).entries
    assert [entry.status for entry in entries] == ["fail", "skip", "untested"]
    assert entries[0].suite == "server"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_is_read_and_updated(tmp_path, encoding):
    path = tmp_path / "baseline.toml"
    path.write_text((FROZEN / "baseline.toml").read_text(), encoding=encoding, newline="\r\n")
    assert load_baseline(path).entries == BASELINE.entries
    update_baseline(load_baseline(path), run())
    assert load_baseline(path).entries == BASELINE.entries


def baseline_of(tmp_path, requirement, *scenarios):
    path = tmp_path / "known.toml"
    path.write_text(f'{HEAD}[[known]]\nrequirement = "{requirement}"\nscenarios = {list(scenarios)}\n')
    return load_baseline(path)


def test_a_known_cause_covers_its_consequences_in_its_own_scenario_only(tmp_path):
    cut = failing("a", "framing.stdout-json", symptom="damaged-line")
    cut = replace(cut, findings=cut.findings + failing("a", "step.closed").findings)
    baseline = baseline_of(tmp_path, "framing.stdout-json", "a")
    assert differences(report_from(cut), baseline) == []
    report = report_from(cut, failing("b", "turn.closed", symptom="fatal"))
    assert differences(report, baseline) == ["new turn.closed in b: fails"]


def test_an_entry_for_the_shared_process_covers_the_scenario_that_shows_the_same_alone(tmp_path):
    name = "framing.stdout-json"
    in_company = [replace(each, is_shared=True) for each in (failing("shared-process", name), passing("a"))]
    baseline = baseline_of(tmp_path, name, "shared-process")
    assert differences(report_from(*in_company, failing("a", name)), baseline) == []
    assert differences(report_from(*in_company, failing("b", name)), baseline) == [f"new {name} in b: fails"]
