"""The stored transcripts, and how the tests judge them.

`tar xf transcripts.tar.xz` gives files for `dsh-tck check`: `wrong/REQUIREMENT`, a mutant's run, and
`right/REVISION-PARTY/SCENARIO`, the reference in one scenario. `pairs.json` says which belong together.
"""

import io
import json
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dsh_spec
from dsh_tck.core import transcript_file
from dsh_tck.core.lines import KILLED, Line
from dsh_tck.core.secrets import Masker
from dsh_tck.core.transcript import Ended, Entry, Flooded, ProcessEnded, ProcessStarted, frames_in
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.judge import judge_transcript
from dsh_tck.judge.outcome import PREFLIGHT
from dsh_tck.running.verdict import requirements_of
from dsh_tck.verdict.statuses import requirement_results

ARCHIVE = Path(__file__).with_name("transcripts.tar.xz")
INDEX = "pairs.json"
NO_SECRETS = Masker({})

BUILT = {"framing.bounded-output"}
"""A flood is too large to store, so the test builds these wrong transcripts from the right ones."""


class Pair(NamedTuple):
    requirement: str
    revision: str
    party: str
    scenario: str
    """In which the reference passes it."""
    mutant: str
    declared: list
    """Every requirement that the mutant may fail."""

    @property
    def wrong(self):
        return f"wrong/{self.requirement}"

    @property
    def right(self):
        folder = f"right/{self.revision}-{self.party}"
        return list(dict.fromkeys([f"{folder}/{PREFLIGHT}", f"{folder}/{self.scenario}"]))


def read_archive():
    if not ARCHIVE.exists():
        return {}, {}
    with tarfile.open(ARCHIVE) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    return {name: Pair(name, **pair) for name, pair in json.loads(files.pop(INDEX)).items()}, files


def write_archive(pairs, files):
    """Only what the pairs use, with no owner and no date."""
    index = {name: dict(list(pair._asdict().items())[1:]) for name, pair in sorted(pairs.items())}
    used = {name for pair in pairs.values() for name in (pair.wrong, *pair.right)} & files.keys()
    members = {INDEX: json.dumps(index, indent=1).encode()} | {name: files[name] for name in sorted(used)}
    with tarfile.open(ARCHIVE, "w:xz", preset=7) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def parse(content):
    """The spec and the transcripts of a file."""
    header, *lines = content.splitlines()
    revision = transcript_file.revision_in(header, "stored")
    *transcripts, _ = transcript_file.load(lines, "stored")
    return spec_of(revision), transcripts


def unparse(spec, transcripts):
    lines = (line for transcript in transcripts for line in transcript_file.dump(transcript, NO_SECRETS))
    party = next(e.what.party for e in transcripts[0].entries if isinstance(e.what, ProcessStarted))
    return transcript_file.header(spec.revision) + b"".join(lines) + end_line(party)


def end_line(party):
    return transcript_file.dump_end(transcript_file.End(party, [], [], [], None))


spec_of = dsh_spec.load


class Run(NamedTuple):
    """Outcomes that have not been weighed yet."""

    reported: list
    controls: list

    @classmethod
    def of(cls, spec, transcripts):
        run = cls([], [])
        for entries, is_control in transcripts:
            (run.controls if is_control else run.reported).extend(judge_transcript(entries, spec, NO_SECRETS))
        return run

    @classmethod
    def joined(cls, *runs):
        return cls([o for run in runs for o in run.reported], [o for run in runs for o in run.controls])

    def statuses(self, spec, party="server"):
        """By requirement."""
        requirements = requirements_of(spec, party, self.reported)
        outcomes = weigh(self.reported, requirements, self.controls)
        return {r.id: r.status for r in requirement_results(requirements, outcomes, is_custom=False)}

    def with_status(self, status, spec, party="server"):
        return {name for name, its_status in self.statuses(spec, party).items() if its_status == status}


PAIRS, FILES = read_archive()


@cache
def parsed(name):
    return parse(FILES[name])


@cache
def judged(name):
    return Run.of(*parsed(name))


@cache
def right_run(requirement):
    return Run.joined(*map(judged, PAIRS[requirement].right))


def flooded(name):
    """The reference, until the kit stops reading in the middle of its turn."""
    spec, [(entries, _)] = parsed(name)
    at = max(at for at, frame in frames_in(entries) if "assistant/message" in json.dumps(frame))
    time, _, scenario = entries[0]
    ending = [
        Entry(time, Flooded("at most 20 MiB of output", "more")),
        Entry(time, Ended("stopped"), scenario),
        Entry(time, Line("action", KILLED), scenario),
        Entry(time, Line("exit", b"-9")),
        Entry(time, ProcessEnded()),
    ]
    return Run.of(spec, [transcript_file.Transcript([*entries[:at], *ending])])


@cache
def wrong_run(requirement):
    pair = PAIRS[requirement]
    if requirement in BUILT:
        return flooded(pair.right[0])
    return judged(pair.wrong)
