"""Judges recordings, captures and session logs, each as one scenario of a report."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dsh_spec import Spec
from dsh_tck.config.setup import Setup
from dsh_tck.core import wire
from dsh_tck.core.errors import UsageError
from dsh_tck.core.findings import Finding
from dsh_tck.core.lines import Line
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.outcome import Outcome
from dsh_tck.recording.excerpts import excerpts
from dsh_tck.recording.files import open_files
from dsh_tck.recording.log_rules import NOT_IN_A_LOG
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.open_ends import left_open
from dsh_tck.recording.replay import replay
from dsh_tck.recording.session_log import as_sent
from dsh_tck.recording.source import UNKNOWN_FORMAT, Source
from dsh_tck.recording.transcripts import check_transcripts
from dsh_tck.running.discoveries import Discoveries
from dsh_tck.running.verdict import Results, requirements_of

SIGNS_OF_THE_PROTOCOL = {"rpc.answered", "rpc.result-shape", "event.envelope", "status.shape"}
SHOW_A_MALFORMED_PROMPT = ("event.envelope", "event.shape", "status.shape")
NOT_SHOWN = "the traffic does not show it (`dsh-tck run` tests everything)"
CLIENT_UNSEEN = "a capture does not show the client's side or the exit (`dsh-tck record` does)"
ONLY_EVENTS = "a session log holds only events (`dsh-tck record` shows the rest)"
NEED_THE_CLIENT = (
    "framing.stdout-newline",
    "rpc.stays-alive",
    "rpc.answered",
    "rpc.answered-once",
    "rpc.id-echo",
    "prompt.verbatim-receipt",
    "shutdown.answered",
    "shutdown.exit-code",
)


def check(names: Sequence[str], setup: Setup, *, complete: bool) -> Results:
    """`complete`: the files go on until the server had no more to say."""
    started = time.monotonic()
    with open_files(names) as files:
        if files.is_transcript:
            with files.open(names[0]) as source:
                return check_transcripts(source, setup)
        spec, detection = files.revision(setup.spec)
        outcomes, notes = [], list[str]()
        discoveries = Discoveries(spec) if setup.options.update_spec else None
        for source in files.sources():
            outcomes.append(_judge(source, spec, setup, complete, notes))
            if discoveries is not None:
                discoveries.add(_traffic_of(source))

    requirements = requirements_of(spec, "server", outcomes)
    not_shown = dict.fromkeys(requirements, NOT_SHOWN)
    if not files.has_recording and files.has_capture:
        not_shown |= dict.fromkeys(NEED_THE_CLIENT, CLIENT_UNSEEN)
    elif not files.has_recording:
        not_shown |= {name: ONLY_EVENTS for name in requirements if name.startswith(NOT_IN_A_LOG)}
    # Each file is of a process, and perhaps a server, of its own, so none explains another's findings.
    weighed = [weigh([outcome], requirements)[0] for outcome in outcomes]
    subject, seconds = ", ".join(files.evidence), time.monotonic() - started
    results = Results(subject, spec, detection, requirements, weighed, "custom", seconds, notes)
    return replace(results, not_shown=not_shown, discoveries=discoveries)


def _traffic_of(source: Source) -> Iterator[Line]:
    for at, line in source.numbered_lines():
        if source.log is None:
            yield source.entry(at, line)[1]
        elif frame := wire.parse_or_none(line):
            for event in as_sent(frame["params"]["event"]):
                yield Line("stdout", wire.encode(frame | {"params": frame["params"] | {"event": event}}))


def findings_in(source: Source, spec: Spec, setup: Setup) -> list[Finding]:
    """Those of each session, with their levels and causes."""
    replayed = replay(source, spec, timeout=setup.target.timeout, complete=False)
    found = list(_servers_own(replayed.rules, spec))
    [weighed] = weigh([Outcome(source.name, "", findings=_first_of_each(found))], spec.requirements)
    causes = {finding.requirement: finding.cause for finding in weighed.consequences}
    return [
        replace(f, level=spec.requirements[f.requirement].level, cause=causes.get(f.requirement))
        for f in found
    ]


def _servers_own(rules: LongRules, spec: Spec) -> Iterator[Finding]:
    """A server need not refuse a malformed prompt, and may then show it as it came."""
    for finding in rules.ledger.findings:
        if finding.session in rules.misused and finding.requirement in SHOW_A_MALFORMED_PROMPT:
            rules.ledger.exercised.discard(finding.requirement)
        elif finding.requirement in spec.requirements:
            yield finding


def _first_of_each(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.requirement, finding.symptom), finding)
    return list(first.values())


def _judge(source: Source, spec: Spec, setup: Setup, complete: bool, notes: list[str]) -> Outcome:
    started = time.monotonic()
    replayed = replay(source, spec, timeout=setup.options.timeout or setup.target.timeout, complete=complete)
    rules, ledger = replayed.rules, replayed.rules.ledger
    findings = _first_of_each(_servers_own(rules, spec))
    has_failed = any(spec.requirements[finding.requirement].level == "MUST" for finding in findings)
    has_signs = bool(ledger.exercised & SIGNS_OF_THE_PROTOCOL)
    if (
        not has_signs
        and not (source.is_recording or source.log)
        and "rpc.envelope" not in ledger.exercised
        and findings
    ):
        raise UsageError(f"{source.name} {UNKNOWN_FORMAT}")
    if not has_failed and not has_signs:
        causes = "; it ".join(["holds no result, event or status of a server", *replayed.gaps])
        raise UsageError(f"{source.name} has nothing to judge: it {causes}")
    notes += [
        f"{source.name}:{at}: the client {fault}. That is the client's fault, not the server's."
        for fault, at in rules.calls.client_faults.items()
    ]
    notes += [f"{source.name} {gap}." for gap in (*replayed.gaps, *(() if has_failed else left_open(rules)))]
    kind = "a recording" if source.is_recording else "a session log" if source.log else "a capture of stdout"
    return Outcome(
        source.name,
        f"{kind}, {ledger.at:,} lines",
        seconds=time.monotonic() - started,
        findings=[replace(f, actual=f"{f.actual} ({source.name}:{f.at})") for f in findings],
        timeline=excerpts(source, {finding.at for finding in findings}, setup.target.masker),
        exercised=frozenset(ledger.exercised),
        undeclared=frozenset(rules.shapes.undeclared),
        events=frozenset(rules.shapes.events),
    )
