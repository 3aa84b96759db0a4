"""Lists the branches of the reference's protocol code that the suite never takes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.kit import KIT
from tests.mutation import source

SETTINGS = "[run]\nbranch = true\nparallel = true\npatch = _exit\nsource = dsh_reference\n"
COVERAGE = [sys.executable, "-m", "coverage"]


def measure(folder):
    """A process that the suite kills saves nothing, so what only those run counts as never run."""
    (folder / ".coveragerc").write_text(SETTINGS)
    (folder / "dsh_reference").symlink_to(source.REFERENCE)
    for revision in source.REVISIONS:
        server = [*COVERAGE, "run", "-m", "dsh_reference", "--revision", revision]
        subprocess.run(
            [*KIT, "run", "--timeout=60", "--", *server], cwd=folder, check=True, capture_output=True
        )
    for command in ("combine", "json"):
        subprocess.run([*COVERAGE, command, "-q"], cwd=folder, check=True)
    files = json.loads((folder / "coverage.json").read_text())["files"]
    return {Path(name).stem: data for name, data in files.items()}


def report():
    with tempfile.TemporaryDirectory() as folder:
        files = measure(Path(folder))
    taken = total = unexplained = 0
    for module in source.PROTOCOL_MODULES:
        summary, lines = files[module]["summary"], source.source_of(module).splitlines()
        taken, total = taken + summary["covered_branches"], total + summary["num_branches"]
        for line in sorted({start for start, _ in files[module]["missing_branches"]}):
            reason = source.reason_for(module, line)
            unexplained += not reason
            print(f"{source.definition_at(module, line)}:{line}  {lines[line - 1].strip()}")
            print(f"    {reason or 'UNEXPLAINED'}")
    print(f"{taken} of {total} branches are taken. {unexplained} lines have no reason in survivors.toml.")
    return int(unexplained > 0)
