"""Plays scenarios through the suite's runner, and makes a trace of each that ran to its end."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from dsh_fake_llm import markers_in
from dsh_spec import Spec
from dsh_tck.config.target import Target
from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import DUMMY_KEY, MASK, Masker
from dsh_tck.drive.case import Case
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.server import UNKNOWN_METHOD, Server
from dsh_tck.judge.outcome import Outcome
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.running.suite import Plan, Results, run_suite
from dsh_tck.scenarios import Scenario
from dsh_tck.snapshot.lanes import request_lane, session_lanes
from dsh_tck.snapshot.lines import Wording
from dsh_tck.snapshot.pacing import paced
from dsh_tck.snapshot.trace import Trace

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


@dataclass(frozen=True)
class _Take:
    """A scenario that came to its end. Its transcripts grow until its processes have ended."""

    case: Case
    calls: dict[Connection, list[Call]]


def _taped(scenario: Scenario, takes: dict[str, _Take]) -> Scenario:
    async def body(server: Server) -> None:
        first, start = server.connection, len(server.connection.entries)
        with paced(server):
            await scenario.body(server)
        calls = {
            launch: launch.calls_since(start if launch is first else 0)
            for launch in server.case.launches
            if isinstance(launch, Connection)
        }
        takes[scenario.id] = _Take(server.case, calls)

    return replace(scenario, body=body)


def _scrub(connection: Connection, masker: Masker, text: str) -> str:
    sandbox = connection.sandbox
    text = text.replace(str(sandbox.workspace), "{workspace}").replace(str(sandbox.home), "{home}")
    for marker in markers_in(text):
        text = re.sub(f" ?{marker}", "", text)
    return masker.text(text.replace(connection.llm.url, "{llm_url}").replace(DUMMY_KEY, MASK))


def _lines(take: _Take, masker: Masker, ignored: Collection[str]) -> Iterator[str]:
    for number, (connection, calls) in enumerate(take.calls.items()):
        prompts = {key: prompt.texts[0] for key, prompt in connection.prompts.items()}
        wording = Wording(prompts, partial(_scrub, connection, masker))
        owned = [subject for subject, owner in connection.owners.items() if owner is take.case]
        roots = [name for name in owned if isinstance(name, str) and name in connection.judge.origins]
        values = (wire.parse_or_none(entry.data) for entry in connection.entries if entry.channel == "stdout")
        frames = (value for value in values if wire.member(value, "method") is not None)
        own_calls = (c for c in dict.fromkeys(calls) if c in owned and c.method != UNKNOWN_METHOD)
        if number:
            yield "restart"
        yield from session_lanes(frames, roots, wording, ignored)
        yield from request_lane(own_calls, wording)


def _why_unfinished(outcome: Outcome, take: _Take | None) -> str | None:
    if take is None or outcome.status != "pass":
        last = [shown.finding for shown in outcome.findings][-1:]
        return "; ".join([outcome.reason, *(f"expected {f.expected}, got {f.actual}" for f in last)])
    missed = (take.case.forgiven | take.case.bench.facts.forgiven) - _HARMLESS_TO_MISS
    return f"the kit gave up waiting for {', '.join(sorted(missed))}" if missed else None


def _notes(results: Results) -> Iterator[str]:
    yield from results.notes
    requirements = results.spec.requirements
    failed = {shown.finding.requirement for outcome in results.outcomes for shown in outcome.findings}
    if broken := sorted(
        name for name in failed if name in requirements and requirements[name].level == "MUST"
    ):
        yield f"The server breaks {', '.join(broken)}. Snapshots do not judge that; `dsh-tck run` does."
    for outcome in results.outcomes[:1]:
        if outcome.status != "pass" and outcome.stderr.strip():
            yield f"The server's stderr ends: {outcome.stderr.strip()}"


def record(
    target: Target, spec: Spec | None, scenarios: Sequence[Scenario], ignored: Collection[str]
) -> Recording:
    takes: dict[str, _Take] = {}
    plan = Plan(target, [_taped(scenario, takes) for scenario in scenarios], spec)
    results = anyio.run(partial(run_suite, plan, handles_signals=True))
    if results.interrupted_by:
        raise UsageError(f"interrupted by {results.interrupted_by.name}; no snapshot was changed")
    masker = target.masker
    recording = Recording(results.spec.revision, [masker.text(note) for note in _notes(results)])
    outcomes = {outcome.id: outcome for outcome in results.outcomes}
    for name in (scenario.id for scenario in scenarios):
        outcome = outcomes.get(name)
        if outcome is None or outcome.status == "skip":
            recording.skipped[name] = outcome.reason if outcome else "it is for another revision"
        elif reason := _why_unfinished(outcome, takes.get(name)):
            recording.unfinished[name] = masker.text(reason)
        else:
            lines = tuple(_lines(takes[name], masker, ignored))
            recording.traces[name] = Trace(results.spec.revision, lines).without(ignored)
    return recording
