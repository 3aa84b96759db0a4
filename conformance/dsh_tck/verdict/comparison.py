"""What a baseline says of a report."""

from dataclasses import dataclass, field, replace

from dsh_tck.config.baseline_file import Kind


@dataclass(frozen=True)
class Item:
    status: Kind
    requirement: str
    """Empty for a skip."""
    scenario: str
    """Empty for an untested requirement."""
    detail: str
    reason: str = ""
    """The one that the baseline gives."""
    entry: int | None = None
    """Which `[[known]]` table of the file, from 1."""

    def under(self, entry: int, reason: str) -> "Item":
        return replace(self, entry=entry, reason=reason)

    def __str__(self) -> str:
        return f"{' in '.join(filter(None, (self.requirement, self.scenario)))}: {self.detail}"


@dataclass(frozen=True)
class Comparison:
    path: str
    known: list[Item] = field(default_factory=list)
    new: list[Item] = field(default_factory=list)
    stale: list[Item] = field(default_factory=list)
    warnings: list[Item] = field(default_factory=list)
    """Not listed, but of a level that does not decide the verdict."""

    @property
    def holds(self) -> bool:
        return not self.new and not self.stale
