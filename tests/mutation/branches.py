"""Which lines and branches of the reference's protocol code the suite runs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.kit import KIT
from tests.mutation import source

SETTINGS = "[run]\nbranch = true\nparallel = true\npatch = _exit\nsource = dsh_reference\n"
COVERAGE = [sys.executable, "-m", "coverage"]


def _measure(setup):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / ".coveragerc").write_text(SETTINGS)
        (folder / "dsh_reference").symlink_to(source.REFERENCE)
        server = setup.command(*COVERAGE, "run")
        suite = [*KIT, "run", "--strict", "--timeout=60", "--", *server]
        for command in (suite, [*COVERAGE, "combine"], [*COVERAGE, "json"]):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"The unaltered reference fails, so a mutant would show nothing:\n{done.stdout}")
        files = json.loads((folder / "coverage.json").read_text())["files"]
    return {Path(name).stem: data for name, data in files.items()}


class Coverage:
    """A process that the suite kills saves nothing, so what only those run counts as never run."""

    def __init__(self):
        self._by_setup = {setup: _measure(setup) for setup in source.SETUPS}

    def setups_that_run(self, module, line):
        start = source.start_of_statement(module, line)
        setups = (setup for setup in source.SETUPS if module in setup.modules)
        return [setup for setup in setups if start not in self._by_setup[setup][module]["missing_lines"]]

    def report(self):
        """Prints each branch that no setup takes, and returns how many of them have no reason."""
        total = missed = unexplained = 0
        for module in source.PROTOCOL_MODULES:
            files = [files[module] for files in self._by_setup.values()]
            branches = set.intersection(*({*map(tuple, file["missing_branches"])} for file in files))
            total, missed = total + files[0]["summary"]["num_branches"], missed + len(branches)
            for line in sorted({start for start, _ in branches}):
                reason = source.reason_for(module, line)
                unexplained += not reason
                text = source.source_of(module).splitlines()[line - 1].strip()
                print(f"{source.definition_at(module, line)}:{line}  {text}\n    {reason or 'UNEXPLAINED'}")
        print(
            f"{total - missed} of {total} branches are taken; {unexplained} lines have no reason.\n",
            flush=True,
        )
        return unexplained
