"""Holds a recording against its folder, updates the folder, and says how it went."""

from collections.abc import Iterator

from click import style

from dsh_tck.core.text import one_line
from dsh_tck.snapshot.changes import Change, distinct, examples, summary
from dsh_tck.snapshot.folder import Folder
from dsh_tck.snapshot.recorder import Recording

_COLOUR_OF_SIGN = {"+": "green", "-": "red", "@": "cyan"}


def _line(word: str, text: str, colour: str) -> str:
    return f"{style(word.ljust(10), fg=colour)} {one_line(text)}"


class SnapshotCheck:
    def __init__(self, folder: Folder, recording: Recording, *, is_filtered: bool) -> None:
        self._folder, self._recording = folder, recording
        traces, stored = recording.traces, folder.stored
        self.missing = [name for name in traces if name not in stored]
        made = {*traces, *recording.unfinished, *recording.unmet}
        played = recording.skipped if is_filtered else stored
        self.stale = [name for name in stored if name not in made and name in played]
        self.changes = {
            name: Change(old, new)
            for name, new in traces.items()
            if name in stored and (old := stored[name].without(folder.ignored)) != new
        }

    @property
    def is_complete(self) -> bool:
        """A run with nothing to compare is never a pass."""
        recording = self._recording
        return bool(recording.traces) and not (
            recording.unfinished or recording.unmet or recording.objections
        )

    @property
    def holds(self) -> bool:
        return self.is_complete and not (self.missing or self.stale or self.changes)

    def update(self) -> bool:
        """Returns whether it did. A scenario with no trace keeps its snapshot, and none is deleted then."""
        if self._recording.objections or not self._recording.traces:
            return False
        self._folder.update(self._recording.traces, self.stale if self.is_complete else ())
        return True

    def render(self, *, updated: bool) -> Iterator[str]:
        shared = distinct(self.changes)
        yield from map(one_line, summary(shared, len(self._recording.traces)))
        for name, hunks in ({} if updated else examples(self.changes, shared)).items():
            yield "\n" + style(one_line(f"--- {self._folder.path_of(name)}"), bold=True)
            yield from (style(one_line(line), fg=_COLOUR_OF_SIGN.get(line[0])) for line in hunks)
        yield from [""] * bool(self.changes)
        yield from self._scenario_lines(updated)
        yield self._verdict(updated)

    def _scenario_lines(self, updated: bool) -> Iterator[str]:
        recording, path_of = self._recording, self._folder.path_of
        for name in self.missing:
            yield _line("new" if updated else "missing", str(path_of(name)), "green" if updated else "red")
        for name in self.stale:
            why = recording.skipped.get(name, "no scenario makes it")
            yield _line(
                "removed" if updated and self.is_complete else "stale", f"{path_of(name)}: {why}", "red"
            )
        for name, why in recording.skipped.items():
            if name not in self.stale:
                yield _line("skipped", f"{name}: {why}", "yellow")
        for why in dict.fromkeys(recording.unfinished.values()):
            names = ", ".join(name for name, reason in recording.unfinished.items() if reason == why)
            yield _line("unfinished", f"{names}: {why}", "red")
        for name, why in recording.unmet.items():
            yield _line("failed", f"{name}: {why}", "red")
        for objection in recording.objections:
            yield _line("objection", objection, "red")
        for note in recording.notes:
            yield _line("note", note, "yellow")

    def _verdict(self, updated: bool) -> str:
        recording = self._recording
        counts = {
            "unchanged": len(recording.traces) - len(self.missing) - len(self.changes),
            "updated" if updated else "changed": len(self.changes),
            "new" if updated else "missing": len(self.missing),
            "removed" if updated and self.is_complete else "stale": len(self.stale),
            "skipped": len(recording.skipped),
            "unfinished": len(recording.unfinished),
            "failed": len(recording.unmet),
        }
        tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        if recording.objections:
            word, advice = "FAILED", " The server lacks what the settings require, so no file was changed."
        elif recording.unmet:
            word, advice = "FAILED", " `dsh-tck run --scenario FILE` shows the frames."
        elif not self.is_complete:
            word, advice = "INCOMPLETE", " `dsh-tck run` explains a hang; --skip leaves a scenario out."
        elif updated or self.holds:
            word, advice = "RECORDED" if updated else "SAME", ""
        else:
            word, advice = "DIFFERENT", " If that is intended, run again with --update."
        text = one_line(f"{word} on revision {recording.revision}: {tally}.{advice}")
        return style(text, fg="red" if advice else "green", bold=True)
