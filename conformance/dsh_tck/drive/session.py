"""A scenario's handle on one session."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.wire import Frame
from dsh_tck.drive import debts
from dsh_tck.drive.case import Debt, Untested
from dsh_tck.drive.prompt import PLAIN_TEXT, Prompt
from dsh_tck.judge.oracle import compare_with_script
from dsh_tck.judge.rules.records import Turn
from dsh_tck.judge.rules.rpc import Id
from dsh_tck.judge.rules.session import SessionRules

if TYPE_CHECKING:
    from dsh_tck.drive.server import Delivery, Server


@dataclass(frozen=True)
class Run:
    """The prompts that one `settled()` waited for."""

    prompts: list[Prompt]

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


class Session:
    def __init__(self, server: "Server", session_id: str, history: Sequence[Prompt] = ()) -> None:
        self.server, self.id, self.tools = server, session_id, server.tools
        self._case, self._connection = server.case, server.connection
        self.history = list(history)
        """The prompts whose turns have run, in an earlier process too."""
        self.unsettled: list[Prompt] = []
        self.may_be_refused = False
        self.may_fail = False
        """Its prompts may be refused, or end with an error."""
        self._turns_settled = 0

    @property
    def observed(self) -> SessionRules:
        return self._connection.judge.session(self.id)

    async def send(
        self,
        *replies: Reply,
        text: str | Sequence[str] = PLAIN_TEXT,
        more_blocks: Sequence[Frame] = (),
        request_id: Id | None = None,
        via: "Delivery | None" = None,
    ) -> Prompt:
        """Sends a prompt that the model answers with these replies. Waits for nothing."""
        if reason := self._case.bench.facts.no_turns_because:
            raise Untested(reason)
        prompt = Prompt.of([text] if isinstance(text, str) else text, replies)
        return self.submit(prompt, more_blocks=more_blocks, request_id=request_id, via=via)

    def submit(
        self,
        prompt: Prompt,
        *,
        more_blocks: Sequence[Frame] = (),
        request_id: Id | None = None,
        via: "Delivery | None" = None,
    ) -> Prompt:
        self.expect_prompt(prompt)
        blocks = [*({"type": "text", "text": text} for text in prompt.texts), *more_blocks]
        params = {"sessionId": self.id, "contentBlocks": blocks}
        prompt.call = self.server.request("session/prompt", params, request_id=request_id, via=via)
        return prompt

    def expect_prompt(self, prompt: Prompt) -> Prompt:
        """Scripts the model for a prompt that this session is going to run."""
        prompt.session, prompt.script.expects_tools = self.id, self._case.bench.facts.offers_tools
        for relative in prompt.family():
            relative.root, relative.is_delegated = self.id, relative is not prompt
            self.server.add_prompt(relative)
        self.unsettled.append(prompt)
        return prompt

    async def run(self, *replies: Reply, text: str | Sequence[str] = PLAIN_TEXT) -> Prompt:
        prompt = await self.send(*replies, text=text)
        await self.settled()
        return prompt

    async def acknowledged(self, prompt: Prompt) -> bool:
        """Waits for the response while the model is held. The server then has the prompt for certain."""
        call = prompt.call
        assert call is not None
        expected = "the response while the model's reply is held"
        debt = Debt("prompt.returns-at-once", expected, soft=True, session=self.id, at=call.at)
        await self._case.wait(lambda: (debt,) if call.response is None else ())
        if call.response is not None:
            self._case.exercise(debt.requirement)
        return call.response is not None

    async def reached(self, gate: Gate) -> None:
        """Waits until the model holds a reply of this session, or of a child, at the gate."""
        await self.until(lambda: gate.is_reached, "the model request that it holds")

    async def until(self, condition: Callable[[], bool], what: str) -> None:
        """Waits for something that must happen before the session's work can end."""
        await self._case.wait(lambda: () if condition() else self._unfinished_work())
        if not condition():
            await self.settled()
            raise Untested(f"the turn ended without {what}")

    async def settled(self) -> Run:
        """Opens this session's gates, waits for all its work, and compares each turn with its script."""
        for prompt in self.unsettled:
            for relative in prompt.family():
                for gate in filter(None, (reply.hold for reply in relative.script.replies)):
                    gate.open()
        while True:
            await self._case.wait(lambda: () if self._is_stranded() else self._owed())
            if not self._is_stranded():
                break
            await self.send(Reply("Woken."))  # the rules have reported it; another prompt frees the queue
        prompts, self.unsettled = self.unsettled, []
        turns, self._turns_settled = self.observed.turns[self._turns_settled :], len(self.observed.turns)
        for turn in turns:
            if not turn.may_be_unprompted and all(prompt.turn is not turn for prompt in prompts):
                expected, actual = (
                    "one turn for each prompt",
                    f"turn {turn.number}, which no prompt asked for",
                )
                self._case.check("prompt.turn-each", False, expected, actual, at=turn.at, session=self.id)
        for prompt in sorted(prompts, key=lambda prompt: prompt.turn.at if prompt.turn else 0):
            has_failed = prompt.turn is not None and prompt.turn.outcome in ("error", None)
            if not (prompt.refused and self.may_be_refused) and not (
                self.may_fail and (prompt.refused or has_failed)
            ):
                compare_with_script(self._case, self._connection, prompt, self.history)
            if prompt.turn is not None:
                self.history.append(prompt)
        return Run(prompts)

    def _is_stranded(self) -> bool:
        """Idle after a failed turn with a prompt still queued, and nothing sent since."""
        observed = self.observed
        last = observed.lifecycle.last_turn
        if last is None or last.outcome != "error" or observed.lifecycle.status != "idle":
            return False
        if not observed.inbox.waiting or not self._connection.ledger.has(self.id, "prompt.queue-after-error"):
            return False
        sent = [prompt.call.at for prompt in self.unsettled if prompt.call]
        return bool(sent) and max(sent) < observed.inbox.waiting[-1].at < observed.lifecycle.idle_at

    def _unfinished_work(self) -> Iterator[Debt]:
        debts.link_turns(self.unsettled, self.observed.turns[self._turns_settled :])
        for prompt in self.unsettled:
            if not prompt.refused:
                yield from debts.unfinished_work(self._connection, prompt)

    def _owed(self) -> Iterator[Debt]:
        yield from self._unfinished_work()
        yield from debts.unclosed_session(self._connection, self.observed)
        for prompt in self.unsettled:
            yield from debts.missing_signs(self._connection, prompt)
