"""Finds and reads scenario files."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from dsh_spec import Spec
from dsh_tck.config.document import Document
from dsh_tck.config.yaml_file import read_yaml
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import Frame
from dsh_tck.drive.server import Server
from dsh_tck.scenario_file.outline import Outline
from dsh_tck.scenario_file.player import Player
from dsh_tck.scenario_file.requirements import REQUIREMENTS
from dsh_tck.scenarios import Scenario

ID_PREFIX = "file."
SUFFIXES = (".yaml", ".yml")


@cache
def scenario_schema() -> Frame:
    schema: Frame = json.loads(Path(__file__).with_name("scenario.schema.json").read_bytes())
    return schema


def scenario_of(document: Document, spec: Spec | None = None) -> Scenario:
    """The scenario of a document that the schema has accepted."""
    outline, data, path = Outline(document, spec), document.data, Path(document.name)

    async def body(server: Server) -> None:
        await Player(outline, server).play()

    return Scenario(
        ID_PREFIX + data.get("id", path.stem),
        data.get("summary", f"Plays {path.name}.").strip(),
        (*outline.tests, "rpc.stays-alive", *REQUIREMENTS),  # it is for the revisions of the first
        body,
        process="exclusive",
        needs=frozenset(data.get("needs", ())),
        unconfined=False,
        runs_turns=bool(outline.tasks),
        calls=frozenset(step["call"] for step in outline.steps if "call" in step and "error" not in step),
    )


def is_scenario_file(path: Path) -> bool:
    """A leading dot marks what editors and archivers leave beside a file."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        files = sorted(filter(is_scenario_file, path.iterdir()))
        if not files:
            raise UsageError(f"{path}: the folder holds no *.yaml or *.yml file")
        yield from files


def load_scenarios(paths: Sequence[Path], spec: Spec | None = None) -> list[Scenario]:
    return list(load_files(paths, spec).values())


def load_files(paths: Sequence[Path], spec: Spec | None) -> dict[Path, Scenario]:
    """One scenario for each file. A folder stands for its YAML files, in the order of their names."""
    loaded: dict[str, tuple[Path, Scenario]] = {}
    for path in files_in(paths):
        document = read_yaml(path, scenario_schema())
        scenario = scenario_of(document, spec)
        first, _ = loaded.setdefault(scenario.id, (path, scenario))
        if not first.samefile(path):
            raise document.error(
                ("id",), f"{first} is also named {scenario.id}; give one of them another `id`"
            )
    return dict(loaded.values())
