"""What a transcript has shown so far of one process: its prompts, their model requests and their turns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_fake_llm import ToolCall
from dsh_tck.core.prompt import Delegation, Prompt
from dsh_tck.core.transcript import ModelRequest
from dsh_tck.judge.rules import Rules
from dsh_tck.judge.rules.records import ToolUse, Turn, UserMessage
from dsh_tck.judge.rules.rpc import Call


class IssuedCall(NamedTuple):
    """A call that the server had to run."""

    exchange: ModelRequest
    scripted: ToolCall
    issued: ToolCall
    use: ToolUse | None
    """As the server announced it."""


@dataclass(eq=False)
class PromptState:
    prompt: Prompt
    number: int
    root: str | None
    """The session that the client prompted. For a child's prompt, the top of its family."""
    session: str | None
    """None for a child that has not shown itself."""
    is_delegated: bool = False
    children: dict[str, "PromptState"] = field(default_factory=dict)
    """By key."""
    call: Call | None = None
    turn: Turn | None = None
    printed: str = ""
    """The stdout of a headless command."""
    requests: list[ModelRequest] = field(default_factory=list)
    """Every model request that holds the prompt, side requests included."""
    reply_state: str = ""
    """Of the latest scripted reply: `held`, `sent` or `hung-up`."""
    is_sound: bool = True
    """False once its turn has gone wrong: what the history holds of it is then beside the point."""

    @property
    def refused(self) -> bool:
        return self.call is not None and self.call.refused

    @property
    def exchanges(self) -> list[ModelRequest]:
        """The attempts at the steps of its turn."""
        scripted = [exchange for exchange in self.requests if exchange.kind == "scripted"]
        first_steps = [exchange for exchange in scripted if exchange.step == 1]
        if len(first_steps) < 2:
            return scripted
        return self._conversation(first_steps) + [exchange for exchange in scripted if exchange.step > 1]

    def _conversation(self, candidates: list[ModelRequest]) -> list[ModelRequest]:
        """Those whose answer the server showed; failing that, those that offer tools; else all."""
        if self.prompt.is_numbered:
            said = self.printed + "".join(m.text for m in (self.turn.messages if self.turn else ()))
            if shown := [e for e in candidates if e.reply.text_deltas[-1].strip() in said]:
                return shown
        if len({exchange.shape for exchange in candidates}) == 1:
            return candidates
        return [exchange for exchange in candidates if exchange.request.tools] or candidates

    @property
    def is_in_doubt(self) -> bool:
        """Whether the kit cannot tell which of the requests that hold it are its turn."""
        shapes = {exchange.shape for exchange in self.exchanges if exchange.step == 1}
        return len(shapes) > 1 or (not shapes and any(request.kind == "side" for request in self.requests))

    @property
    def delivered(self) -> list[ModelRequest]:
        """For each step, the exchange whose reply was good."""
        return list({e.step: e for e in self.exchanges if not e.reply.fails}.values())

    def family(self) -> Iterator["PromptState"]:
        """This prompt, and those that its script delegates, at any depth."""
        yield self
        for child in self.children.values():
            yield from child.family()

    def issued_calls(self) -> Iterator[IssuedCall]:
        uses = list(self.turn.tools) if self.turn else []
        for exchange in self.delivered:
            for scripted, issued in zip(exchange.reply.calls, exchange.calls, strict=True):
                if not exchange.reply.length:
                    use = next((use for use in uses if use.id == issued.id), None)
                    uses = [other for other in uses if other is not use]
                    yield IssuedCall(exchange, scripted, issued, use)

    def is_shown_by(self, message: UserMessage) -> bool:
        if self.prompt.marker:
            return any(self.prompt.marker in text for text in message.texts)
        has_its_id = self.call is not None and message.id is not None and message.id == self.call.message_id
        return has_its_id or self.prompt.key in message.texts


@dataclass
class SessionState:
    """A session that a scenario prompts."""

    history: list[PromptState] = field(default_factory=list)
    """The prompts whose turns have run, in an earlier process too."""
    unsettled: list[PromptState] = field(default_factory=list)
    turns_settled: int = 0
    has_surrogate: bool = False


