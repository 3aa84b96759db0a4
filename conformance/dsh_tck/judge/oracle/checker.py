"""Records what the oracle finds with the scenario that it is found in."""

from dataclasses import dataclass

from dsh_tck.core.findings import Finding
from dsh_tck.core.wire import Json, contrast
from dsh_tck.judge.scenario import ScenarioState
from dsh_tck.judge.state import ProcessState, PromptState

_SURROGATE = "framing.carries-surrogate"


@dataclass(frozen=True)
class Checker:
    scenario: ScenarioState
    process: ProcessState
    now: int
    """The entry that is being judged."""

    def check(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
        session: str | None = None,
    ) -> bool:
        self.scenario.exercised.add(requirement)
        if not holds:
            at, number = self.now if at is None else at, self.process.number
            finding = Finding(requirement, expected, actual, at, session, process=number, stimulus=stimulus)
            self.scenario.findings.append(self.scenario.under_stimulus(finding))
        return holds


class PromptChecker:
    """For the checks of one prompt."""

    def __init__(self, checker: Checker, prompt: PromptState) -> None:
        self.checker, self.process, self.prompt = checker, checker.process, prompt
        self.exercise = checker.scenario.exercised.add
        # A server need only survive a lone surrogate, so whatever else goes wrong with one is a SHOULD.
        self._excuse = _SURROGATE if prompt.prompt.has_surrogate else None
        if self._excuse:
            self.exercise(self._excuse)
            prompt.is_sound = False

    def holds(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
    ) -> bool:
        self.prompt.is_sound &= holds
        stimulus = self._excuse or stimulus
        return self.checker.check(
            requirement, holds, expected, actual, self._at(at), stimulus, self.prompt.session
        )

    def also_holds(self, requirement: str, holds: bool, expected: str, actual: str) -> None:
        """For a fault that leaves the turn what its script says."""
        self.checker.check(requirement, holds, expected, actual, self._at(None), session=self.prompt.session)

    def equal(self, requirement: str, actual: Json, expected: Json, at: int | None = None) -> bool:
        if actual == expected:
            return self.holds(requirement, True, "", "")
        return self.holds(requirement, False, *contrast(expected, actual), at)

    def _at(self, at: int | None) -> int | None:
        turn = self.prompt.turn
        return at if at is not None or turn is None else turn.ended_at or turn.at
