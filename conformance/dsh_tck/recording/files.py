"""The files that a user has named, with the logs of their children, and the revision that they are of."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

import dsh_spec
from dsh_spec import Spec
from dsh_tck.core.errors import UsageError
from dsh_tck.judge.detection import Detection, Evidence, detect
from dsh_tck.recording.children import Log, Relatives
from dsh_tck.recording.source import Source, open_source
from dsh_tck.recording.survey import survey


class Files:
    def __init__(self, names: Sequence[str], read_once: dict[str, Source]) -> None:
        self._read_once = read_once
        self.parents: dict[str, str | None] = dict.fromkeys(names)
        """By the name of each file; for a child's log, the id of its parent."""
        self.evidence: dict[str, list[Evidence]] = {}
        self.is_transcript = self.has_recording = self.has_capture = False
        real_paths, relatives = set(map(os.path.realpath, names)), Relatives()
        for name in list(self.parents):
            with self.open(name) as source:
                self._survey(source)
            header = None if name in read_once else source.log
            for path, parent in relatives.descendants(Log(Path(name), header)) if header else ():
                if (real_path := os.path.realpath(path)) not in real_paths:
                    real_paths.add(real_path)
                    self.parents[str(path) if os.path.isabs(name) else os.path.relpath(path)] = parent

    def _survey(self, source: Source) -> None:
        if source.is_transcript and len(self.parents) > 1:
            raise UsageError(f"{source.name} is the transcript of a whole run; check it on its own")
        self.is_transcript = source.is_transcript
        self.has_recording |= source.is_recording
        self.has_capture |= not (source.is_recording or source.log)
        self.evidence[source.name] = [] if source.is_transcript else survey(source)

    def open(self, name: str) -> AbstractContextManager[Source]:
        return nullcontext(self._read_once[name]) if name in self._read_once else open_source(name)

    def sources(self) -> Iterator[Source]:
        """Each is open until the next."""
        for name in self.parents:
            with self.open(name) as source:
                yield source

    def revision(self, given: Spec | None) -> tuple[Spec, Detection]:
        everything = [item for found in self.evidence.values() for item in found]
        detection = detect(everything, given.revision if given else None)
        own = {name: detect(found) for name, found in self.evidence.items() if found}
        if given is None and detection.differences and len({each.nearest for each in own.values()}) > 1:
            examples = {each.nearest: name for name, each in own.items()}
            mix = ", ".join(f"{name} looks like {revision}" for revision, name in examples.items())
            raise UsageError(
                f"the files are of different revisions ({mix}): check them apart, or give --revision"
            )
        return given or dsh_spec.load(detection.nearest), detection


@contextmanager
def open_files(names: Sequence[str]) -> Iterator[Files]:
    with ExitStack() as stack:
        stdin_or_pipes = {
            name: stack.enter_context(open_source(name)) for name in names if not os.path.isfile(name)
        }
        yield Files(names, stdin_or_pipes)
