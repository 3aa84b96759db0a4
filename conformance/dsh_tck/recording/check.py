"""Judges recordings and captures, each as one scenario of a report."""

import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.setup import Setup
from dsh_tck.core.errors import UsageError
from dsh_tck.core.findings import Finding
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.detection import Detection, Evidence, detect
from dsh_tck.judge.outcome import Outcome
from dsh_tck.recording.excerpts import excerpts
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.open_ends import left_open
from dsh_tck.recording.replay import replay
from dsh_tck.recording.source import Source, open_source
from dsh_tck.recording.survey import survey
from dsh_tck.recording.transcripts import check_transcripts
from dsh_tck.running.verdict import Results, requirements_of

SIGNS_OF_THE_PROTOCOL = {"rpc.answered", "rpc.result-shape", "event.envelope", "status.shape"}
SHOW_A_MALFORMED_PROMPT = ("event.envelope", "event.shape", "status.shape")
NOT_SHOWN = "the traffic does not show it (`dsh-tck run` tests everything)"
CLIENT_UNSEEN = "a capture does not show the client's side or the exit (`dsh-tck record` does)"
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
    with ExitStack() as stack:
        stdin_or_pipes = {
            name: stack.enter_context(open_source(name)) for name in names if not os.path.isfile(name)
        }

        def opened(name: str) -> AbstractContextManager[Source]:
            return nullcontext(stdin_or_pipes[name]) if name in stdin_or_pipes else open_source(name)

        evidence, has_recording = {}, False
        for name in names:
            with opened(name) as source:
                if source.is_transcript and len(names) > 1:
                    raise UsageError(f"{source.name} is the transcript of a whole run; check it on its own")
                if source.is_transcript:
                    return check_transcripts(source, setup)
                evidence[source.name] = survey(source)
                has_recording |= source.is_recording
        detection = _one_revision(evidence, setup.spec)
        spec = setup.spec or dsh_spec.load(detection.nearest)
        outcomes, notes = [], list[str]()
        for name in dict.fromkeys(names):
            with opened(name) as source:
                outcomes.append(_judge(source, spec, setup, complete, notes))

    requirements = requirements_of(spec, "server", outcomes)
    not_shown = dict.fromkeys(requirements, NOT_SHOWN)
    if not has_recording:
        not_shown |= dict.fromkeys(NEED_THE_CLIENT, CLIENT_UNSEEN)
    # Each file is of a process, and perhaps a server, of its own, so none explains another's findings.
    weighed = [weigh([outcome], requirements)[0] for outcome in outcomes]
    subject, seconds = ", ".join(evidence), time.monotonic() - started
    return Results(
        subject, spec, detection, requirements, weighed, "custom", seconds, notes, not_shown=not_shown
    )


def _one_revision(evidence: dict[str, list[Evidence]], given: Spec | None) -> Detection:
    everything = [item for found in evidence.values() for item in found]
    detection = detect(everything, given.revision if given else None)
    own = {name: detect(found) for name, found in evidence.items() if found}
    if given is None and detection.differences and len({each.nearest for each in own.values()}) > 1:
        examples = {each.nearest: name for name, each in own.items()}
        mix = ", ".join(f"{name} looks like {revision}" for revision, name in examples.items())
        raise UsageError(
            f"the files are of different revisions ({mix}): check them apart, or give --revision"
        )
    return detection


def _judge(source: Source, spec: Spec, setup: Setup, complete: bool, notes: list[str]) -> Outcome:
    started = time.monotonic()
    replayed = replay(source, spec, timeout=setup.options.timeout or setup.target.timeout, complete=complete)
    rules, ledger = replayed.rules, replayed.rules.ledger
    first_of_each: dict[object, Finding] = {}
    for finding in ledger.findings:
        if _follows_from_misuse(finding, rules):
            ledger.exercised.discard(finding.requirement)
        elif finding.requirement in spec.requirements:
            first_of_each.setdefault((finding.requirement, finding.symptom), finding)
    findings = list(first_of_each.values())
    has_failed = any(spec.requirements[finding.requirement].level == "MUST" for finding in findings)
    if not has_failed and not ledger.exercised & SIGNS_OF_THE_PROTOCOL:
        causes = "; it ".join(["holds no result, event or status of a server", *replayed.gaps])
        raise UsageError(f"{source.name} has nothing to judge: it {causes}")
    notes += [
        f"{source.name}:{at}: the client {fault}. That is the client's fault, not the server's."
        for fault, at in rules.calls.client_faults.items()
    ]
    notes += [f"{source.name} {gap}." for gap in (*replayed.gaps, *(() if has_failed else left_open(rules)))]
    return Outcome(
        source.name,
        f"{'a recording' if source.is_recording else 'a capture of stdout'}, {ledger.at:,} lines",
        seconds=time.monotonic() - started,
        findings=[replace(f, actual=f"{f.actual} ({source.name}:{f.at})") for f in findings],
        timeline=excerpts(source, {finding.at for finding in findings}, setup.target.masker),
        exercised=frozenset(ledger.exercised),
        undeclared=frozenset(rules.shapes.undeclared),
    )


def _follows_from_misuse(finding: Finding, rules: LongRules) -> bool:
    """A server need not refuse a malformed prompt, and may then show it as it came."""
    return finding.session in rules.misused and finding.requirement in SHOW_A_MALFORMED_PROMPT
