"""One scenario's part of a transcript: its stimuli, and the findings that are not the rules'."""

from dataclasses import dataclass, field, replace

from dsh_spec import Spec
from dsh_tck.core.findings import Finding
from dsh_tck.core.transcript import Began, Ended, Stimulus
from dsh_tck.judge.outcome import STOPPED, Status

_NO_STIMULUS = Stimulus(None)
# However mild a stimulus is, it answers for these.
_DIRECT_EFFECTS = ("rpc.stays-alive", "rpc.id-echo", "prompt.verbatim-receipt")


@dataclass(eq=False)
class ScenarioState:
    id: str
    began: Began
    first_time: float
    last_time: float
    ended: Ended | None = None
    doubt: str | None = None
    """Why the kit could not tell what happened."""
    exemption: str | None = None
    """Why a part of what it tests does not apply to this server."""
    stimuli: list[tuple[int, Stimulus]] = field(default_factory=list)
    cleanup_from: dict[int, int] = field(default_factory=dict)
    """By the number of the process."""
    findings: list[Finding] = field(default_factory=list)
    exercised: set[str] = field(default_factory=set)
    not_judged: set[str] = field(default_factory=set)
    """What the oracle could not hold against a turn that had already gone wrong."""

    @property
    def stimulus(self) -> Stimulus:
        return self.stimuli[-1][1] if self.stimuli else _NO_STIMULUS

    def apply(self, stimulus: Stimulus, at: int) -> None:
        self._stimulus_is_survived()
        self.stimuli.append((at, stimulus))

    def end(self, ended: Ended) -> None:
        self.ended = ended
        if ended.status == "pass" and not self.doubt:
            self._stimulus_is_survived()

    def _stimulus_is_survived(self) -> None:
        if self.stimulus.requirement is not None:
            self.exercised.add(self.stimulus.requirement)

    def under_stimulus(self, finding: Finding) -> Finding:
        """For a finding of the oracle or of a wait, which is made at once."""
        return _after(finding, self.stimulus, finding.stimulus or self.stimulus.requirement)

    def in_frames(self, finding: Finding, spec: Spec) -> Finding:
        """For a finding of the rules. A SHOULD answers for wrong frames only if it is named as an excuse."""
        stimulus = next((s for at, s in reversed(self.stimuli) if at <= finding.at), _NO_STIMULUS)
        known = spec.requirements.get(stimulus.requirement or "")
        if finding.requirement in _DIRECT_EFFECTS:
            return _after(finding, stimulus, stimulus.requirement)
        if stimulus.excuse or known is None or known.level != "MUST":
            return _after(finding, stimulus, stimulus.excuse)
        return _after(finding, stimulus, known.id)

    def is_cleanup(self, finding: Finding) -> bool:
        return finding.process in self.cleanup_from and finding.at >= self.cleanup_from[finding.process]

    @property
    def standing(self) -> tuple[Status, str]:
        """Its status apart from its findings, with the reason."""
        ended = self.ended or Ended("pass")
        if self.doubt:
            return "untested", self.doubt
        if ended.status == "stopped":
            return "untested", STOPPED
        if ended.status == "pass" and self.exemption:
            return "skip", self.exemption
        return ended.status, ended.reason


def _after(finding: Finding, stimulus: Stimulus, requirement: str | None) -> Finding:
    actual = f"{finding.actual} (after {stimulus.what})" if stimulus.what else finding.actual
    return replace(finding, actual=actual, stimulus=requirement)
