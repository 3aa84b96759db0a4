"""Uses every command, and through them every dependency. `tox -e lowest` runs it on the oldest versions."""

import json
import os
import pty
import shutil
import subprocess
import tomllib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from dsh_tck.cli import MODULE_OF_COMMAND

pytestmark = pytest.mark.lowest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REPORTS = "--json r.json --junit r.xml --markdown r.md --html r.html"
HELLO = "python client.py Hello dsh-tck record -o a.rec -- dsh-ref"
PACK = """python -c 'import zstandard as z; open("a.zstd", "wb").write(z.compress(open(0, "rb").read()))'"""
SHOW_AND_IMPORT = "dsh-tck show a.zstd --html a.html && dsh-tck import a.zstd -o a.yaml"
UPDATE = "--spec spec --closed --update-spec -k prompt.receipt"

# The example's folder, a shell command that must succeed there, and a part of its output.
STOPS = [
    (".", f"dsh-tck run --strict {REPORTS} -- dsh-ref && cat r.json r.xml r.md r.html", "</html>"),
    (".", "dsh-tck run --headless -k headless.task -- dsh-ref --profile headless", "CONFORMANT"),
    (".", "dsh-tck run --scenario scenarios --transcript t -- dsh-ref && dsh-tck check t", "CONFORMANT"),
    (".", "echo 'version: [' > s.yaml; ! dsh-tck llm s.yaml", "s.yaml:2: not YAML"),
    (".", "echo 'timeout = []' > dsh-tck.toml; ! dsh-tck run -- dsh-ref", "must be a number"),
    (".", "dsh-tck list -k queue. && dsh-tck explain prompt.receipt", "MUST"),
    (".", "dsh-tck export 0.1.2 spec && ! dsh-tck diff spec 0.1.5", "assistant/chunk"),
    (".", "dsh-tck explore --seed 1 --examples 2 -- dsh-ref", "2 programs"),
    (".", f"! dsh-tck run -k prompt.one-turn --revision 0.1.0 {REPORTS} -- dsh-ref --revision 0.2.1", "MUST"),
    (
        "gate-server",
        "dsh-tck run -k message.length-stop -k model.status-400 --env HIDE_ERRORS=1 --update-baseline"
        " && cat baseline.toml",
        '"model.status-400"',
    ),
    ("event-order", "dsh-tck snapshot new --update --ignore assistant/chunk && cat new/*.trace", "turn/end"),
    ("event-order", "pytest --dsh-suite -k 'preflight or test_event_order'", "passed"),
    ("recording", f"dsh-tck llm script.yaml -- {HELLO} && dsh-tck check a.rec", "CONFORMANT"),
    (
        "recording",
        f"dsh-tck llm script.yaml -- {HELLO} && {PACK} < a.rec && {SHOW_AND_IMPORT}",
        "Imported 1 turn",
    ),
    (
        "gate-protocol",
        f"dsh-tck export 0.1.0 spec && dsh-tck run {UPDATE} -- python server.py",
        "Updated spec",
    ),
]


@pytest.mark.parametrize("line", PROJECT["dependencies"] + PROJECT["optional-dependencies"]["pytest"])
def test_the_installed_version_is_the_lower_bound(line):
    requirement = Requirement(line)
    (bound,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
    assert Version(version(requirement.name)) == Version(bound)


def test_the_tour_has_every_command():
    commands = " ".join(command for _, command, _ in STOPS)
    assert [name for name in MODULE_OF_COMMAND if f"dsh-tck {name} " not in commands] == []


@pytest.mark.parametrize(("folder", "command", "shown"), STOPS, ids=[stop[1][:40] for stop in STOPS])
def test_a_command_works(tmp_path, folder, command, shown):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, shell=True, cwd=examples / folder, text=True, **pipes)
    assert done.returncode == 0, done.stdout
    assert shown in done.stdout
    assert "a fault of the kit" not in done.stdout


def test_a_terminal_gets_the_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    command = ["dsh-tck", "run", "-k", "queue.in-order", "--json", "r.json", "--", "dsh-ref"]
    process = subprocess.Popen(command, stdout=terminal, cwd=tmp_path, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as output:  # Linux ends a terminal with an error
        while data := output.read(1 << 16):
            shown += data
    assert process.wait() == 0
    assert b"2/2" in shown
    assert json.loads((tmp_path / "r.json").read_text())["holds"]
