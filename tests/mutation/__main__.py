"""Has cosmic-ray alter the reference, and counts the mutants that the black-box suite alone notices."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

from dsh_tck.scenarios import built_in
from tests.kit import KIT
from tests.mutation import source
from tests.mutation.branches import Coverage
from tests.mutation.mutants import all_mutants

GOAL = 0.85
STAGES = (
    ["-kshared-process"],
    [f"-k{scenario.id}" for scenario in built_in() if scenario.process != "shared"],
)
"""The first starts few processes, and notices most."""
# A mutant may loop while it allocates.
WITH_LITTLE_MEMORY = ["sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh"]


def first_failure(folder, setup, selection):
    report = folder / "report.json"
    options = ["-x", "--strict", "--timeout=8", "--revision", setup.revision, "--json", report, *selection]
    command = [*WITH_LITTLE_MEMORY, *setup.command(sys.executable)]
    kit = subprocess.run([*KIT, "run", *options, "--", *command], cwd=folder, capture_output=True, text=True)
    if kit.returncode not in (0, 1):
        raise RuntimeError(kit.stdout + kit.stderr)
    verdict = json.loads(report.read_text())
    return next(iter(verdict["fix_first"] or verdict["objections"]), None)


def noticed_as(coverage, mutant):
    """The requirement that fails, in any setup that runs the altered line."""
    runs = product(STAGES, coverage.setups_that_run(mutant.module, mutant.line))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)  # `python -m` finds the altered copy, since it is in the current directory
        copy = shutil.copytree(source.REFERENCE, folder / "dsh_reference", ignore=lambda *_: ["__pycache__"])
        (folder / "dsh-tck.toml").write_text('capabilities = ["shell", "subagent"]')
        (copy / f"{mutant.module}.py").write_text(mutant.code)
        return next(filter(None, (first_failure(folder, setup, stage) for stage, setup in runs)), None)


def draw(mutants, seed, count):
    """In random order, until `count` of them are of protocol code."""
    for mutant in random.Random(seed).sample(mutants, len(mutants)):
        if count == 0:
            return
        if mutant.compiles:
            count -= mutant.is_protocol
            yield mutant


def main():
    parser = argparse.ArgumentParser(prog="tox -e mutation --", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    parser.add_argument(
        "--count", type=int, default=100, help="mutants of protocol code; 0 for branches alone"
    )
    parser.add_argument("--jobs", type=int, default=2, help="mutants at once")
    options = parser.parse_args()
    coverage, everything = Coverage(), list(all_mutants())
    sample = list(draw(everything, options.seed, options.count))
    noticed, unexplained = [], coverage.report()
    with ThreadPoolExecutor(options.jobs) as pool:
        for mutant, failure in zip(sample, pool.map(partial(noticed_as, coverage), sample), strict=True):
            reason = source.reason_for(mutant.module, mutant.line, mutant.operator)
            if failure:
                noticed.append(mutant)
            unexplained += not failure and not reason
            verdict = f"noticed as {failure}" if failure else f"SURVIVED, {reason or 'UNEXPLAINED'}"
            print(f"{mutant}\n    {verdict}", flush=True)
    score = sum(mutant.is_protocol for mutant in noticed)
    print(f"Seed {options.seed}, drawn from {len(everything):,}.")
    print(f"Noticed in protocol code: {score} of {options.count}.")
    print(f"With the lines for limits and file flags: {len(noticed)} of {len(sample)}.")
    print(f"{unexplained} survivors and branches have no reason in survivors.toml.")
    return int(unexplained > 0 or score < GOAL * options.count)


if __name__ == "__main__":
    sys.exit(main())
