"""Plays scenarios through the suite's runner, and makes a trace of each that ran to its end."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

import anyio

from dsh_fake_llm import markers_in
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import DUMMY_KEY, MASK, Masker
from dsh_tck.core.transcript import frames_in, scripted_text
from dsh_tck.drive.driver import Driver
from dsh_tck.drive.program import Program
from dsh_tck.drive.requests import UNKNOWN_METHOD
from dsh_tck.drive.server import Server
from dsh_tck.judge.outcome import Outcome
from dsh_tck.running.selection import Selection
from dsh_tck.running.suite import run_suite
from dsh_tck.running.verdict import Results
from dsh_tck.scenario_file.loading import ID_PREFIX
from dsh_tck.scenarios import Scenario
from dsh_tck.snapshot.lanes import request_lane, session_lanes
from dsh_tck.snapshot.lines import Wording, type_in
from dsh_tck.snapshot.pacing import paced
from dsh_tck.snapshot.trace import Trace, matches, type_of

# A server that answers a prompt only after its turn is slow, but its trace is complete.
_HARMLESS_TO_MISS = {"prompt.returns-at-once"}


@dataclass
class Recording:
    revision: str
    notes: list[str]
    traces: dict[str, Trace] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """By scenario, what the server does not offer."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """By scenario, why it hung or could not run."""
    unmet: dict[str, str] = field(default_factory=dict)
    """By scenario, what its file expects in vain."""
    objections: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Take:
    """A scenario that came to its end. Its transcript grows until its process has ended."""

    driver: Driver
    steps: range
    """The entries from its first step to its last."""


def _taped(scenario: Scenario, takes: dict[str, _Take]) -> Scenario:
    async def body(server: Server) -> None:
        takes.pop(scenario.id, None)  # it may run in company, and again alone
        entries = server.driver.judge.entries
        start = len(entries)
        with paced(server):
            await scenario.body(server)
        takes[scenario.id] = _Take(server.driver, range(start, len(entries)))

    return replace(scenario, body=body)


def _scrub(programs: Sequence[Program], masker: Masker, text: str) -> str:
    sandbox = programs[0].sandbox
    for program in programs:
        text = text.replace(program.llm.url, "{llm_url}")
    text = text.replace(str(sandbox.workspace), "{workspace}").replace(str(sandbox.home), "{home}")
    for marker in markers_in(text):
        text = re.sub(f" ?{marker}", "", text)
    return masker.text(text.replace(DUMMY_KEY, MASK))


def _lines(take: _Take, masker: Masker, ignored: Collection[str]) -> Iterator[str]:
    driver, judge = take.driver, take.driver.judge
    prompts = {key: state.prompt.texts[0] for p in judge.processes for key, state in p.by_key.items()}
    wording = Wording(prompts, partial(_scrub, driver.programs, masker.sparing(scripted_text(judge.entries))))
    own = {item for p in judge.processes for item, owner in p.owners.items() if owner == driver.scenario}
    calls = [call for at, call in judge.calls.items() if at in take.steps and call in own]
    named = [name for process in judge.processes for name in process.sessions if name in own]
    roots = [name for name in dict.fromkeys([*named, *(call.session for call in calls)]) if name is not None]
    frames = (frame for _, frame in frames_in(judge.entries) if frame.get("method") is not None)
    yield from session_lanes(frames, roots, wording, ignored)
    yield from request_lane((call for call in calls if call.method != UNKNOWN_METHOD), wording)


def _types_in(take: _Take, lines: Sequence[str]) -> set[str]:
    """Of its lines, and of those that were left out."""
    frames = (frame for _, frame in frames_in(take.driver.judge.entries) if frame.get("method") is not None)
    return {*map(type_in, frames), *filter(None, map(type_of, lines))}


def _why_unfinished(outcome: Outcome, take: _Take | None) -> str | None:
    if take is None or outcome.reason:
        last = outcome.findings[-1:]
        return "; ".join([outcome.reason, *(f"expected {f.expected}, got {f.actual}" for f in last)])
    missed = take.driver.not_waited_for - _HARMLESS_TO_MISS
    return f"the kit gave up waiting for {', '.join(sorted(missed))}" if missed else None


def _expectations_of(outcome: Outcome) -> set[str]:
    """A file's `tests` take the place of the usual ones."""
    is_a_file = outcome.id.startswith(ID_PREFIX)
    return set(outcome.requirements) - {"rpc.stays-alive"} if is_a_file else set()


def _unmet(outcome: Outcome) -> str:
    findings = (
        f for f in (*outcome.findings, *outcome.consequences) if f.found_as in _expectations_of(outcome)
    )
    return "; ".join(f"{f.found_as}: expected {f.expected}, got {f.actual}" for f in findings)


def _notes(results: Results) -> Iterator[str]:
    yield from results.notes
    of_rules = (f for o in results.outcomes for f in o.findings if f.requirement not in _expectations_of(o))
    if broken := sorted({finding.requirement for finding in of_rules if finding.level == "MUST"}):
        yield f"The server breaks {', '.join(broken)}. Snapshots do not judge that; `dsh-tck run` does."
    for outcome in results.outcomes[:1]:
        if outcome.reason and outcome.stderr.strip():
            yield f"The server's stderr ends: {outcome.stderr.strip()}"


def record(setup: Setup, scenarios: Sequence[Scenario], ignored: Collection[str]) -> Recording:
    takes: dict[str, _Take] = {}
    selection = Selection([_taped(scenario, takes) for scenario in scenarios], is_custom=True)
    results = anyio.run(partial(run_suite, setup, selection, handles_signals=True))
    if results.interrupted_by:
        raise UsageError(f"interrupted by {results.interrupted_by}; no snapshot was changed")
    masker = setup.target.masker
    recording = Recording(results.spec.revision, [masker.text(note) for note in _notes(results)])
    recording.objections += map(masker.text, results.objections)
    types: set[str] = set()
    outcomes = {outcome.id: outcome for outcome in results.outcomes}
    for name in (scenario.id for scenario in scenarios):
        outcome = outcomes.get(name)
        if outcome is None or outcome.status == "skip":
            recording.skipped[name] = masker.text(outcome.reason) if outcome else "it is for another revision"
        elif reason := _why_unfinished(outcome, takes.get(name)):
            recording.unfinished[name] = masker.text(reason)
        elif unmet := _unmet(outcome):
            recording.unmet[name] = masker.text(unmet)
        else:
            lines = tuple(_lines(takes[name], masker, ignored))
            recording.traces[name] = Trace(results.spec.revision, lines).without(ignored)
            types.update(_types_in(takes[name], lines) if ignored else ())
    if recording.traces and not any(type_of(line) for t in recording.traces.values() for line in t.lines):
        raise UsageError("every line is ignored, which leaves nothing to compare")
    for pattern in ignored:
        if types and not any(matches(name, [pattern]) for name in types):
            alike = "".join(f"; did you mean {name}?" for name in get_close_matches(pattern, types, 1))
            recording.notes.append(f"ignore {pattern} matches no line of this run{alike or '.'}")
    return recording
