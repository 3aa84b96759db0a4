"""A scenario's handle on one session."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dsh_fake_llm import Gate, Reply
from dsh_tck.core import transcript as seen
from dsh_tck.core.prompt import PLAIN_TEXT, Prompt
from dsh_tck.core.wire import Frame
from dsh_tck.drive.driver import Untested
from dsh_tck.drive.requests import Delivery, Requests
from dsh_tck.judge.missing import is_stranded
from dsh_tck.judge.rules.records import Turn
from dsh_tck.judge.rules.rpc import Id
from dsh_tck.judge.rules.session import SessionRules
from dsh_tck.judge.state import PromptState, SessionState

Owner = TypeVar("Owner", bound=Requests)


@dataclass(frozen=True)
class Run:
    """The prompts that one `settled()` waited for."""

    prompts: list[PromptState]

    @property
    def turns(self) -> list[Turn]:
        """In the order in which they ran."""
        return sorted({prompt.turn for prompt in self.prompts if prompt.turn}, key=lambda turn: turn.at)

    @property
    def answers(self) -> list[str]:
        """As a client reads them: the text of each turn's last assistant message."""
        return [turn.messages[-1].text if turn.messages else "" for turn in self.turns]

    @property
    def outcomes(self) -> list[str | None]:
        return [turn.outcome for turn in self.turns]


class SessionOf(Generic[Owner]):
    def __init__(self, server: Owner, session_id: str) -> None:
        self.server, self.id, self.tools = server, session_id, server.tools
        self._driver, self._process = server.driver, server.driver.program.state

    @property
    def observed(self) -> SessionRules:
        return self._process.rules.session(self.id)

    @property
    def unsettled(self) -> list[PromptState]:
        return self._process.sessions.get(self.id, SessionState()).unsettled

    async def send(
        self,
        *replies: Reply,
        text: str | Sequence[str] = PLAIN_TEXT,
        more_blocks: Sequence[Frame] = (),
        request_id: Id | None = None,
        via: Delivery | None = None,
    ) -> PromptState:
        """Sends a prompt that the model answers with these replies. Waits for nothing."""
        if reason := self.server.facts.no_turns_because:
            raise Untested(reason)
        prompt = Prompt.of([text] if isinstance(text, str) else text, replies)
        return self.submit(prompt, more_blocks=more_blocks, request_id=request_id, via=via)

    def submit(
        self,
        prompt: Prompt,
        *,
        more_blocks: Sequence[Frame] = (),
        request_id: Id | None = None,
        via: Delivery | None = None,
    ) -> PromptState:
        state = self._driver.script(prompt, self.id)
        blocks = [*({"type": "text", "text": text} for text in prompt.texts), *more_blocks]
        params = {"sessionId": self.id, "contentBlocks": blocks}
        self.server.request("session/prompt", params, request_id=request_id, via=via)
        return state

    def expect_prompt(self, prompt: Prompt) -> PromptState:
        """Scripts the model for a prompt that this session is going to run without being sent it."""
        return self._driver.script(prompt, self.id, is_sent=False)

    def withdraw(self, prompt: PromptState) -> None:
        self._driver.record(seen.Withdrawn(prompt.number))

    async def run(self, *replies: Reply, text: str | Sequence[str] = PLAIN_TEXT) -> PromptState:
        prompt = await self.send(*replies, text=text)
        await self.settled()
        return prompt

    async def acknowledged(self, prompt: PromptState) -> None:
        """Waits for the response while the model is held. The server then has the prompt for certain."""
        assert prompt.call is not None
        await self._driver.wait(seen.ForResponse(prompt.call.at, "at-once"))

    async def reached(self, gate: Gate) -> None:
        """Waits until the model holds a reply of this session, or of a child, at the gate."""
        await self.until(lambda: gate.is_reached, "the model request that it holds")

    async def until(self, condition: Callable[[], bool], what: str) -> None:
        """Waits for something that must happen before the session's work can end."""
        await self._driver.wait(seen.ForSession(self.id, until_idle=False), condition)
        if not condition():
            await self.settled()
            raise Untested(f"the turn ended without {what}")

    async def settled(self, leeway: seen.Leeway = "none") -> Run:
        """Opens this session's gates and waits for all its work, which is then held to its scripts."""
        family = (relative for prompt in self.unsettled for relative in prompt.family())
        for gate in filter(None, (reply.hold for relative in family for reply in relative.prompt.replies)):
            gate.open()
        wait = seen.ForSession(self.id, until_idle=True)
        await self._driver.wait(wait, self._is_stranded)
        wakes_left = len(self.unsettled)
        while self._is_stranded():
            if not wakes_left:
                raise Untested("no further prompt frees the session's queue")
            wakes_left -= 1
            await self.send(Reply("Woken."))  # the rules have reported it; another prompt frees the queue
            await self._driver.wait(wait, self._is_stranded)
        run = Run(self.unsettled)
        self._driver.record(seen.Settled(self.id, leeway))
        return run

    def _is_stranded(self) -> bool:
        return is_stranded(self._process, self.id)
