"""What was said and done in a file's sessions, turn by turn. Times are in milliseconds since the epoch."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import listed
from dsh_tck.core.wire import Json, parse_or_none


@dataclass(eq=False, slots=True)
class Prompt:
    time: int
    id: Json
    texts: list[str]
    other_blocks: list[str]
    """The types of those that are not text."""
    behind: "Prompt | None" = None
    """The prompt whose turn was running, or due, when this one arrived."""
    after_replies: int = 0
    """How many attempts of that turn had ended by then."""


@dataclass(eq=False, slots=True)
class Result:
    time: int
    name: str
    text: str
    is_error: bool


@dataclass(eq=False, slots=True)
class Call:
    name: str
    arguments: str
    result: Result | None = None
    child: "Session | None" = None

    @property
    def parsed_arguments(self) -> Json:
        return parse_or_none(self.arguments.encode(errors="backslashreplace"))


@dataclass(eq=False, slots=True)
class Reply:
    time: int
    reasoning: str
    text: str
    calls: list[Call]
    usage: Json


@dataclass(eq=False, slots=True)
class Failure:
    """An attempt at a step that failed, with the text that it had streamed."""

    time: int
    code: str
    message: str
    status: int | None
    text: str = ""
    is_retried: bool = False


@dataclass(frozen=True, slots=True)
class Remark:
    """Anything else that a reader wants to see, such as a finding or a notice."""

    time: int
    label: str
    text: str


Item = Prompt | Reply | Result | Failure | Remark


@dataclass(eq=False, slots=True)
class Turn:
    number: int | None
    time: int
    items: list[Item] = field(default_factory=list)
    prompt: Prompt | None = None
    """None if a notice woke the session."""
    attempts: list[Reply | Failure] = field(default_factory=list)
    outcome: str | None = None
    """None while it has no end."""


@dataclass(eq=False, slots=True)
class Session:
    id: str
    turns: list[Turn] = field(default_factory=list)
    waiting: list[Prompt] = field(default_factory=list)
    """Prompts that have a receipt and no turn."""
    remarks: list[Remark] = field(default_factory=list)
    """From before its first turn."""
    parent: "Session | None" = None
    children: list["Session"] = field(default_factory=list)

    def calls(self) -> Iterator[Call]:
        replies = (item for turn in self.turns for item in turn.attempts if isinstance(item, Reply))
        return (call for reply in replies for call in reply.calls)


@dataclass(frozen=True)
class Part:
    """What `--session` and `--turn` select."""

    session: str | None = None
    turns: range | None = None

    def holds(self, turn: Turn) -> bool:
        return self.turns is None or (turn.number is not None and turn.number in self.turns)


@dataclass
class Conversation:
    name: str
    sessions: dict[str, Session] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)
    """About the process, and no one session."""
    other_methods: set[str] = field(default_factory=set)
    """Those that the client called, beyond what any session needs."""

    def roots(self, part: Part) -> list[Session]:
        """The sessions whose turns are selected. A child goes with its parent, unless it is named."""
        if part.session is None:
            roots = [session for session in self.sessions.values() if session.parent is None]
        elif part.session in self.sessions:
            roots = [self.sessions[part.session]]
        elif len(roots := [s for s in self.sessions.values() if s.id.startswith(part.session)]) != 1:
            known = listed(list(self.sessions)) or "none"
            raise UsageError(f"--session {part.session} names no one session of {self.name}; it has {known}")
        if part.turns is not None:
            roots = [session for session in roots if any(map(part.holds, session.turns))]
            if not roots:
                raise UsageError(f"--turn matches no turn of {self.name}")
        return roots
