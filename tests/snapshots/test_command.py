import shutil
from pathlib import Path

import pytest

from dsh_tck.snapshot.changes import Change
from dsh_tck.snapshot.scenarios import BUILT_IN
from dsh_tck.snapshot.trace import Trace
from tests.snapshots.support import CHILDREN, REFERENCE, proxy, snapshot

VERSION_1 = Path(__file__).with_name("version-1")
SCENARIO = "version: 1\nsteps:\n  - {prompt: 'Keep {marker} as it is.', replies: [Kept.]}\n"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "new" / "snapshots"
    assert snapshot(folder, "--update").returncode == 0
    return folder


@pytest.fixture
def folder(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "snapshots")


@pytest.fixture
def small(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "snapshots")


def test_another_run_is_the_same_also_after_a_windows_checkout(folder):
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    run = snapshot(folder)
    assert (run.returncode, run.stdout) == (0, f"SAME on revision 0.1.0: {len(BUILT_IN)} unchanged.\n")


def test_version_1_is_still_read():
    assert snapshot(VERSION_1).stdout == "SAME on revision 0.1.0: 2 unchanged.\n"


def test_swapped_events_are_red_and_change_no_file(small):
    run = snapshot(small, command=proxy("swap"))
    assert run.returncode == 1
    assert run.stdout.startswith("moved ")
    assert "@@ session 1\n" in run.stdout
    assert "The server breaks" in run.stdout
    assert contents(small) == contents(VERSION_1)


def test_another_revision_is_summed_up_before_the_diffs(small):
    run = snapshot(small, command=[*REFERENCE, "--revision", "0.1.5"])
    assert run.returncode == 1
    assert run.stdout.partition("\n\n")[0].split("\n") == [
        "revision   0.1.0 -> 0.1.5 (in plain-turn, child)",
        "appeared   system/message (in plain-turn, child)",
        "vanished   assistant/chunk (in plain-turn, child)",
    ]


def test_each_change_is_shown_once_however_many_snapshots_share_it(folder):
    run = snapshot(folder, command=[*REFERENCE, "--revision", "0.1.5"])
    assert f"appeared   system/message (in all {len(BUILT_IN)} snapshots)" in run.stdout
    assert run.stdout.count("+  system/message") <= 2
    assert run.stdout.count("\n") < 60


def test_an_event_that_is_there_fewer_times_has_vanished():
    lines = ("session 1", "  turn/end 1 completed", "  job/done", "  turn/end 2 error AUTH", "  job/done")
    fewer = Change(Trace("0.1.0", lines), Trace("0.1.0", lines[:-1]))
    assert list(fewer.differences) == [("vanished", "job/done", "")]
    other = Change(fewer.old, Trace("0.1.0", tuple(line.replace("AUTH", "QUOTA") for line in lines)))
    assert list(other.differences) == [("changed", "turn/end", "AUTH -> QUOTA")]


def test_a_keyword_leaves_the_other_snapshots_alone(folder):
    before, newer = contents(folder), [*REFERENCE, "--revision", "0.1.5"]
    assert snapshot(folder, "-k", "child").stdout == "SAME on revision 0.1.0: 1 unchanged.\n"
    assert snapshot(folder, "-k", "two-t", "--update", command=newer).returncode == 0
    after = contents(folder)
    assert {name for name in before if before[name] != after[name]} == {
        "two-turns.trace",
        "two-tool-calls.trace",
    }
    assert "-k nothing matches no scenario" in snapshot(folder, "-k", "nothing").stderr


