"""Records what the oracle finds with the scenario that it is found in."""

from dataclasses import dataclass, replace

from dsh_tck.core.findings import Finding, Symptom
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
    is_aside: bool = False
    """The turn has gone wrong already, so a check neither exercises nor blames."""

    def check(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
        session: str | None = None,
        symptom: Symptom = "wrong",
    ) -> bool:
        if self.is_aside:
            if not holds:
                self.scenario.not_judged.add(requirement)
            return holds
        self.scenario.exercised.add(requirement)
        if not holds:
            at, number = self.now if at is None else at, self.process.number
            finding = Finding(requirement, expected, actual, at, session, symptom, number, stimulus)
            self.scenario.findings.append(self.scenario.under_stimulus(finding))
        return holds


class PromptChecker:
    """For the checks of one prompt."""

    def __init__(self, checker: Checker, prompt: PromptState) -> None:
        self.checker, self.process, self.prompt = checker, checker.process, prompt
        # A server need only survive a lone surrogate, so whatever else goes wrong with one is a SHOULD.
        self._excuse = _SURROGATE if prompt.prompt.has_surrogate else None
        if self._excuse:
            self.exercise(self._excuse)
            prompt.is_sound = False

    def exercise(self, requirement: str) -> None:
        self.checker.check(requirement, True, "", "")

    def aside(self) -> "PromptChecker":
        """For checks whose failure may follow from an earlier one, and so only keeps them from passing."""
        return PromptChecker(replace(self.checker, is_aside=True), self.prompt)

    def cannot_judge(self, *requirements: str) -> None:
        """For checks that an earlier failure has left with nothing to compare."""
        self.checker.scenario.not_judged.update(requirements)

    def holds(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
    ) -> bool:
        self.prompt.is_sound &= holds or self.checker.is_aside
        stimulus = self._excuse or stimulus
        # What a turn with no end lacks may have been lost along with that end.
        turn = self.prompt.turn
        symptom: Symptom = "missing" if turn is not None and turn.ended_at is None else "wrong"
        return self.checker.check(
            requirement, holds, expected, actual, self._at(at), stimulus, self.prompt.session, symptom
        )

    def also_holds(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
    ) -> None:
        """For a fault that leaves the turn what its script says."""
        self.checker.check(requirement, holds, expected, actual, self._at(at), stimulus, self.prompt.session)

    def equal(self, requirement: str, actual: Json, expected: Json, at: int | None = None) -> bool:
        if actual == expected:
            return self.holds(requirement, True, "", "")
        return self.holds(requirement, False, *contrast(expected, actual), at)

    def _at(self, at: int | None) -> int | None:
        turn = self.prompt.turn
        return at if at is not None or turn is None else turn.ended_at or turn.at
