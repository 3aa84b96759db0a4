"""A prompt with the model's replies to it, and the tool calls whose result is known in advance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dsh_fake_llm import Reply, Status, ToolCall, new_marker
from dsh_tck.core.wire import has_surrogate, show

MARKER = "{marker}"
PLAIN_TEXT = f"Case {MARKER}: please answer."


@dataclass(frozen=True, eq=False)
class Prompt:
    texts: Sequence[str]
    replies: Sequence[Reply]
    marker: str | None = None
    is_numbered: bool = False
    """Each model request gets an answer of its own, which shows which of them is the conversation."""

    @classmethod
    def of(cls, texts: Sequence[str], replies: Sequence[Reply]) -> "Prompt":
        """A text that holds `{marker}` is bound to its replies by a new marker; others by their words."""
        if not any(MARKER in text for text in texts):
            return cls(texts, replies)
        marker = new_marker()
        return cls([text.replace(MARKER, marker) for text in texts], replies, marker)

    @property
    def text(self) -> str:
        """The block that the fake looks for."""
        return next(text for text in self.texts if self.marker is None or self.marker in text)

    @property
    def key(self) -> str:
        """What identifies the prompt in a frame or a history."""
        return self.marker or self.text

    @cached_property
    def has_surrogate(self) -> bool:
        deltas = (delta for reply in self.replies for delta in (*reply.text_deltas, *reply.reasoning_deltas))
        return has_surrogate(self.texts) or has_surrogate(deltas)

    def all_texts(self) -> Iterator[str]:
        yield from self.texts
        for reply in self.replies:
            yield from (reply.full_text, reply.full_reasoning, *(call.raw_arguments for call in reply.calls))

    def children(self) -> Iterator["Prompt"]:
        return (call.child for reply in self.replies for call in reply.calls if isinstance(call, Delegation))


@dataclass(frozen=True)
class Command(ToolCall):
    """A call to the shell that is valid, and so is no error."""

    prints: str = ""


@dataclass(frozen=True)
class ConfinedCommand(ToolCall):
    """A call to the shell from a user's scenario. That is confined, so the server may refuse it."""

    prints: str = ""


@dataclass(frozen=True)
class InvalidCall(ToolCall):
    """A call to a known tool whose arguments are an object that does not fit it."""


@dataclass(frozen=True)
class Delegation(ToolCall):
    child: Prompt = field(kw_only=True)


def describe_reply(reply: Reply) -> str:
    parts = []
    if reply.full_text:
        parts.append(f"text {show(reply.full_text, 60)}")
    if reply.full_reasoning:
        parts.append("reasoning")
    parts += [f"call {call.name}" for call in reply.calls[:5]]
    if reply.length:
        parts.append("length stop")
    if reply.fault is not None:
        parts.append(f"status {reply.fault.code}" if isinstance(reply.fault, Status) else reply.fault)
    return ", ".join(parts) or "no content"