def test_a_missing_snapshot_is_red_and_is_not_written(tmp_path):
    run = snapshot(tmp_path / "none", "--skip", "[!p]*")
    assert (run.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "1 missing" in run.stdout


def test_a_stale_snapshot_is_red_and_update_removes_nothing_else(small):
    shutil.copy(small / "child.trace", small / "old.trace")
    (small / "perf.trace").write_bytes(b"\xff not ours")
    (small / "folder.trace").mkdir()
    run = snapshot(small)
    assert (run.returncode, "1 stale" in run.stdout) == (1, True)
    assert snapshot(small, "--update").returncode == 0
    assert {file.name for file in small.iterdir()} == {*contents(VERSION_1), "perf.trace", "folder.trace"}


def test_a_capability_that_has_gone_is_red(small):
    run = snapshot(small, command=[*REFERENCE, "--profile", "sdk-minimal"])
    assert run.returncode == 1
    assert "child.trace: the server offers no subagent tool" in run.stdout


def test_ignored_types_are_remembered_beside_comments(small):
    options = small / "snapshots.toml"
    options.write_text("# Ours.\n" + options.read_text())
    assert snapshot(small, "--update", "--ignore", "step/*").returncode == 0
    assert options.read_text().startswith('# Ours.\nversion = 1\nignore = ["session/*", "step/*"]\n')
    assert "step/" not in (small / "child.trace").read_text()
    assert snapshot(small, command=proxy("swap")).returncode == 0


def test_scenario_files_in_the_folder_and_outside(small, tmp_path):
    for path in (small / "inside.yaml", tmp_path / "outside.yml"):
        path.write_text(SCENARIO)
    assert snapshot(small, "--update", "--scenario", tmp_path / "outside.yml").returncode == 0
    assert 'user/message "Keep {marker} as it is."' in (small / "file.inside.trace").read_text()
    assert (small / "file.outside.trace").read_text() == (small / "file.inside.trace").read_text()


def test_children_of_a_scenario_file_get_lanes_and_keep_their_gates(tmp_path):
    assert snapshot(tmp_path, "--update", "--skip", "[!f]*", "--scenario", CHILDREN).returncode == 0
    lines = (tmp_path / "file.children.trace").read_text().split("\n")
    assert [line for line in lines if line.startswith("session")] == [
        f"session {n}" for n in (1, 1.1, 1.2, 1.3)
    ]


def test_a_scenario_that_crashes_the_server_keeps_its_old_snapshot(folder):
    before = contents(folder)
    run = snapshot(folder, "--update", "--skip", "[!lp]*", command=proxy("exit-on-length"))
    assert run.returncode == 1
    assert "unfinished length-stop" in run.stdout
    assert contents(folder).items() >= before.items()


@pytest.mark.parametrize("command", [["false"], proxy("no-idle")], ids=["exits", "never-idle"])
def test_a_server_that_cannot_finish_records_nothing(tmp_path, command):
    run = snapshot(tmp_path, "--update", "--timeout=2", "--skip", "[!p]*", command=command)
    assert (run.returncode, contents(tmp_path)) == (1, {})
    assert "unfinished plain-turn" in run.stdout


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("queue.trace", "My notes", "queue.trace is not a snapshot"),
        ("queue.trace", "dsh-tck snapshot 2\n", "has version 2"),
        ("queue.trace", "dsh-tck snapshot 1\n", "names no revision"),
        ("snapshots.toml", "", "version is missing"),
        ("snapshots.toml", "version = 1\nignored = []", "did you mean ignore?"),
        ("snapshots.toml", "version = 1\nskip = ['qeue']", "matches no scenario"),
        ("snapshots.toml", "version = 1\nskip = ['*']", "nothing to compare"),
    ],
)
def test_bad_input_is_refused_and_kept(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    run = snapshot(tmp_path, "--update")
    assert (run.returncode, contents(tmp_path)) == (2, {name: text.encode()})
    assert complaint in run.stderr


def test_the_command_is_never_taken_for_the_folder():
    run = snapshot("--update")
    assert (run.returncode, "DIR" in run.stderr) == (2, True)


def test_an_expectation_that_is_not_met_is_red_and_is_not_recorded(small):
    (small / "snapshots.toml").write_text('version = 1\nskip = ["[!f]*", "failure"]')
    (small / "mine.yaml").write_text(SCENARIO.replace("]}", "], answer: Lost.}"))
    before, run = contents(small), snapshot(small, "--update")
    assert (run.returncode, contents(small)) == (1, before)
    assert 'scenario.answer: expected the answer "Lost."' in run.stdout
    assert "The server breaks" not in run.stdout


@pytest.mark.parametrize("skipped", [[], ["--skip", "child"]])
def test_a_missing_capability_is_red_and_changes_no_file(small, tmp_path, monkeypatch, skipped):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dsh-tck.toml").write_text('capabilities = ["subagent"]')
    run = snapshot(small, "--update", *skipped, command=[*REFERENCE, "--profile", "sdk-minimal"])
    assert (run.returncode, contents(small)) == (1, contents(VERSION_1))
    assert "require the capability subagent" in run.stdout


def test_an_ignore_that_matches_nothing_or_everything_is_named(small):
    run = snapshot(small, "--ignore", "assistant/chunks", "--ignore", "status")
    assert "ignore assistant/chunks matches no line of this run; did you mean assistant/chunk?" in run.stdout
    assert "ignore status" not in run.stdout
    run = snapshot(small, "--ignore", "*")
    assert (run.returncode, "nothing to compare" in run.stderr) == (2, True)


def test_a_trace_is_the_same_whatever_secrets_a_machine_has(small, monkeypatch):
    (small / "snapshots.toml").write_text('version = 1\nskip = ["[!f]*", "failure"]')
    (small / "mine.yaml").write_text(SCENARIO.replace("Kept.", "'Set password=abc1 ::x release-7'"))
    monkeypatch.setenv("SIGNING_KEY", "release-7")
    assert snapshot(small, "--update").returncode == 0
    assert "Set password=abc1 ::x release-7" in (small / "file.mine.trace").read_text()
