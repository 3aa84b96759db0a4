"""Recordings and captures as lists of lines, and ways to cut them."""

from pathlib import Path

from tests.recordings.traffic import capture_lines, recording_lines, session_traffic

FROZEN = Path(__file__).with_name("version-1.rec")
IDLE, RECEIPT, TURN_END = b'"status":"idle"', b'"inserted":[{', b'"turn/end"'


def recording(sessions="a"):
    return list(recording_lines(session_traffic(sessions)))


def capture(sessions="a"):
    return list(capture_lines(session_traffic(sessions)))


def frozen_capture():
    lines = FROZEN.read_bytes().splitlines(keepends=True)
    return [line.split(b" ", 2)[2] for line in lines if line.startswith(b"< ")]


def without(lines, text):
    return [line for line in lines if text not in line]


def until(lines, text):
    return lines[: 1 + next(index for index, line in enumerate(lines) if text in line)]


def statuses(report):
    return {result.id: result.status for result in report.requirements}
