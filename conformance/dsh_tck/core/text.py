"""Keeps text from a server or a user from acting on whatever displays it."""

import re
from collections.abc import Sequence

MAX_LISTED = 8

# Controls but the line feed, characters that reorder or break a line, surrogates, and what XML forbids.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# What a CI runner obeys in a log. `::` must open the line, but wrapping can move any word there.
_LOG_COMMAND = re.compile(r"(?<!\S):(?=:[A-Za-z-]+(?:::|\s|$))|#(?=#(?:vso|teamcity)?\[)")


def spelt_out(text: str) -> str:
    """Writes each unsafe character as an escape. Line feeds stay."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def visible(text: str) -> str:
    """For whatever may end up in a terminal or a log."""
    return spelt_out(_LOG_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", text))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_LISTED]) + f", and {len(names) - MAX_LISTED} more" * (len(names) > MAX_LISTED)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
