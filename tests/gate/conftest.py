import json

import pytest

from tests.gate.support import FAULTY, KNOWN, kit


@pytest.fixture
def run(tmp_path):
    def run(*options, faults="", settings="", exits):
        (tmp_path / "dsh-tck.toml").write_text(f"command = {json.dumps(FAULTY + faults.split())}\n{settings}")
        done = kit("run", *options, cwd=tmp_path)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def known(tmp_path):
    (tmp_path / "known.toml").write_text(KNOWN)
    return tmp_path / "known.toml"
