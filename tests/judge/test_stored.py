"""A right and a wrong transcript for each requirement. `python -m tests.judge.record` records them."""

import re
import sys
import tempfile
from pathlib import Path

import pytest

import dsh_spec
from tests.judge.stored import ARCHIVE, FILES, PAIRS, right_run, spec_of, wrong_run

each_pair = pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
PLACE = re.compile(rb"(?<![\w/])/(?:home|Users|root|tmp|work|private|var)/[\w.-]+|dsh-tck-\w{8}\b")


def test_every_requirement_has_a_pair():
    assert set(PAIRS) == set(dsh_spec.catalogue()), "run python -m tests.judge.record --missing"


@each_pair
def test_the_reference_passes(pair):
    statuses = right_run(pair.requirement).statuses(spec_of(pair.revision), pair.party)
    assert statuses[pair.requirement] == "pass"
    assert "fail" not in statuses.values()


@each_pair
def test_the_mutant_fails_it_and_nothing_that_it_does_not_declare(pair):
    failed = wrong_run(pair.requirement).with_status("fail", spec_of(pair.revision), pair.party)
    assert pair.requirement in failed
    assert failed <= set(pair.declared)


def test_the_archive_is_small():
    assert ARCHIVE.stat().st_size < 600_000


def test_nothing_stored_names_a_machine():
    everything = b"".join([*FILES.values(), Path(__file__).with_name("version-1.transcript").read_bytes()])
    assert set(PLACE.findall(everything)) == set()
    assert set(re.findall(rb'"host":"([^":]*)', everything)) == {b"127.0.0.1"}


def test_the_recorder_takes_out_the_places_of_this_machine():
    from tests.judge.record import normalised

    line = f'[0.12345,"{tempfile.gettempdir()}/dsh-tck-a1b2c3d4/1","{sys.executable}","{Path(__file__)}"]'
    expected = b'[0.123,"/run/1","/python/bin/python","/repository/tests/judge/test_stored.py"]'
    assert normalised(line.encode()) == expected
