"""Judges recordings and captures, each as one scenario of a report."""

import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace

import dsh_spec
from dsh_spec import Spec
from dsh_tck.core.errors import UsageError
from dsh_tck.core.findings import Finding
from dsh_tck.core.secrets import Masker
from dsh_tck.core.wire import show
from dsh_tck.judge.detection import Detection, Evidence, detect
from dsh_tck.judge.outcome import Outcome, ShownFinding
from dsh_tck.recording.excerpts import excerpts
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.replay import replay
from dsh_tck.recording.source import Source, open_source
from dsh_tck.recording.survey import survey
from dsh_tck.verdict.report import Report, build_report

SIGNS_OF_THE_PROTOCOL = {"rpc.answered", "rpc.result-shape", "event.envelope", "status.shape"}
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


@dataclass(frozen=True)
class Checking:
    spec: Spec | None
    """None: the revision that the frames show."""
    timeout: float
    complete: bool = False
    """The files go on until the server had no more to say."""
    strict: bool = False
    closed: bool = False


def check(names: Sequence[str], how: Checking) -> Report:
    started, masker = time.monotonic(), Masker(os.environ)
    with ExitStack() as stack:
        stdin_or_pipes = {
            name: stack.enter_context(open_source(name)) for name in names if not os.path.isfile(name)
        }

        def opened(name: str) -> AbstractContextManager[Source]:
            return nullcontext(stdin_or_pipes[name]) if name in stdin_or_pipes else open_source(name)

        evidence, has_recording = {}, False
        for name in names:
            with opened(name) as source:
                evidence[source.name] = survey(source)
                has_recording |= source.is_recording
        detection = _one_revision(evidence, how.spec)
        spec = how.spec or dsh_spec.load(detection.nearest)
        outcomes, notes = [], list[str]()
        for name in dict.fromkeys(names):
            with opened(name) as source:
                outcomes.append(_judge(source, spec, how, masker, notes))

    report = build_report(
        ", ".join(evidence),
        spec,
        detection,
        outcomes,
        masker=masker,
        seconds=time.monotonic() - started,
        strict=how.strict,
        closed=how.closed,
    )
    report.untested_counts = False
    report.notes += notes
    for index, result in enumerate(report.requirements):
        if result.status == "untested":
            reason = CLIENT_UNSEEN if result.id in NEED_THE_CLIENT and not has_recording else NOT_SHOWN
            report.requirements[index] = replace(result, reason=reason)
    return report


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


def _judge(source: Source, spec: Spec, how: Checking, masker: Masker, notes: list[str]) -> Outcome:
    started = time.monotonic()
    replayed = replay(source, spec, timeout=how.timeout, complete=how.complete)
    judge, ledger = replayed.judge, replayed.judge.ledger
    first_of_each: dict[str, Finding] = {}
    for finding in ledger.findings:
        first_of_each.setdefault(finding.requirement, finding)
    has_failed = any(spec.requirements[r].level == "MUST" for r in first_of_each.keys() & spec.requirements)
    if not has_failed and not ledger.exercised & SIGNS_OF_THE_PROTOCOL:
        causes = "; it ".join(["holds no result, event or status of a server", *replayed.gaps])
        raise UsageError(f"{source.name} has nothing to judge: it {causes}")
    gaps = [*replayed.gaps, *(() if has_failed else _left_open(judge))]
    notes += [masker.text(f"{source.name} {gap}.") for gap in gaps]

    rows = excerpts(source, {finding.at for finding in first_of_each.values()}, masker)
    findings = [
        ShownFinding(replace(found, actual=f"{found.actual} ({source.name}:{found.at})"), 1, rows[found.at])
        for found in first_of_each.values()
    ]
    kind = "a recording" if source.is_recording else "a capture of stdout"
    return Outcome(
        source.name,
        f"{kind}, {ledger.at:,} lines",
        seconds=time.monotonic() - started,
        findings=findings,
        exercised=ledger.exercised,
        undeclared=judge.shapes.undeclared,
    )


def _left_open(judge: LongRules) -> list[str]:
    """What was owed when the file ended. The requirements that it is owed to do not count as passed."""
    owed = {
        "rpc.answered": [
            f"the answer to {show(call.method)}"
            for call in judge.calls.pending.values()
            if call.method not in ("shutdown", "session/wait")
        ],
        "status.idle-at-end": [
            f"the idle of session {show(s.id)}" for s in judge.sessions.values() if s.lifecycle.owes_idle
        ],
    }
    judge.ledger.exercised -= {requirement for requirement, debts in owed.items() if debts}
    gaps = [
        f"ends without {debts[0]}{f' and {len(debts) - 1:,} more' * (len(debts) > 1)}."
        " If the server had time to send it, --complete counts that as a failure"
        for debts in owed.values()
        if debts
    ]
    if open_turns := [s.id for s in judge.sessions.values() if s.lifecycle.turn is not None]:
        gaps.append(f"ends inside a turn of session {show(open_turns[0])}, whose end is not judged")
    return gaps
