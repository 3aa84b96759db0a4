"""Weighs the findings of a run against each other, so that one cause is one finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dsh_spec import Requirement
from dsh_tck.core.findings import Finding
from dsh_tck.judge.outcome import Outcome, ShownFinding

_ADDING_UP = ("message.deltas-add-up", "message.stream-adds-up")
_CONTENT = ("message.text", "message.reasoning", "session.history", "prompt.verbatim-model", "model.called")

EXPLAINS: Mapping[str, tuple[str, ...]] = {
    "rpc.stays-alive": ("framing.stdout-newline", "framing.stdout-json"),
    "rpc.answered": ("prompt.returns-at-once",),
    "message.text": _ADDING_UP,
    "message.reasoning": (*_ADDING_UP, "message.streams-live"),
    "message.deltas-add-up": ("message.streams-live",),
    "model.failed-text-not-shown": _ADDING_UP,
    "session.isolation": _CONTENT,
    "prompt.turn-each": _CONTENT,
}
"""Within one scenario, the findings that follow from another."""


_JOINED, _UNANSWERED = "framing.joined-frames", "rpc.answered"


def attribute(
    outcomes: Sequence[Outcome], requirements: Mapping[str, Requirement]
) -> list[list[ShownFinding]]:
    """For each outcome, the findings that stand, one for each requirement."""
    findings = [shown.finding for outcome in outcomes for shown in outcome.findings]
    plainly_failed = {
        f.requirement for f in findings if f.stimulus in (None, f.requirement) and not f.incidental
    }

    # Frames meet in a pipe by chance too, so a server that loses them loses some in any scenario.
    loses_joined_frames = any((f.requirement, f.stimulus) == (_UNANSWERED, _JOINED) for f in findings)

    def blamed(finding: Finding) -> Finding:
        if loses_joined_frames and finding.requirement == _UNANSWERED:
            return replace(finding, requirement=_JOINED)
        own, stimulus = requirements.get(finding.requirement), requirements.get(finding.stimulus or "")
        if stimulus is None or finding.requirement in plainly_failed:
            return finding
        if own is not None and own.level == "SHOULD" and stimulus.level == "MUST":
            return finding  # a stimulus never makes a finding graver
        return replace(finding, requirement=stimulus.id)

    standing = []
    for outcome in outcomes:
        explained = {
            name for shown in outcome.findings for name in EXPLAINS.get(shown.finding.requirement, ())
        }
        first_of_each: dict[str, ShownFinding] = {}
        for shown in outcome.findings:
            name = shown.finding.requirement
            if name not in explained and not (shown.finding.incidental and name in plainly_failed):
                finding = blamed(shown.finding)
                if finding.requirement in requirements:
                    first_of_each.setdefault(finding.requirement, replace(shown, finding=finding))
        standing.append(list(first_of_each.values()))
    return standing
