import json

import pytest

import dsh_spec


@pytest.fixture(params=dsh_spec.revisions())
def spec(request):
    return dsh_spec.load(request.param)


class Export:
    """An exported revision that a test edits as a maintainer would."""

    def __init__(self, root):
        self.root = root
        dsh_spec.export(dsh_spec.load("0.1.0"), root)

    def path(self, name):
        return self.root / (name if name.endswith(".json") else f"schemas/{name}.json")

    def write(self, name, content):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(json.dumps(content))

    def edit(self, name, pointer, value):
        """Sets what a slash-separated pointer names. `...` removes it."""
        parent = content = json.loads(self.path(name).read_text())
        *steps, last = (int(step) if step.isdigit() else step for step in pointer.split("/"))
        for step in steps:
            parent = parent[step]
        if value is ...:
            del parent[last]
        else:
            parent[last] = value
        self.write(name, content)

    def load(self):
        return dsh_spec.load(self.root)


@pytest.fixture
def exported(tmp_path):
    return Export(tmp_path / "spec")
