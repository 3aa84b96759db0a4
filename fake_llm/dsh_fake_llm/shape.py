"""How a request is shaped: its system prompt, its tools, and what surrounds the prompt.

Texts are compared by the words that they share, never by what the words mean. A system prompt that names
another folder, model or date is therefore still the same one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Script

Placement = Literal["whole", "embedded", "quoted", "absent"]
"""How the prompt sits in its block of text."""

_OPENING_QUOTES = (*"\"'`“„‘‚«»‹「『", "« ", "«\u00a0")  # noqa: RUF001
_WORD = re.compile(r"[^\W\d]+")
_PLAIN_START = re.compile(r"[A-Za-z0-9 -]{1,20}")
_COMPARED_CHARS = 4000  # at each end of a text


@dataclass(frozen=True)
class Shape:
    system: frozenset[str]
    """The words of the system prompt."""
    tools: frozenset[str]
    placement: Placement
    wrapping: frozenset[str]
    """The words around the prompt in its own block."""
    context: frozenset[str]
    """The words of the other blocks that end the request. They may change from one attempt to the next."""
    model: str | None

    @classmethod
    def of(cls, request: Request, script: Script | None) -> "Shape":
        system = list(takewhile(lambda message: message.role == "system", request.messages))
        history = request.messages[len(system) :]
        block = _block_with_prompt(history, script) if script else None
        placement: Placement = "absent"
        wrapping = ""
        if script and block is not None:
            placement, wrapping = _placement(block, script), block.replace(script.prompt, " ")
        closing = takewhile(lambda message: message.role in ("user", "system"), reversed(history))
        return cls(
            system=_words(text for message in system for text in message.texts),
            tools=frozenset(tool.name for tool in request.tools),
            placement=placement,
            wrapping=_words([wrapping]),
            context=_words(text for message in closing for text in message.texts if text != block),
            model=request.model,
        )

    def has_system_of(self, other: "Shape") -> bool:
        return _mostly_shared(self.system, other.system)

    def has_context_of(self, other: "Shape") -> bool:
        return _mostly_shared(self.context, other.context)

    def has_setup_of(self, other: "Shape") -> bool:
        """Whether the system prompt and the tools are the same."""
        return self.has_system_of(other) and _mostly_shared(self.tools, other.tools)

    def is_like(self, other: "Shape") -> bool:
        """Whether this may be a retry of the other, which may change the model and the context."""
        return (
            self.has_setup_of(other)
            and self.placement == other.placement
            and _mostly_shared(self.wrapping, other.wrapping)
        )

    @property
    def traits(self) -> set[tuple[str, str | None]]:
        """All that can set this shape apart from a similar one."""
        return {
            ("model", self.model),
            ("placement", self.placement),
            *(("tool", name) for name in self.tools),
            *(("system", word) for word in self.system),
            *(("text", word) for word in self.wrapping | self.context),
        }


@dataclass(frozen=True)
class Shapes:
    """What is known of a server's requests before it starts."""

    conversation: Shape | None = None
    side: tuple[Shape, ...] = ()
    side_texts: tuple[str, ...] = ()
    """A request is a side request if its model has one of these names, or its system or user text has one."""


def _block_with_prompt(history: Sequence[Message], script: Script) -> str | None:
    """In the latest run of user messages that holds the prompt; there, a whole one comes first."""
    found = None
    for message in reversed(history):
        if message.role != "user":
            if found is not None:
                break
        elif script.prompt in message.texts or script.prompt == message.text:
            return script.prompt
        elif found is None:
            found = next((text for text in message.texts if (script.marker or script.prompt) in text), None)
    return found


def _placement(block: str, script: Script) -> Placement:
    if block == script.prompt:
        return "whole"
    start = block.find(script.prompt)
    if start < 0 and (plain := _PLAIN_START.match(script.prompt)):  # it was escaped or cut short
        start = block.find(plain[0])
    return "quoted" if start > 0 and block.endswith(_OPENING_QUOTES, 0, start) else "embedded"


def _words(texts: Iterable[str]) -> frozenset[str]:
    text = "\n".join(texts)
    if len(text) > 2 * _COMPARED_CHARS:
        text = f"{text[:_COMPARED_CHARS]}\n{text[-_COMPARED_CHARS:]}"
    return _words_in(text)


@lru_cache(maxsize=64)  # each request repeats the system prompt
def _words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))


def _mostly_shared(one: frozenset[str], other: frozenset[str]) -> bool:
    return 2 * len(one & other) >= len(one | other)
