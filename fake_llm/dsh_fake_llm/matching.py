"""Finds the scripts' prompts in a history.

Only user messages are searched, latest first. Adjacent user messages form a run, because servers put
context beside a prompt. In a run, a marker or a whole block outranks text that merely contains a prompt.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dsh_fake_llm.request import Message
from dsh_fake_llm.script import Script

_MARKER = re.compile(r"tck-\d{1,12}-x")
_marker_numbers = itertools.count(1)


def new_marker() -> str:
    """A marker that no other script in this process has, and that is no part of another marker."""
    return f"tck-{next(_marker_numbers)}-x"


def markers_in(text: str) -> list[str]:
    return _MARKER.findall(text)


def json_spellings(text: str) -> list[str]:
    """The text as it stands between the quotes of a JSON string."""
    return [json.dumps(text, ensure_ascii=flag)[1:-1] for flag in (False, True)]


@dataclass(frozen=True)
class Match:
    scripts: Sequence[Script]
    """More than one when scripts have the same prompt text."""
    position: int
    """Of the message in the history."""
    block: str
    rival: str | None = None
    """Another prompt that the same block contains."""

    @property
    def script(self) -> Script:
        return self.scripts[0]

    @property
    def is_whole(self) -> bool:
        return self.block == self.script.prompt

    @property
    def is_certain(self) -> bool:
        """Whether the block can mean no other prompt."""
        script = self.script
        return bool(script.marker) or script.is_partial or self.block.strip() == script.prompt.strip()

    @property
    def is_posed(self) -> bool:
        """Whether any text around the prompt looks like a server's wrapping, and not like a longer prompt."""
        if self.is_certain:
            return True
        prompt = re.escape(self.script.prompt)
        set_apart = rf"(?:^|[>:\]\uff1a])[ \t]*{prompt}[ \t\r]*(?:$|<)"
        joined_on = rf"\A{prompt}[A-Z\[]"  # some servers join blocks with no separator
        return re.search(f"{set_apart}|{joined_on}", self.block, re.MULTILINE) is not None

    @property
    def starts_a_line(self) -> bool:
        """Whether the prompt starts its block or has lines of its own there."""
        prompt = self.script.prompt
        return self.block.startswith(prompt) or f"\n{prompt}\n" in f"{self.block}\n"


class Prompts:
    def __init__(self) -> None:
        self._by_marker: dict[str, Script] = {}
        self._by_text: dict[str, list[Script]] = {}
        self._first_of_joined: dict[str, str] = {}
        """By the blocks of a prompt that has several, without white space."""

    def add(self, script: Script) -> None:
        if script.marker is None:
            self._by_text.setdefault(script.prompt, []).append(script)
            if script.further_blocks:
                self._first_of_joined[_squeezed(script.prompt, *script.further_blocks)] = script.prompt
        elif not _MARKER.fullmatch(script.marker):
            raise ValueError(f"{script.marker!r} was not made by new_marker()")
        elif self._by_marker.setdefault(script.marker, script) is not script:
            raise ValueError(f"two scripts have the marker {script.marker}")

    def matches(self, messages: Sequence[Message]) -> Iterator[Match]:
        """Latest first, and lazily: most requests are settled by the first."""
        latest_first = range(len(messages) - 1, -1, -1)
        for role, positions in itertools.groupby(latest_first, lambda position: messages[position].role):
            if role == "user":
                yield from self._in_run([(position, messages[position]) for position in positions])

    def _in_run(self, run: list[tuple[int, Message]]) -> Iterator[Match]:
        is_settled = False
        for position, message in run:
            for match in self._certain(position, message):
                is_settled = True
                yield match
        if not is_settled and self._by_text:
            for position, message in run:
                for block in reversed(message.texts):
                    yield from self._contained(position, block)

    def _certain(self, position: int, message: Message) -> Iterator[Match]:
        if self._by_text and len(message.texts) > 1 and (scripts := self._by_text.get(message.text)):
            yield Match(scripts, position, message.text)
            return
        for block in reversed(message.texts):
            first = self._first_of_joined.get(_squeezed(block), block) if self._first_of_joined else block
            if scripts := self._by_text.get(block) or self._by_text.get(first):
                yield Match(scripts, position, block)
            for marker in dict.fromkeys(reversed(markers_in(block))):
                if script := self._by_marker.get(marker):
                    yield Match((script,), position, block)

    def _contained(self, position: int, block: str) -> Iterator[Match]:
        found = [prompt for prompt in self._by_text if prompt.strip() and holds_words(block, prompt)]
        if found:
            longest = max(found, key=len)
            rival = next((prompt for prompt in found if prompt not in longest), None)
            yield Match(self._by_text[longest], position, block, rival)


def _squeezed(*texts: str) -> str:
    return "".join("".join(texts).split())


def holds_words(block: str, prompt: str) -> bool:
    """Whether the block contains the prompt, other than as `hi` is in `this`."""
    if prompt not in block:
        return False
    # A capital does not continue a word: it may start a block that was joined on with no separator.
    before = "(?<![A-Za-z0-9])" if re.match("[a-z0-9]", prompt) else ""
    after = "(?![a-z0-9])" if re.match("[A-Za-z0-9]", prompt[-1]) else ""
    return re.search(before + re.escape(prompt) + after, block) is not None
