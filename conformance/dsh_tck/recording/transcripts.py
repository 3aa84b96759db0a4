"""Judges the saved transcripts of a run again."""

import time
from collections.abc import Iterator
from dataclasses import replace

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.baseline_file import SUITES
from dsh_tck.config.setup import Setup
from dsh_tck.core import transcript_file
from dsh_tck.core.errors import UsageError
from dsh_tck.core.secrets import Masker
from dsh_tck.core.transcript_file import End, Transcript
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.detection import detect
from dsh_tck.judge.judge import judge_transcript
from dsh_tck.judge.outcome import Outcome
from dsh_tck.recording.source import Source
from dsh_tck.running.discoveries import Discoveries
from dsh_tck.running.verdict import Results, requirements_of


def check_transcripts(source: Source, setup: Setup) -> Results:
    lines = source.lines()
    revision = transcript_file.revision_in(next(filter(bytes.strip, lines)), source.name)
    if setup.spec is None and revision not in dsh_spec.revisions():
        raise UsageError(f"{source.name} is of revision {revision}; give its folder with --spec")
    parts = transcript_file.load(lines, source.name)
    spec = setup.spec or dsh_spec.load(revision)
    discoveries = Discoveries(spec) if setup.options.update_spec else None
    try:
        return _judged(source.name, parts, spec, setup.target.masker, discoveries)
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
        raise UsageError(
            f"{source.name}: the transcript is damaged: its entries do not fit together"
        ) from None


def _judged(
    name: str, parts: Iterator[Transcript | End], spec: Spec, masker: Masker, discoveries: Discoveries | None
) -> Results:
    started = time.monotonic()
    reported: list[Outcome] = []
    controls: list[Outcome] = []
    while isinstance(part := next(parts), Transcript):
        (controls if part.is_control else reported).extend(judge_transcript(part.entries, spec, masker))
        if discoveries is not None:
            discoveries.add_transcript(part.entries)
    if not reported:
        raise UsageError(f"{name} has nothing to judge: it holds no scenario that was played")
    listed = {name: replace(Outcome(name, *rest), repeat=repeat) for name, *rest, repeat in part.scenarios}
    played, rank = {outcome.id for outcome in reported}, {name: n for n, name in enumerate(listed)}
    unplayed = [outcome for outcome in listed.values() if outcome.id not in played]
    if part.suite not in SUITES or any(outcome.status not in ("skip", "untested") for outcome in unplayed):
        raise ValueError("a transcript is missing")
    outcomes = sorted([*reported, *unplayed], key=lambda outcome: rank.get(outcome.id, len(rank)))
    requirements = requirements_of(spec, "server" if part.suite == "custom" else part.suite, outcomes)
    weighed = [
        replace(outcome, repeat=listed[outcome.id].repeat) if outcome.id in listed else outcome
        for outcome in weigh(outcomes, requirements, controls)
    ]
    detection, seconds = detect((), spec.revision), time.monotonic() - started
    notes, objections = list(map(str, part.notes)), list(map(str, part.objections))
    return Results(
        name,
        spec,
        detection,
        requirements,
        weighed,
        part.suite,
        seconds,
        notes,
        objections,
        part.interrupted_by,
        discoveries=discoveries,
    )
