"""A folder of snapshots, with its remembered options and the user's scenario files.

Invariant: a file is written or deleted only if it does not exist, or has been read as one of ours.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from dsh_spec.writing import replacing
from dsh_tck.config.files import read_text
from dsh_tck.config.toml_file import read_toml
from dsh_tck.config.validation import load_schema, validate
from dsh_tck.core.errors import UsageError
from dsh_tck.scenario_file.loading import is_scenario_file
from dsh_tck.snapshot.trace import Trace

SUFFIX = ".trace"
OPTIONS_FILE, OPTIONS_VERSION = "snapshots.toml", 1


def _read(path: Path) -> Trace | None:
    if not path.is_file():
        return None
    return Trace.parse(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


class Folder:
    def __init__(self, path: Path, ignore: Sequence[str] = (), skip: Sequence[str] = ()) -> None:
        """Reads everything now, so that bad input costs no run."""
        self.path, self._options = path, path / OPTIONS_FILE
        self._files = sorted(path.iterdir()) if path.exists() else []
        self._paths = {unquote(file.stem): file for file in self._files if file.suffix == SUFFIX}
        self.stored = {name: trace for name, file in self._paths.items() if (trace := _read(file))}
        self._remembered = self._read_options()
        self.ignored = list(dict.fromkeys([*self._remembered["ignore"], *ignore]))
        self.skipped = list(dict.fromkeys([*self._remembered["skip"], *skip]))

    def _read_options(self) -> dict[str, Sequence[str]]:
        if not self._options.exists():
            return {"ignore": (), "skip": ()}
        document = read_toml(self._options)
        validate(document, load_schema("snapshots"))
        return {key: document.data.get(key, ()) for key in ("ignore", "skip")}

    @property
    def scenario_files(self) -> list[Path]:
        return list(filter(is_scenario_file, self._files))

    def path_of(self, name: str) -> Path:
        """Quoted, so that no scenario's id leads out of the folder."""
        return self._paths.get(name, self.path / f"{quote(name, safe='')}{SUFFIX}")

    def check_names(self, names: Iterable[str]) -> None:
        seen: set[str] = set()
        for name in names:
            if name.casefold() in seen:  # as on macOS and Windows
                raise UsageError(f"two scenarios would share {self.path_of(name)}; give yours another id")
            seen.add(name.casefold())
            if name not in self.stored and os.path.lexists(self.path_of(name)):
                raise UsageError(f"{self.path_of(name)} is not a snapshot; move it out of the way")

    def update(self, traces: Mapping[str, Trace], stale: Iterable[str]) -> None:
        """Also remembers this run's options."""
        with replacing() as replacement:
            for name, trace in traces.items():
                if trace != self.stored.get(name):
                    replacement.write(self.path_of(name), trace.render())
            for name in stale:
                replacement.remove(self._paths[name])
            if options := self._options_with_the_new():
                replacement.write(self._options, options)

    def _options_with_the_new(self) -> str | None:
        """The file keeps its comments."""
        import tomlkit

        chosen = {"ignore": self.ignored, "skip": self.skipped}
        new = {key: [x for x in items if x not in self._remembered[key]] for key, items in chosen.items()}
        if not any(new.values()):
            return None
        exists = self._options.exists()
        document = tomlkit.parse(read_text(self._options) if exists else f"version = {OPTIONS_VERSION}\n")
        for key, items in new.items():
            if items:
                document.setdefault(key, []).extend(items)
        return tomlkit.dumps(document)
