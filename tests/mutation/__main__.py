"""Has cosmic-ray alter the reference, and counts the mutants that the black-box suite alone notices."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.kit import KIT, REFERENCE
from tests.mutation import branches, source
from tests.mutation.mutants import all_mutants

GOAL = 0.85
# A mutant may loop while it allocates.
WITH_LITTLE_MEMORY = ["sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh"]


def first_failure(folder, revision):
    report = folder / f"{revision}.json"
    options = ["-x", "--strict", "--timeout=8", "--revision", revision, "--json", report]
    command = [*WITH_LITTLE_MEMORY, *REFERENCE, "--revision", revision]
    kit = subprocess.run([*KIT, "run", *options, "--", *command], cwd=folder, capture_output=True, text=True)
    if kit.returncode not in (0, 1):
        raise RuntimeError(kit.stdout + kit.stderr)
    return next(iter(json.loads(report.read_text())["fix_first"]), "untested") if kit.returncode else None


def noticed_as(mutant):
    """`python -m` finds the altered copy, since it is in the current directory."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy = shutil.copytree(source.REFERENCE, folder / "dsh_reference", ignore=lambda *_: ["__pycache__"])
        if mutant is not None:
            (copy / f"{mutant.module}.py").write_text(mutant.code)
        return next(filter(None, (first_failure(folder, revision) for revision in source.REVISIONS)), None)


def main():
    parser = argparse.ArgumentParser(prog="tox -e mutation --", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    parser.add_argument("--count", type=int, default=100, help="the size of the sample")
    parser.add_argument("--jobs", type=int, default=2, help="mutants at once")
    parser.add_argument("--branches", action="store_true", help="list what the suite never runs, instead")
    options = parser.parse_args()
    if options.branches:
        return branches.report()
    everything = list(all_mutants())
    sample = random.Random(options.seed).sample(everything, options.count)
    survivors, unexplained = 0, 0
    with ThreadPoolExecutor(options.jobs) as pool:
        results = pool.map(noticed_as, [None, *sample])
        if failure := next(results):
            pool.shutdown(cancel_futures=True)
            return f"The unaltered reference fails {failure}, so a failure would show nothing."
        for mutant, failure in zip(sample, results, strict=True):
            reason = source.reason_for(mutant.module, mutant.line)
            survivors += not failure
            unexplained += not failure and not reason
            verdict = f"noticed as {failure}" if failure else f"SURVIVED, {reason or 'UNEXPLAINED'}"
            print(f"{mutant}\n    {verdict}", flush=True)
    noticed = len(sample) - survivors
    print(f"Seed {options.seed}: {noticed} of {len(sample)} noticed, drawn from {len(everything):,}.")
    print(f"{unexplained} of {survivors} survivors have no reason in survivors.toml.")
    return int(unexplained > 0 or noticed < GOAL * len(sample))


if __name__ == "__main__":
    sys.exit(main())
