"""The DSH SDK protocol as data: schemas, requirements and revisions."""

from pathlib import Path

from dsh_spec.builtin import catalogue, load_revision, revisions, traits
from dsh_spec.files import SpecError
from dsh_spec.folder import export, load_folder
from dsh_spec.requirements import Requirement
from dsh_spec.spec import Spec
from dsh_spec.stream import unpack_stream
from dsh_spec.validation import Violation

__all__ = [
    "Requirement",
    "Spec",
    "SpecError",
    "Violation",
    "catalogue",
    "export",
    "load",
    "revisions",
    "traits",
    "unpack_stream",
]


def load(name_or_folder: str | Path) -> Spec:
    """A built-in revision, or a folder that `export` wrote. A `Path` always means a folder."""
    if isinstance(name_or_folder, str) and name_or_folder in revisions():
        return load_revision(name_or_folder)
    if Path(name_or_folder).is_dir():
        return load_folder(Path(name_or_folder))
    raise SpecError(f"{name_or_folder} is neither a revision ({', '.join(revisions())}) nor a folder")
