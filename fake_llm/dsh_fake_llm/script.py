"""What the fake is told to say: scripts, their replies, faults and gates."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import anyio

from dsh_fake_llm.spellings import SPELLINGS

if TYPE_CHECKING:
    from dsh_fake_llm.exchange import Exchange


class Gate:
    """Holds a reply until it is opened. It can be made before an event loop runs."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._reached = anyio.Event()
        self._opened = anyio.Event()

    def __repr__(self) -> str:
        return f"Gate({self.name!r})"

    @property
    def is_reached(self) -> bool:
        return self._reached.is_set()

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    async def reached(self) -> None:
        await self._reached.wait()

    async def opened(self) -> None:
        await self._opened.wait()

    def reach(self) -> None:
        """Called by the fake when a reply arrives here."""
        self._reached.set()

    def open(self) -> None:
        self._opened.set()


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str | Mapping[str, object] = "{}"
    """A str is sent raw, even if it is not JSON."""
    id: str | None = None
    """None: the fake issues a unique id."""
    fragments: int = 1
    repeat: Literal["omit", "same", "empty", "null"] = "omit"
    """How later deltas carry the id and name. Chat completions only."""

    def __post_init__(self) -> None:
        _require_at_least(1, fragments=self.fragments)

    @property
    def raw_arguments(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(dict(self.arguments), ensure_ascii=False)

    @property
    def argument_pieces(self) -> list[str]:
        raw, count = self.raw_arguments, self.fragments
        return [raw[len(raw) * n // count : len(raw) * (n + 1) // count] for n in range(count)]


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    """Read from the cache, on top of `input_tokens`."""


@dataclass(frozen=True)
class Status:
    """An HTTP error in place of a stream."""

    code: int
    message: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, hash=False)
    echo_key: bool = False
    """The error message quotes the key that the request carried."""
    is_html: bool = False
    """The body is a proxy's page, not the API's JSON."""

    def __post_init__(self) -> None:
        _require_at_least(200, code=self.code)


Fault = (
    Status
    | Literal["reset-before", "reset", "truncate", "malformed", "error-event", "no-finish-reason"]
    | Literal["content-filter", "out-of-resources"]
)


@dataclass(frozen=True)
class Reply:
    """One answer of the model. docs/fake-llm.md describes each member."""

    text: str | Sequence[str] = ()
    reasoning: str | Sequence[str] = ()
    calls: Sequence[ToolCall] = ()
    interleave: bool = False
    length: bool = False
    usage: Usage | None = None
    hold: Gate | None = None
    hold_after: int | None = None
    split: int | None = None
    chunk_per_event: bool = False
    comments: bool = False
    crlf: bool = False
    fault: Fault | None = None
    times: int = 1
    spelling: Sequence[str] = ()

    def __post_init__(self) -> None:
        if unknown := [name for name in self.spelling if name not in SPELLINGS]:
            raise ValueError(f"spelling must be a list of {', '.join(SPELLINGS)}; {unknown[0]!r} is none")
        _require_at_least(1, split=self.split, times=self.times)
        _require_at_least(0, hold_after=self.hold_after)

    @property
    def text_deltas(self) -> Sequence[str]:
        return _deltas(self.text)

    @property
    def reasoning_deltas(self) -> Sequence[str]:
        return _deltas(self.reasoning)

    @property
    def full_text(self) -> str:
        return "".join(self.text_deltas)

    @property
    def full_reasoning(self) -> str:
        return "".join(self.reasoning_deltas)

    @property
    def fails(self) -> bool:
        return self.fault is not None or not (
            any(self.text_deltas) or any(self.reasoning_deltas) or self.calls or self.length
        )


@dataclass(eq=False)
class Script:
    """The replies to one prompt."""

    prompt: str
    replies: Sequence[Reply]
    marker: str | None = None
    """From `new_marker()` and contained in the prompt. When set, it is matched in place of the text."""
    is_child: bool = False
    """The prompt is delegated, so its requests may have a shape of their own."""
    is_numbered: bool = False
    """Every request that holds the prompt gets the first reply, with a last delta that no other gets.

    The answer that the server then shows tells which request was the conversation.
    """
    is_partial: bool = False
    """The prompt may be any part of what the user says. Only a strict fake asks for more than that."""
    further_blocks: Sequence[str] = ()
    """Those that follow the prompt in its message. A server may join them to it."""
    exchanges: "list[Exchange]" = field(init=False, default_factory=list, repr=False)
    """Without side requests."""
    served: set[int] = field(init=False, default_factory=set, repr=False)
    """The positions in `replies` of those that have been used."""

    @property
    def unused(self) -> list[Reply]:
        return [reply for position, reply in enumerate(self.replies) if position not in self.served]


def _deltas(content: str | Sequence[str]) -> Sequence[str]:
    return (content,) if isinstance(content, str) else content


def _require_at_least(least: int, **members: int | None) -> None:
    for name, value in members.items():
        if value is not None and value < least:
            raise ValueError(f"{name} must be at least {least}, not {value}")
