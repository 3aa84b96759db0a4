"""Judges the saved transcripts of a run again."""

import time

import dsh_spec
from dsh_tck.config.setup import Setup
from dsh_tck.core import transcript_file
from dsh_tck.core.errors import UsageError
from dsh_tck.core.transcript import ProcessStarted
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.detection import detect
from dsh_tck.judge.judge import judge_transcript
from dsh_tck.judge.outcome import Outcome
from dsh_tck.recording.source import Source
from dsh_tck.running.verdict import Results, requirements_of

NOT_SHOWN = "no scenario in the transcript shows it"


def check_transcripts(source: Source, setup: Setup) -> Results:
    started, lines = time.monotonic(), source.lines()
    revision = transcript_file.revision_in(next(lines), source.name)
    if setup.spec is None and revision not in dsh_spec.revisions():
        raise UsageError(f"{source.name} is of revision {revision}; give its folder with --spec")
    spec, party = setup.spec or dsh_spec.load(revision), "server"
    reported: list[Outcome] = []
    controls: list[Outcome] = []
    for entries, is_control in transcript_file.load(lines, source.name):
        try:
            party = next(entry.what.party for entry in entries if isinstance(entry.what, ProcessStarted))
            (controls if is_control else reported).extend(
                judge_transcript(entries, spec, setup.target.masker)
            )
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError, StopIteration):
            raise UsageError(
                f"{source.name}: the transcript is damaged: its entries do not fit together"
            ) from None
    if not reported:
        raise UsageError(f"{source.name} has nothing to judge: it holds no scenario")
    requirements = requirements_of(spec, party, reported)
    outcomes, seconds = weigh(reported, requirements, controls), time.monotonic() - started
    detection, not_shown = detect((), spec.revision), dict.fromkeys(requirements, NOT_SHOWN)
    return Results(
        source.name, spec, detection, requirements, outcomes, "custom", seconds, not_shown=not_shown
    )