@dataclass(eq=False)
class ProcessState:
    number: int
    started_at: int
    party: str
    is_shared: bool
    host: str
    """The scenario that started it, and owns what no other does."""
    rules: Rules
    """For a headless command, they see no line."""
    has_spoken: bool = False
    has_exited: bool = False
    stdout: list[bytes] = field(default_factory=list)
    """Of a headless command."""
    stderr: bytes = b""
    unwritten_from: int | None = None
    prompts: list[PromptState] = field(default_factory=list)
    by_key: dict[str, PromptState] = field(default_factory=dict)
    answered: dict[str, set[str | None]] = field(default_factory=dict)
    """For each scripted text, the root sessions whose families are given it."""
    arrivals: dict[ModelRequest, float] = field(default_factory=dict)
    """Every model request, with its time."""
    sessions: dict[str | None, SessionState] = field(default_factory=dict)
    owners: dict[object, str] = field(default_factory=dict)
    """The scenario of each root session, call and prompt."""

    def owner_of(self, subject: object) -> str | None:
        if isinstance(subject, str) and subject not in self.owners:
            subject = self.rules.family.root_of(subject)
        return self.owners.get(subject)

    def add_prompt(self, prompt: Prompt, root: str | None, owner: str, *, is_delegated: bool) -> PromptState:
        state = PromptState(prompt, len(self.prompts), root, None if is_delegated else root, is_delegated)
        self.prompts.append(state)
        self.by_key[prompt.key], self.owners[state] = state, owner
        for text in filter(None, (reply.full_text for reply in prompt.replies)):
            self.answered.setdefault(text, set()).add(root)
        self.sessions.setdefault(root, SessionState()).has_surrogate |= prompt.has_surrogate
        for child in prompt.children():
            if child.key not in state.children:
                state.children[child.key] = self.add_prompt(child, root, owner, is_delegated=True)
        return state

    def finish(self) -> None:
        """Links what no wait has looked at, so that no outcome depends on when the driver looked."""
        self.rules.finish()
        for session_id in self.sessions:
            if session_id is not None:
                self.link_turns(session_id)
        for prompt in self.prompts:
            list(self.running_children(prompt))

    def link_turns(self, session_id: str) -> None:
        """Finds each unsettled prompt's turn by what its `user/message` shows; failing that, in order."""
        session = self.sessions[session_id]
        unlinked = [prompt for prompt in session.unsettled if not prompt.refused]
        anonymous = []
        for prompt in session.unsettled:
            prompt.turn = None
        for turn in self.rules.session(session_id).turns[session.turns_settled :]:
            shown = [next((p for p in unlinked if p.is_shown_by(message)), None) for message in turn.prompts]
            for prompt in dict.fromkeys(filter(None, shown)):
                prompt.turn = turn
                unlinked.remove(prompt)
            if turn.prompted and not any(shown):
                anonymous.append(turn)
        for prompt, turn in zip(unlinked, anonymous, strict=False):
            prompt.turn = turn

    def running_children(self, parent: PromptState) -> Iterator[PromptState]:
        """The delegated prompts that the server has taken on."""
        for _, scripted, _, use in parent.issued_calls() if parent.children else ():
            if isinstance(scripted, Delegation):
                child = parent.children[scripted.child.key]
                self._link_child(child)
                was_refused = use is None or (use.result is not None and use.result.is_error)
                if child.exchanges or child.session or not was_refused:
                    yield child

    def _link_child(self, child: PromptState) -> None:
        """Finds the session that runs a delegated prompt, whether or not it was announced."""
        if child.session is None:
            taken = {prompt.session for prompt in self.prompts} | self.rules.origins.keys()
            for session in self.rules.sessions.values():
                if session.id not in taken and any(
                    child.prompt.key in t for t in session.inbox.opening_texts
                ):
                    child.session, self.owners[session.id] = session.id, self.owners[child]
                    break
        if child.session is not None:
            child.turn = next(iter(self.rules.session(child.session).turns), None)
