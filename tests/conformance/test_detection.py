import pytest

from dsh_tck.judge import detection
from dsh_tck.judge.detection import (
    CHECKS_EFFORT,
    CHUNK_EVENTS,
    MESSAGE_STREAM,
    SESSION_CONTROL,
    TOOL_ROLE,
    USER_ROLE,
    detect,
)


@pytest.mark.parametrize(
    ("evidence", "revision"),
    [
        ([USER_ROLE], "0.1.0"),  # merely lacking chunks is no sign of 0.1.5
        ([CHUNK_EVENTS, CHECKS_EFFORT], "0.1.2"),
        ([MESSAGE_STREAM], "0.1.5"),
        ([SESSION_CONTROL], "0.2.1"),
    ],
)
def test_the_oldest_revision_that_fits_is_chosen(evidence, revision):
    found = detect(evidence)
    assert (found.source, found.nearest, found.differences) == ("detected", revision, [])


def test_with_no_evidence_the_first_revision_is_assumed():
    assert (detect([]).source, detect([]).nearest) == ("assumed", "0.1.0")


def test_a_mix_gets_the_nearest_revision_and_its_differences():
    found = detect([CHUNK_EVENTS, CHECKS_EFFORT, TOOL_ROLE, SESSION_CONTROL])
    assert found.nearest == "0.2.1"
    assert found.differences == ["streams assistant/chunk events, like 0.1.0 and 0.1.2"]


def test_an_empty_stream_is_no_evidence():
    assert (
        detection.evidence_in({"params": {"event": {"type": "assistant/message", "data": {"stream": []}}}})
        is None
    )
