"""A frozen export of the published revisions. `python -m tests.spec.published` freezes them again.

One line for each schema, requirement and manifest, with the revisions that share it. Prose is left out,
and so are the copies in `$defs`, which a spec folder does not need.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import dsh_spec
from dsh_spec.folder import MANIFEST, REQUIREMENTS
from dsh_spec.keywords import constraints, rebuilt

FROZEN = Path(__file__).with_name("published.jsonl")


def _without_prose(node):
    return constraints(node) if isinstance(node, dict) else node


def _parts(revision):
    spec = dsh_spec.load(revision)
    with tempfile.TemporaryDirectory() as folder:
        dsh_spec.export(spec, Path(folder))
        manifest = json.loads(Path(folder, MANIFEST).read_text())
    yield MANIFEST, {key: value for key, value in manifest.items() if key != "checksums"}
    for entry in spec.requirements.values():
        part = {"id": entry.id, "level": entry.level, "statement": entry.statement}
        part["party"] = entry.party
        yield REQUIREMENTS, part | ({"needs": entry.needs} if entry.needs else {})
    for name in spec.schema_names:
        schema, copies = spec.linked(name)
        own = {k: rebuilt(v, _without_prose) for k, v in schema.get("$defs", {}).items() if k not in copies}
        yield f"schemas/{name}.json", rebuilt(schema, _without_prose) | ({"$defs": own} if own else {})


def freeze():
    sharing = defaultdict(list)
    for revision in dsh_spec.revisions():
        for file, content in _parts(revision):
            sharing[file, json.dumps(content)].append(revision)
    rows = (
        [file, " ".join(names), json.loads(content)] for (file, content), names in sorted(sharing.items())
    )
    FROZEN.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def _rows():
    return [json.loads(line) for line in FROZEN.read_text().splitlines()]


def revisions():
    return [names for file, names, _ in _rows() if file == MANIFEST]


def thaw(revision, folder):
    parts = [(file, content) for file, names, content in _rows() if revision in names.split()]
    requirements = [content for file, content in parts if file == REQUIREMENTS]
    for file, content in (dict(parts) | {REQUIREMENTS: {"requirements": requirements}}).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(json.dumps(content))
    return dsh_spec.load(folder)


if __name__ == "__main__":
    freeze()
