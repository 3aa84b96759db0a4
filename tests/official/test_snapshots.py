import shutil

import pytest

from tests.official.releases import command, param
from tests.snapshots.support import CHILDREN, snapshot

pytestmark = pytest.mark.official


@pytest.mark.parametrize("release", [param("0.1.1rc1"), param("0.2.1rc2")])
def test_a_second_run_is_the_same(tmp_path, release):
    shutil.copy(CHILDREN, tmp_path)
    for options in (["--update"], []):
        run = snapshot(tmp_path, *options, command=command(release))
        assert run.returncode == 0, run.stdout


def test_the_change_from_0_1_2_to_0_1_5_shows_at_a_glance(tmp_path):
    assert snapshot(tmp_path, "--update", command=command("0.1.2rc1")).returncode == 0
    run = snapshot(tmp_path, command=command("0.1.5rc1"))
    summary = run.stdout.partition("\n\n")[0]
    assert run.returncode == 1
    assert summary.count("\n") < 10
    for line in ("revision   0.1.2 -> 0.1.5", "appeared   system/message", "vanished   assistant/chunk"):
        assert line in summary
