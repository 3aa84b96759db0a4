"""Records the stored transcripts: `python -m tests.judge.record [--missing | REQUIREMENT...]`.

With no argument it records all of them afresh. Each new version of the archive stays in the history of the
repository, so record no more often than a changed scenario or a new requirement demands.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from click.testing import CliRunner

import dsh_spec
import tests.verdicts.conftest  # noqa: F401 (registers the mutants)
from dsh_tck.cli import dsh_tck
from dsh_tck.core.transcript import Began
from dsh_tck.judge.outcome import PREFLIGHT
from dsh_tck.scenarios import built_in
from tests.judge.stored import BUILT, FILES, PAIRS, Pair, Run, parse, spec_of, unparse, write_archive
from tests.kit import REFERENCE
from tests.verdicts.servers import servers_in

WORKERS = 4
TIMEOUTS = (3, 8)
"""The second is for a machine so busy that a start looks like a hang."""


def normalised(content):
    """Without this machine's paths, and with times in whole milliseconds, which compress better."""
    places = {
        str(Path(__file__).parents[2]): "/repository",
        sys.executable: "/python/bin/python",
        sys.prefix: "/python",
        sys.base_prefix: "/python",
    }
    for path in sorted(places, key=len, reverse=True):
        content = content.replace(json.dumps(path)[1:-1].encode(), places[path].encode())
    folders = {tempfile.gettempdir(), str(Path(tempfile.gettempdir()).resolve())}
    for folder in sorted(folders, key=len, reverse=True):
        content = re.sub(re.escape(folder.encode()) + rb"/dsh-tck-\w+", b"/run", content)
    return re.sub(rb"(?m)^\[([^,]+),", lambda time: b"[%.3f," % float(time[1]), content)


def run(command, revision, party, scenarios, *options):
    """The transcripts of a run, the preflight's first. In this process, which spares the kit's start."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "transcript")
        arguments = ["run", "--transcript", str(file), "--revision", revision, "--no-baseline", *options]
        arguments += [f"-k{name}" for name in scenarios]
        if party == "headless":
            arguments.append("--headless")
        result = CliRunner().invoke(dsh_tck, [*arguments, "--", *command])
        if result.exit_code not in (0, 1) or not file.exists():
            raise RuntimeError(result.output) from result.exception
        _, transcripts = parse(normalised(file.read_bytes()))
    return sorted(transcripts, key=lambda transcript: scenario_of(transcript) != PREFLIGHT)


def scenario_of(transcript):
    return next(entry.scenario for entry in transcript.entries if isinstance(entry.what, Began))


def party_of(mutant):
    return "headless" if mutant.headless else "server"


def scenarios_for(requirement, mutant):
    """The likeliest and quickest first."""
    spec = spec_of(mutant.revision)
    named = [s for s in built_in(party_of(mutant)) if requirement in s.requirements and s.applies_to(spec)]
    named.sort(key=lambda s: (s.id != requirement, s.seconds, s.requirements.index(requirement)))
    return [scenario.id for scenario in named]


def least_that_shows(requirement, mutant, transcripts):
    """The fewest transcripts of a run that give the verdict, or None if the run does not."""
    spec, (preflight, *others) = spec_of(mutant.revision), transcripts
    controls = [transcript for transcript in others if transcript.is_control]
    singles = sorted((t for t in others if not t.is_control), key=lambda t: len(t.entries))

    def shows_it(chosen):
        failed = Run.of(spec, chosen).with_status("fail", spec, party_of(mutant))
        return requirement in failed and failed <= set(mutant.expected)

    if not shows_it(transcripts):
        return None
    choices = [[], *([t] for t in singles), *([t, *controls] for t in singles), others]
    return next([preflight, *choice] for choice in choices if shows_it([preflight, *choice]))


def attempts(requirement):
    """From the cheapest. A defect that only concurrent sessions show needs a shared process."""
    mutants = [mutant for mutant in servers_in("mutants") if mutant.expected[0] == requirement]
    mutants.sort(key=lambda mutant: len(mutant.expected))
    for mutant in mutants[:2]:
        yield mutant, scenarios_for(requirement, mutant)[:1], ["--timeout", str(TIMEOUTS[0])]
    for mutant in mutants:
        yield mutant, scenarios_for(requirement, mutant)[:6], ["--timeout", str(TIMEOUTS[1]), "--isolate"]
    for mutant in mutants:
        yield mutant, [requirement, "shared-process"][: 1 if mutant.headless else 2], ["--timeout", "8"]


def record_wrong(requirement):
    for mutant, scenarios, options in attempts(requirement):
        party = party_of(mutant)
        pair = Pair(requirement, mutant.revision, party, scenarios[0], mutant.name, list(mutant.expected))
        if requirement in BUILT:
            return pair, None
        transcripts = run(mutant.command, mutant.revision, party, scenarios, *options)
        if chosen := least_that_shows(requirement, mutant, transcripts):
            named = scenarios_for(requirement, mutant)
            scenario = next((name for name in map(scenario_of, chosen) if name in named), named[0])
            print(f"{requirement}: {mutant.name} in {scenario_of(chosen[-1])}", flush=True)
            return pair._replace(scenario=scenario), normalised(unparse(spec_of(mutant.revision), chosen))
        spec = spec_of(mutant.revision)
        failed = sorted(Run.of(spec, transcripts).with_status("fail", spec, party))
        print(f"{requirement}: {mutant.name} fails {failed} in {scenarios}; trying on", flush=True)
    return None, None


def record_right(revision, party, scenarios):
    """In one run, with a process for each scenario, so that each transcript stands alone."""
    command = [
        *REFERENCE,
        "--revision",
        revision,
        *(["--profile", "headless"] if party == "headless" else []),
    ]
    return {
        f"right/{revision}-{party}/{scenario_of(t)}": normalised(unparse(spec_of(revision), [t]))
        for t in run(command, revision, party, sorted(scenarios), "--isolate", "-j4")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requirements", nargs="*", metavar="REQUIREMENT")
    parser.add_argument("--missing", action="store_true", help="only those that have no pair yet")
    options, catalogue = parser.parse_args(), dsh_spec.catalogue()
    if unknown := set(options.requirements) - set(catalogue):
        parser.error(f"no such requirement: {', '.join(sorted(unknown))}")
    pairs, files = {name: pair for name, pair in PAIRS.items() if name in catalogue}, dict(FILES)
    missing = [name for name in catalogue if name not in pairs]
    wanted = [*options.requirements, *missing] if options.missing else options.requirements or [*catalogue]
    needed, lacking = defaultdict(set), []
    with ProcessPoolExecutor(WORKERS) as pool:
        for name, (pair, content) in zip(wanted, pool.map(record_wrong, wanted), strict=True):
            if pair is None:
                lacking.append(name)
                continue
            pairs[name] = pair
            needed[pair.revision, pair.party].add(pair.scenario)
            if content is not None:
                files[pair.wrong] = content
    write_archive(pairs, files)  # so that a failure below does not lose them
    for (revision, party), scenarios in needed.items():
        files |= record_right(revision, party, scenarios)
    write_archive(pairs, files)
    if lacking:
        sys.exit(f"No mutant gave its declared finding for: {', '.join(lacking)}")


if __name__ == "__main__":
    main()
