"""`dsh-tck explore` against the reference and its mutants."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.scenario_files.support import KIT, REFERENCE, kit
from tests.verdicts import legal  # noqa: F401
from tests.verdicts.servers import SERVERS

# Far more than a mutant needs, so that no test depends on what one version of Hypothesis draws.
PLENTY = ["--examples", 1000]


def mutant(name):
    return [
        "--",
        sys.executable,
        str(Path(__file__).with_name("mutants.py")),
        name,
        "--profile",
        "sdk-minimal",
    ]


def test_the_reference_passes_and_nothing_is_left_behind(tmp_path):
    done = kit("explore", "--seed", 1, "--examples", 5, "--strict", "--", *REFERENCE, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "No failure in 5 programs" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_the_time_budget_ends_the_run(tmp_path):
    done = kit("explore", "--seed", 1, "--seconds", 0, "--", *REFERENCE, cwd=tmp_path)
    assert done.returncode == 0
    assert "No failure in 1 program " in done.stdout


@pytest.mark.parametrize(
    ("name", "seed", "requirement", "most_prompts"),
    [
        # Any seed will do. These find the mutant within a few programs, each of which costs a process.
        ("idle_before_a_late_prompt", 1, "prompt.no-idle-between", 2),
        ("junk_behind_a_queue", 8, "rpc.stays-alive", 2),
        ("overtaking_prompt_skips_a_seq", 1, "event.seq-step", 3),
    ],
)
@pytest.mark.verdicts
@pytest.mark.sample
def test_a_mutant_is_found_and_shrunk_to_a_file_that_replays(tmp_path, name, seed, requirement, most_prompts):
    options = ["--seed", seed, *PLENTY, "--no-races", "--shrink-seconds", 600]
    found = kit("explore", *options, *mutant(name), cwd=tmp_path)
    assert found.returncode == 1, found.stdout + found.stderr
    assert "Shrunk to" in found.stdout
    (file,) = tmp_path.iterdir()
    assert file.name == f"{requirement}-{seed}.yaml"
    assert file.read_text().count("prompt: ") <= most_prompts
    replayed = kit("run", "--scenario", file, *mutant(name), cwd=tmp_path)
    assert (replayed.returncode, f"MUST {requirement}" in replayed.stdout) == (1, True)
    assert kit("run", "--scenario", file, "--", *REFERENCE, cwd=tmp_path).returncode == 0


def test_a_failure_that_does_not_recur_counts_and_overwrites_nothing(tmp_path):
    (tmp_path / "rpc.stays-alive-1.yaml").write_text("mine")
    done = kit("explore", "--seed", 1, *PLENTY, *mutant("fails_once"), cwd=tmp_path)
    assert done.returncode == 1
    assert "did not recur" in done.stdout
    assert (tmp_path / "rpc.stays-alive-1.yaml").read_text() == "mine"
    assert "steps:" in (tmp_path / "rpc.stays-alive-1-2.yaml").read_text()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 0, "SHOULD model.key-secret was broken"),
        (["--strict"], 1, "Nothing was explored"),
        (["--strict", "--ignore", "model.key-secret"], 0, "No failure"),
    ],
)
def test_a_should_counts_only_if_strict(tmp_path, options, code, message):
    done = kit("explore", "--seed", 1, "--examples", 1, *options, *mutant("logs_its_key"), cwd=tmp_path)
    assert (done.returncode, message in done.stdout) == (code, True), done.stdout


def test_with_no_time_to_shrink_the_whole_program_is_kept(tmp_path):
    options = ["--seed", 1, "--shrink-seconds", 0, "--save-in", "new/folder"]
    done = kit("explore", *options, *mutant("fails_once"), cwd=tmp_path)
    assert (done.returncode, "Shrinking was cut short" in done.stdout) == (1, True)
    assert (tmp_path / "new/folder/rpc.stays-alive-1.yaml").is_file()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up(tmp_path, number):
    os.mkfifo(tmp_path / "started")
    (scratch := tmp_path / "tmp").mkdir()
    command = [*KIT, "explore", "--seed", "1", "--timeout", "600", *mutant("announces_itself")]
    env = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as process:
        server = psutil.Process(int((tmp_path / "started").read_text()))
        process.send_signal(number)
        assert process.stderr.read() == f"dsh-tck: interrupted by {number.name}\n"
    assert (process.returncode, server.is_running(), list(scratch.iterdir())) == (2, False, [])


@pytest.mark.parametrize(
    ("capability", "command"),
    [
        ("subagent", [*REFERENCE, "--profile", "sdk-minimal"]),
        ("nested-subagent", SERVERS["delegates-one-level"].command),
    ],
)
def test_a_missing_capability_is_red(tmp_path, capability, command):
    (tmp_path / "dsh-tck.toml").write_text(f'capabilities = ["{capability}"]')
    done = kit("explore", "--examples", 1, "--", *command, cwd=tmp_path)
    assert (done.returncode, f"require the capability {capability}" in done.stdout) == (1, True)
