"""Runs the `console` blocks of every page, and follows its links.

A line that starts with `$ ` is a command, which must exit 0 unless it ends with `# exits N`. The lines
after it are its output; `...` stands for whatever is left out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "spec/README.md", *sorted(ROOT.glob("docs/*.md"))]
END = "@@ exit"


def commands_of(page):
    """Each command, with the lines that continue it, and the sample of its output."""
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        yield from re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def needs_official_releases(page):
    return any('"$NEW"' in command for command, _ in commands_of(page))


@each([page for page in PAGES if any(commands_of(page)) and not needs_official_releases(page)])
def test_the_commands_do_what_the_page_says(page, tmp_path):
    follow(page, tmp_path)


def follow(page, tmp_path, **variables):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = list(commands_of(page))
    script = "".join(f'{command}\necho "{END} $?"\n' for command, _ in commands)
    env = {
        **os.environ,
        **variables,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    shown = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, text=True, **pipes).stdout
    results = re.findall(rf"(.*?){END} (\d+)\n", shown, re.DOTALL)
    for (command, sample), (output, code) in zip(commands, results, strict=True):
        wanted = re.search(r"# exits (\d+)$", command)
        assert code == (wanted[1] if wanted else "0"), f"$ {command}\n{output}"
        for piece in re.split(r"\n|\.\.\.", sample):
            assert piece.strip() in output, f"$ {command}\n{output}"


@each(PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_example_is_run_by_a_page():
    commands = "\n".join(command for page in PAGES for command, _ in commands_of(page))
    assert [
        folder.name for folder in ROOT.glob("examples/*/") if f"examples/{folder.name}" not in commands
    ] == []
