"""A trace and its stored form: a header, then a heading for each lane with its lines indented."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from dsh_tck.core.errors import UsageError

MAGIC, VERSION = "dsh-tck snapshot ", 1
INDENT = "  "
_REVISION = "revision "


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def type_of(line: str) -> str | None:
    """The first word of a lane's line. A heading has none."""
    return line.split()[0] if line.startswith(INDENT) else None


@dataclass(frozen=True)
class Trace:
    revision: str
    lines: tuple[str, ...]

    def without(self, ignored: Collection[str]) -> "Trace":
        kept = (line for line in self.lines if not ((name := type_of(line)) and matches(name, ignored)))
        return replace(self, lines=tuple(kept))

    def render(self) -> str:
        spaced = (line if type_of(line) else f"\n{line}" for line in self.lines)
        return "\n".join([f"{MAGIC}{VERSION}", f"{_REVISION}{self.revision}", *spaced, ""])

    @classmethod
    def parse(cls, text: str, where: str) -> "Trace | None":
        """None if the text is no snapshot. Blank lines, trailing spaces and `#` comments do not count."""
        stripped = (line.rstrip() for line in text.split("\n"))
        lines = [line for line in stripped if line and not line.startswith("#")]
        if not lines or not lines[0].startswith(MAGIC):
            return None
        if (version := lines[0].removeprefix(MAGIC)) != str(VERSION):
            raise UsageError(f"{where} has version {version}, but this dsh-tck reads {VERSION}; upgrade it")
        if len(lines) < 2 or not lines[1].startswith(_REVISION):
            raise UsageError(f"{where} names no revision on its second line; restore or delete it")
        return cls(lines[1].removeprefix(_REVISION), tuple(lines[2:]))
