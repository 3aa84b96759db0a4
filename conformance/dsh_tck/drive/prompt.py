"""A prompt with its script, and the tool calls that carry an expectation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dsh_fake_llm import Exchange, Reply, Script, ToolCall, new_marker
from dsh_tck.core.wire import has_surrogate
from dsh_tck.judge.rules.records import ToolUse, Turn
from dsh_tck.judge.rules.rpc import Call

MARKER = "{marker}"
PLAIN_TEXT = f"Case {MARKER}: please answer."


@dataclass(eq=False)
class Prompt:
    texts: list[str]
    script: Script
    root: str = ""
    """The session that the client prompted. For a child's prompt, the top of its family."""
    session: str | None = None
    """None for a child that has not shown itself."""
    call: Call | None = None
    turn: Turn | None = None
    is_delegated: bool = False
    is_sound: bool = True
    """False once its turn has gone wrong: what the history holds of it is then beside the point."""

    @classmethod
    def of(cls, texts: Sequence[str], replies: Sequence[Reply]) -> "Prompt":
        """A text that holds `{marker}` is bound to its replies by a new marker; others by their words."""
        marked = next((index for index, text in enumerate(texts) if MARKER in text), None)
        marker = None if marked is None else new_marker()
        filled = [text.replace(MARKER, marker) if marker else text for text in texts]
        return cls(filled, Script(filled[marked or 0], replies, marker))

    @property
    def key(self) -> str:
        """What identifies the prompt in a frame or a history."""
        return self.script.marker or self.script.prompt

    @property
    def refused(self) -> bool:
        return self.call is not None and self.call.refused

    @property
    def exchanges(self) -> list[Exchange]:
        scripted = [exchange for exchange in self.script.exchanges if exchange.kind == "scripted"]
        # Until the fake has been told that the server offers tools, it may take an errand for the first step.
        if any(exchange.step == 1 and exchange.request.tools for exchange in scripted):
            return [e for e in scripted if e.step > 1 or e.request.tools or e.is_forgotten]
        return scripted

    @property
    def delivered(self) -> list[Exchange]:
        """For each step, the exchange whose reply was good."""
        return list({e.step: e for e in self.exchanges if not e.reply.fails}.values())

    @property
    def has_surrogate(self) -> bool:
        deltas = (d for r in self.script.replies for d in (*r.text_deltas, *r.reasoning_deltas))
        return has_surrogate(self.texts) or has_surrogate(deltas)

    def family(self) -> Iterator["Prompt"]:
        """This prompt, and those that its script delegates, at any depth."""
        yield self
        for reply in self.script.replies:
            for call in reply.calls:
                if isinstance(call, Delegation):
                    yield from call.child.family()

    def issued_calls(self) -> Iterator[tuple[Exchange, ToolCall, ToolCall, ToolUse | None]]:
        """Each call that the server had to run: as scripted, as issued, and as the server announced it."""
        uses = list(self.turn.tools) if self.turn else []
        for exchange in self.delivered:
            for scripted, issued in zip(exchange.reply.calls, exchange.calls, strict=True):
                if not exchange.reply.length:
                    use = next((use for use in uses if use.id == issued.id), None)
                    uses = [other for other in uses if other is not use]
                    yield exchange, scripted, issued, use


@dataclass(frozen=True)
class Command(ToolCall):
    """A call to the shell that is valid, and so is no error."""

    prints: str = ""


@dataclass(frozen=True)
class InvalidCall(ToolCall):
    """A call to a known tool whose arguments are an object that does not fit it."""


@dataclass(frozen=True)
class Delegation(ToolCall):
    child: Prompt = field(kw_only=True)
