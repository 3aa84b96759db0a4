"""Weighs the findings of a run against each other, so that one cause is one finding.

The judge notes which stimulus came before each finding; whether that takes the blame is decided here.
Invariants: a finding stands, or names its cause, or is excused by
a SHOULD; a SHOULD never takes the blame for a MUST unless it is about the stimulus.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dsh_spec import Requirement
from dsh_tck.core.findings import Finding
from dsh_tck.judge.company import gather_bystanders, merge
from dsh_tck.judge.outcome import PREFLIGHT, SHARED_PROCESS, Outcome

_ADDING_UP = ("message.deltas-add-up", "message.stream-adds-up")
_CONTENT = ("message.text", "message.reasoning", "session.history", "prompt.verbatim-model", "model.called")

_CHUNKS, _CALLS, _MIRROR = "message.chunks-agree", "message.tool-calls", "prompt.inbox-mirror"
_VALUES = (_CHUNKS, _CALLS, _MIRROR, "message.source", "message.usage", "event.message-ids")

EXPLAINS: Mapping[str, tuple[str, ...]] = {
    "rpc.stays-alive": ("framing.stdout-newline", "framing.stdout-json"),
    "framing.stdout-utf8": ("model.error-details",),
    "rpc.answered": ("prompt.returns-at-once",),
    "event.shape": _VALUES,
    "message.text": (*_ADDING_UP, _CHUNKS, _CALLS),
    "message.reasoning": (*_ADDING_UP, "message.streams-live", _CHUNKS, "model.reasoning-returned"),
    "message.deltas-add-up": ("message.streams-live", _CHUNKS),
    "message.usage": (_CHUNKS,),
    "message.tool-calls": (_CHUNKS, "model.valid-history", "tool.results-to-model", "subagent.last-message"),
    "tool.same-result": ("subagent.answer-to-parent",),
    "tool.call-announced": (_CHUNKS, _CALLS),
    "model.failed-text-not-shown": _ADDING_UP,
    "session.isolation": (*_CONTENT, *_VALUES),
    "session.history": ("model.results-follow-calls",),
    "prompt.turn-each": (*_CONTENT, *_VALUES),
    "prompt.receipt": (_MIRROR, "event.message-ids"),
    "prompt.receipt-before-turn": (_MIRROR,),
    "prompt.unique-id": (_MIRROR, "event.message-ids"),
    "prompt.verbatim-event": (_MIRROR,),
    "prompt.fifo": (_MIRROR,),
    "prompt.runs": (_MIRROR,),
    "resume.closes-calls": ("model.valid-history",),
    "session.continues-whole": ("model.valid-history",),
}
"""Within one scenario, the findings that follow from another."""

_RESULTS = ("tool.output", "tool.results-to-model")

SPECIAL_CASE_OF: Mapping[str, tuple[str, ...]] = {
    "tool.long-output": _RESULTS,
    "tool.same-result": _RESULTS,
    "tool.stderr": ("tool.output",),
    "tool.exit-code": ("tool.output", "tool.nonzero-exit"),
    "message.tool-calls": ("tool.call-announced", "model.failure-is-error"),
    "prompt.inbox-mirror": ("prompt.receipt", "prompt.receipt-before-turn", "prompt.fifo"),
    "event.message-ids": ("prompt.unique-id", "prompt.fifo"),
    "model.valid-history": ("session.history", "session.isolation"),
    "session.stored-apart": ("session.isolation", "session.case-sensitive"),
    "subagent.answer-to-parent": ("session.history", *_RESULTS, "tool.same-result", "subagent.last-message"),
    "message.stream-times": ("event.time",),
    "model.retry-events": ("model.retry-after",),
    "tool.workspace-write": ("tool.output",),
    "directory.child": ("directory.tools",),
    "shutdown.starts-nothing": ("shutdown.exits", "exit.on-eof"),
    "resume.repeatedly": ("resume.continues",),
    "resume.after-kill": ("resume.continues",),
}
"""Across scenarios: what a server is bound to seem to break, once it breaks one of the plainer rules."""

NEEDS_EVERY_FRAME = frozenset(
    {
        *("rpc.answered", "shutdown.answered", "event.seq-start", "event.seq-step"),
        *("prompt.returns-at-once", "prompt.receipt", "prompt.claim", "prompt.runs", "prompt.fifo"),
        *("prompt.turn-each", "prompt.verbatim-event", "prompt.no-idle-between"),
        *("turn.numbering", "turn.closed", "step.numbering", "step.closed", "step.scope"),
        *("status.alternates", "status.running-before-turn", "status.idle-at-end"),
        *("message.text", "message.reasoning", "message.streams-live", *_ADDING_UP),
        *("tool.call-announced", "tool.one-result", "tool.results-to-model"),
        *("subagent.started-first", "subagent.finished", "subagent.finished-after-turn-end"),
        *("subagent.last-message", "framing.stdout-newline", _CHUNKS, _CALLS, _MIRROR),
    }
)
"""What a correct server would seem to break if some of its frames were lost."""

_UNNUMBERED = ("shutdown.answered", "status.alternates", "status.running-before-turn", "status.idle-at-end")

NO_STIMULUS_FOR = {"session.isolation": "prompt.accepted"}
"""A session that is refused has not been confused with another."""

_JOINED, _UNANSWERED = "framing.joined-frames", "rpc.answered"


def weigh(
    outcomes: Sequence[Outcome], requirements: Mapping[str, Requirement], others: Sequence[Outcome] = ()
) -> list[Outcome]:
    """One outcome for each scenario. `others` are not reported, but show what the server does plainly."""
    merged = merge(outcomes)
    evidence = _Evidence(merged, others, requirements)
    weighed = gather_bystanders([evidence.weighed(outcome) for outcome in merged])
    broken = {finding.requirement for outcome in weighed for finding in outcome.findings}
    weighed = [_without_special_cases(outcome, broken) for outcome in weighed]
    return [_with_status(o) for o in weighed if o.id != SHARED_PROCESS or o.findings or o.consequences]


def blames_a_stimulus(outcome: Outcome) -> set[str]:
    """The requirements whose findings a weighed outcome lays on a stimulus."""
    return {finding.found_as for finding in outcome.findings if finding.found_as != finding.requirement}


def _without_special_cases(outcome: Outcome, broken: set[str]) -> Outcome:
    standing, following = [], []
    for finding in outcome.findings:
        cause = next((name for name in SPECIAL_CASE_OF.get(finding.requirement, ()) if name in broken), None)
        if cause is None:
            standing.append(finding)
        else:
            following.append(replace(finding, cause=cause))
    return replace(outcome, findings=standing, consequences=[*outcome.consequences, *following])


def _with_status(outcome: Outcome) -> Outcome:
    if outcome.findings:
        return replace(outcome, status="fail")
    return replace(outcome, status="untested") if outcome.consequences else outcome


def _is_plain(finding: Finding) -> bool:
    is_bystander = finding.needs_company and finding.symptom == "fatal"
    return finding.stimulus in (None, finding.requirement) and not finding.incidental and not is_bystander


def _loss_in(outcome: Outcome) -> Finding | None:
    """A gap in `seq` is a loss only if something is missing beside it; else the count is wrong."""
    for symptom in ("damaged-line", "gap"):
        for loss in (finding for finding in outcome.findings if finding.symptom == symptom):
            beside = {f.requirement for f in outcome.findings if f.session in (None, loss.session)}
            if symptom == "damaged-line" or beside & NEEDS_EVERY_FRAME - {loss.requirement}:
                return loss
    return None


class _Evidence:
    """What the whole run shows of the server, against which each outcome is weighed."""

    def __init__(
        self, outcomes: Sequence[Outcome], others: Sequence[Outcome], requirements: Mapping[str, Requirement]
    ) -> None:
        self._requirements = requirements
        findings = [finding for outcome in (*outcomes, *others) for finding in outcome.findings]
        self._plain = {finding.requirement for finding in findings if _is_plain(finding)}
        self._broken_unreported = {
            f.requirement for outcome in others for f in outcome.findings if _is_plain(f)
        }
        preflight = next((o for o in (*outcomes, *others) if o.id == PREFLIGHT), Outcome(PREFLIGHT, ""))
        self._in_every_turn = {finding.requirement for finding in preflight.findings}
        self._always_loses = _loss_in(preflight) is not None
        self._miscounts = "event.seq-step" in self._in_every_turn and not self._always_loses
        losses = [loss for outcome in outcomes if (loss := self._loss(outcome)) and self._is_own(loss)]
        self._first_loss = min(losses, key=lambda loss: loss.symptom == "gap", default=None)
        # Frames meet in a pipe by chance too, so a server that loses them loses some in any scenario.
        self._loses_joined_frames = _UNANSWERED not in self._in_every_turn and any(
            (finding.requirement, finding.stimulus) == (_UNANSWERED, _JOINED) for finding in findings
        )

    def _loss(self, outcome: Outcome) -> Finding | None:
        loss = _loss_in(outcome)
        return None if loss is not None and loss.symptom == "gap" and self._miscounts else loss

    def _is_own(self, finding: Finding) -> bool:
        return self._stimulus_to_blame(finding) is None

    def weighed(self, outcome: Outcome) -> Outcome:
        standing: dict[str, Finding] = {}
        consequences: dict[str, Finding] = {}
        repeated = {f.requirement for f in outcome.findings if f.incidental and f.requirement in self._plain}
        for found in outcome.findings:
            if found.requirement in self._requirements and not (
                found.incidental and found.requirement in repeated
            ):
                for finding in self._blamed(found, outcome):
                    (consequences if finding.cause else standing).setdefault(finding.requirement, finding)
        # A fault that also comes plainly may hide one that the stimulus brings about.
        stimuli = {f.stimulus for f in outcome.findings if f.stimulus and not f.incidental}
        return replace(
            outcome,
            not_judged=outcome.not_judged | stimuli,
            findings=list(standing.values()),
            consequences=[finding for name, finding in consequences.items() if name not in standing],
            exercised=outcome.exercised - repeated - self._broken_unreported,
        )

    def _blamed(self, finding: Finding, outcome: Outcome) -> Iterator[Finding]:
        own = self._requirements[finding.requirement]
        finding = replace(finding, level=own.level, found_as=own.id)
        cause = self._cause(finding, outcome)
        blamed = self._stimulus_to_blame(cause or finding)
        if blamed is not None and cause is None:
            yield replace(finding, requirement=blamed.id, level=blamed.level)
        if blamed is None:
            yield replace(finding, cause=cause.requirement if cause else None)
        elif blamed.level == "MUST":  # a SHOULD's stimulus is an exception, under which no MUST is broken
            yield replace(finding, cause=blamed.id)

    def _cause(self, finding: Finding, outcome: Outcome) -> Finding | None:
        """The finding at the root of this one, if it has one."""
        cause = self._nearest_cause(finding, outcome)
        for _ in EXPLAINS:  # a bound, in case two findings explain each other
            if cause is None or (deeper := self._nearest_cause(cause, outcome)) is None:
                break
            cause = deeper
        return cause

    def _nearest_cause(self, finding: Finding, outcome: Outcome) -> Finding | None:
        name = finding.requirement
        for other in outcome.findings:
            if name in EXPLAINS.get(other.requirement, ()):
                return other
        if name == _UNANSWERED and self._loses_joined_frames and finding.stimulus != _JOINED:
            return replace(finding, stimulus=_JOINED)
        loss = self._loss(outcome) if name in NEEDS_EVERY_FRAME else None
        # Some losses leave no trace in their own scenario: a session's last frames, and those with no seq.
        is_absence = finding.symptom != "wrong" or name in _UNNUMBERED
        may_be_lost = (name in NEEDS_EVERY_FRAME and is_absence) or finding.needs_company
        if may_be_lost and not self._always_loses and name not in self._in_every_turn:
            loss = self._first_loss or loss
        if loss is None or name == loss.requirement or finding.symptom == "damaged-line":
            return None
        return loss

    def _stimulus_to_blame(self, finding: Finding) -> Requirement | None:
        """A stimulus takes the blame, unless the server shows the same fault without one."""
        name, stimulus = finding.requirement, self._requirements.get(finding.stimulus or "")
        if stimulus is None or stimulus.id == name or NO_STIMULUS_FOR.get(stimulus.id) == name:
            return None
        if (name, stimulus.id) == (_UNANSWERED, _JOINED) and self._loses_joined_frames:
            return stimulus
        own = self._requirements.get(name)
        is_graver = own is not None and (own.level, stimulus.level) == ("SHOULD", "MUST")
        return None if name in self._plain or is_graver else stimulus
