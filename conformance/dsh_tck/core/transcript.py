"""Everything that happened in a scenario, as data, in the order in which the kit saw it.

A transcript covers one process after another. Many scenarios may share its process.
`at` and `request` are always the index of an entry.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dsh_fake_llm import Reply, Request, ToolCall
from dsh_tck.core.lines import Line
from dsh_tck.core.prompt import Prompt
from dsh_tck.core.wire import Frame, parse_or_none

# The process


@dataclass(frozen=True)
class ProcessStarted:
    party: str
    is_shared: bool = False


@dataclass(frozen=True)
class ProcessEnded:
    """Nothing more of it follows."""


@dataclass(frozen=True)
class StdoutClosed:
    """The process closed stdout, and runs on."""


@dataclass(frozen=True)
class Flooded:
    """The kit stopped reading, since the output passed this limit."""

    limit: str
    output: str


@dataclass(frozen=True)
class Reading:
    """The client has stopped reading stdout for a while, or reads on."""

    is_paused: bool


@dataclass(frozen=True)
class UndecodableStderr:
    """Names the first byte on stderr that is not UTF-8."""

    text: str


@dataclass(frozen=True)
class Unwritten:
    """The process stopped reading, so the lines for stdin from this one on never reached it in full."""

    at: int


# The model


@dataclass(frozen=True, eq=False)
class ModelRequest:
    request: Request
    kind: str
    """As the fake bound it: see docs/fake-llm.md."""
    reply: Reply
    prompt: int | None = None
    """Its number among the prompts of this process, children included, from 0."""
    step: int = 1
    attempt: int = 1
    shape: int = 0
    calls: Sequence[ToolCall] = ()
    """As issued: with ids, and the arguments as raw JSON text."""
    problem: str = ""


@dataclass(frozen=True)
class ModelReply:
    request: int
    state: Literal["held", "sent", "hung-up"]


# The scenario


@dataclass(frozen=True)
class Began:
    summary: str
    requirements: Sequence[str]


@dataclass(frozen=True)
class Ended:
    """The scenario's own steps are over. `stopped`: the process hung or ended before that."""

    status: Literal["pass", "skip", "untested", "stopped"]
    reason: str = ""


@dataclass(frozen=True)
class CleaningUp:
    """From here on the kit only ends the process."""


@dataclass(frozen=True)
class SessionNamed:
    """`stored`: by an earlier process. `resumed`: and it goes on with that history."""

    session: str
    origin: Literal["new", "stored", "resumed"] = "new"


@dataclass(frozen=True)
class Scripted:
    """The model has replies for this prompt. If it `is_sent`, the next `session/prompt` carries it."""

    prompt: Prompt
    session: str | None
    """None for the task of a headless command."""
    is_sent: bool = True


@dataclass(frozen=True)
class Withdrawn:
    """No turn is expected for this prompt any more."""

    prompt: int


Leeway = Literal["none", "refusal", "failure"]
"""What a prompt may get in place of its answer: a refusal; or that, or a turn that fails."""


@dataclass(frozen=True)
class Settled:
    """The session's work is over, so each of its turns can be compared with its script."""

    session: str | None
    leeway: Leeway = "none"


@dataclass(frozen=True)
class Stimulus:
    """What the scenario does from here on is unusual, and this requirement is about it. None ends that."""

    requirement: str | None
    what: str = ""
    excuse: str | None = None
    """The SHOULD that makes the stimulus an exception to the MUSTs about frames."""


@dataclass(frozen=True)
class ExpectedHandshake:
    request: int


@dataclass(frozen=True)
class ExpectedResponse:
    requirement: str
    request: int
    what: str
    outcome: Literal["result", "error"]
    code: int | None = None


@dataclass(frozen=True)
class Observation:
    """What only the scenario can tell, such as what a command left on disk."""

    requirement: str
    holds: bool
    expected: str = ""
    actual: str = ""
    at: int | None = None


# Waits


@dataclass(frozen=True)
class ForResponse:
    """`start`: any sign of life will do. `at-once`: the model's reply is held meanwhile."""

    request: int
    manner: Literal["usual", "start", "at-once"] = "usual"


@dataclass(frozen=True)
class ForSession:
    """For its prompts' turns to be over and, `until_idle`, for every frame that has to follow them."""

    session: str
    until_idle: bool


@dataclass(frozen=True)
class ForExit:
    after: str
    """`shutdown`, `eof`, or the name of a signal in lower case."""
    state: str = ""
    """What the server is busy with, if anything."""


@dataclass(frozen=True)
class ForSign:
    """For something that only the scenario can tell."""

    requirement: str
    expected: str
    is_optional: bool = True
    session: str | None = None
    at: int | None = None


Wait = ForResponse | ForSession | ForExit | ForSign


@dataclass(frozen=True)
class Waited:
    wait: Wait


@dataclass(frozen=True)
class GaveUp:
    wait: Wait
    how_long: str
    not_waited_for: Sequence[str] = ()
    """Requirements whose optional frames had been missing before."""
    is_final: bool = True
    """The scenario could not go on."""


Happening = (
    Line
    | ProcessStarted
    | ProcessEnded
    | StdoutClosed
    | Flooded
    | Reading
    | UndecodableStderr
    | Unwritten
    | ModelRequest
    | ModelReply
    | Began
    | Ended
    | CleaningUp
    | SessionNamed
    | Scripted
    | Withdrawn
    | Settled
    | Stimulus
    | ExpectedHandshake
    | ExpectedResponse
    | Observation
    | Waited
    | GaveUp
)


class Entry(NamedTuple):
    time: float
    what: Happening
    scenario: str = ""
    """The one that did it. Empty for what the process or the fake did."""


def frames_in(entries: Sequence[Entry], start: int = 0) -> Iterator[tuple[int, Frame]]:
    """The JSON objects on stdout, each with where it stands."""
    for at in range(start, len(entries)):
        what = entries[at].what
        if (
            isinstance(what, Line)
            and what.channel == "stdout"
            and type(frame := parse_or_none(what.data)) is dict
        ):
            yield at, frame


def scripted_text(entries: Sequence[Entry]) -> str:
    """All that the scenarios had a client or the model say."""
    prompts = (entry.what.prompt for entry in entries if isinstance(entry.what, Scripted))
    return "\n".join(text for prompt in prompts for text in prompt.all_texts())
