"""What the rules gather about a turn. `at` is always the index of a transcript entry."""

from dataclasses import dataclass, field

from dsh_tck.core.wire import Frame, Json, show


@dataclass(slots=True)
class UserMessage:
    at: int
    id: str | None
    texts: list[str]
    images: list[Json]


@dataclass(slots=True)
class AssistantMessage:
    at: int
    text: str
    reasoning: str
    streamed_text: str
    """The text deltas of the whole step, failed attempts included."""
    streamed_reasoning: str
    calls: list[Frame]
    """Its blocks that are tool calls."""
    id: str | None
    source: Json
    usage: Json
    chunks: list[Frame]
    """Of the whole step. Of a run of text or reasoning deltas, only the first."""


@dataclass(slots=True)
class ToolResult:
    at: int
    is_error: bool
    text: str
    id: str | None


@dataclass(slots=True)
class ToolUse:
    at: int
    id: Json
    name: Json
    arguments: Json
    result: ToolResult | None = None


@dataclass(slots=True, eq=False)
class Turn:
    at: int
    number: int | None
    may_be_unprompted: bool
    """A child or an inbox notice could have woken the session."""
    runs_started: int = 0
    """How often the session had gone from `idle` to `running` before this turn."""
    prompts: list[UserMessage] = field(default_factory=list)
    messages: list[AssistantMessage] = field(default_factory=list)
    tools: list[ToolUse] = field(default_factory=list)
    failed_attempts: int = 0
    idle_at: int | None = None
    """Where an `idle` came while the turn was open."""
    ended_at: int | None = None
    is_past: bool = False
    """It has ended, or the next turn has started."""
    outcome: str | None = None
    error: Json = None

    @property
    def prompted(self) -> bool:
        return bool(self.prompts) or not self.may_be_unprompted

    @property
    def ending(self) -> str:
        return f"{self.outcome} {show(self.error)}" if self.error else str(self.outcome)

    @property
    def over(self) -> bool:
        """Any sign will do, so that no wait depends on one obligation."""
        return self.is_past or self.idle_at is not None
