from dsh_tck.core.wire import Json, contrast
from dsh_tck.drive.case import Case
from dsh_tck.drive.connection import Connection
from dsh_tck.drive.prompt import Prompt


class Checker:
    """Records the checks of one prompt with its case."""

    def __init__(self, case: Case, connection: Connection, prompt: Prompt) -> None:
        self.case, self.connection, self.prompt = case, connection, prompt
        # A server need only survive a lone surrogate, so whatever else goes wrong with one is a SHOULD.
        self._excuse = "framing.carries-surrogate" if prompt.has_surrogate else None
        case.exercise(self._excuse)
        prompt.is_sound &= self._excuse is None

    def holds(
        self,
        requirement: str,
        holds: bool,
        expected: str,
        actual: str,
        at: int | None = None,
        stimulus: str | None = None,
    ) -> bool:
        prompt = self.prompt
        if not holds and at is None and prompt.turn is not None:
            at = prompt.turn.ended_at or prompt.turn.at
        prompt.is_sound &= holds
        return self.case.check(
            requirement,
            holds,
            expected,
            actual,
            at=at,
            session=prompt.session,
            stimulus=self._excuse or stimulus,
        )

    def equal(self, requirement: str, actual: Json, expected: Json, at: int | None = None) -> bool:
        if actual == expected:
            return self.holds(requirement, True, "", "")
        return self.holds(requirement, False, *contrast(expected, actual), at)
