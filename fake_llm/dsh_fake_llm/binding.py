"""Decides which reply a request gets.

- The script is that of the latest prompt in the history that is posed there, not just quoted.
- Only a `scripted` exchange uses up a reply, a gate or a fault, and only for requests of its shape.
- No history, however mangled, gets the same tool calls without end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from dsh_fake_llm import side
from dsh_fake_llm.exchange import Exchange, Kind
from dsh_fake_llm.matching import Match, Prompts
from dsh_fake_llm.notices import calls_in, is_delegated
from dsh_fake_llm.progress import (
    MAX_RESENDS,
    Attempts,
    Progress,
    Run,
    closing_user_blocks,
    holds_reply,
    issuers,
)
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Script, Status
from dsh_fake_llm.shape import Shape, Shapes
from dsh_fake_llm.turns import last_user_text

FILLER_TEXT = "Noted."
FILLER = Reply(FILLER_TEXT)
MAX_QUOTES = 32  # judging each takes a pass over the history


@dataclass(frozen=True)
class Binding:
    exchange: Exchange
    attempts: Attempts | None = None

    def delivered(self) -> None:
        """The whole reply has been written."""
        exchange = self.exchange
        if self.attempts and exchange.script and not exchange.reply.fails:
            self.attempts.calls_sent += bool(exchange.calls)
            if not exchange.script.marker:
                self.attempts.count = 0


def refusal(request: Request, kind: Kind, problem: str, status: int = 400) -> Binding:
    reply = Reply(fault=Status(status, f"fake LLM: {problem}"))
    return Binding(Exchange(request, kind, reply, problem=problem))


def filler(request: Request, kind: Kind, problem: str = "") -> Binding:
    return Binding(Exchange(request, kind, FILLER, problem=problem))


class Binder:
    def __init__(self) -> None:
        self.known = Shapes()
        self._prompts = Prompts()
        self._progress: dict[Script, Progress] = {}
        self._by_number: dict[int, Progress] = {}
        self._has_seen_tools = False
        self._reply_numbers = count(1)

    def add(self, script: Script) -> None:
        if script not in self._progress:
            self._prompts.add(script)
            number = len(self._progress) + 1
            self._progress[script] = self._by_number[number] = Progress(script, number)

    def bind(self, request: Request) -> Binding:
        self._has_seen_tools |= bool(request.tools)
        messages, quote = request.messages, None
        for match in islice(self._prompts.matches(messages), MAX_QUOTES):
            if not self._is_quote(match, messages):
                return self._bind_to_prompt(request, match)
            quote = quote or match
        # Compaction can replace the prompt in mid-turn, but it keeps the latest calls.
        if progress := self._by_number.get(next(issuers(messages), 0)):
            return self._bind_to_script(request, messages, progress)
        if quote:  # no other conversation can be meant, so the shape decides
            return self._bind_to_prompt(request, quote)
        if self._is_known_side(request, Shape.of(request, None)) or (
            self._offers_tools and not request.tools
        ):
            return filler(request, "side")
        return filler(request, "unmatched", _describe_unmatched(request))

    def _is_quote(self, match: Match, messages: Sequence[Message]) -> bool:
        """Whether the prompt is only mentioned in another conversation, as in a notice about a child."""
        script = match.script
        progress = self._progress[script]
        if script.is_numbered:
            return False
        if match.is_whole and (not script.marker or messages[match.position].texts[0] == match.block):
            return False
        before, after = messages[: match.position], messages[match.position :]
        if progress.number in issuers(after):
            return False
        if (script.marker or progress.served_runs) and is_delegated(script, calls_in(before)):
            return True
        if script.is_partial:
            return False
        earlier = self._prompts.matches(before)
        if not script.marker:  # a short text turns up by chance, but this server poses prompts verbatim
            return not match.starts_a_line and any(other.is_whole for other in earlier)
        # A marker is posed once, so it cannot come back with more text around it.
        served = {run.shape.placement for run in progress.served_runs}
        return not match.is_whole and (
            served == {"whole"} or any(other.script is script for other in earlier)
        )

    def _bind_to_prompt(self, request: Request, match: Match) -> Binding:
        progress, history = self._progress[match.script], request.messages[match.position :]
        problem = ""
        if match.rival is not None:
            both = f"{excerpt(match.script.prompt)} and {excerpt(match.rival)}"
            problem = f"one message contains the prompts of two scripts: {both}"
        elif len(match.scripts) > 1:
            if chosen := self._choose_among_equal_prompts(request, match):
                progress = chosen
            else:
                problem = (
                    f"{len(match.scripts)} scripts have the prompt {excerpt(match.script.prompt)}, and the"
                    " history does not say which is meant: send it once for each, in one session"
                )
        return self._bind_to_script(request, history, progress, problem)

    def _choose_among_equal_prompts(self, request: Request, match: Match) -> Progress | None:
        """Of scripts with the same text, the nth serves the nth time that a session sends it."""
        messages = request.messages
        matches = self._prompts.matches(messages[: match.position + 1])
        same_text = (other for other in matches if other.scripts is match.scripts)
        occurrences = islice(same_text, len(match.scripts) + MAX_QUOTES)
        nth = max(1, sum(not self._is_quote(other, messages) for other in occurrences))
        if nth > len(match.scripts):
            return None
        progress = self._progress[match.scripts[nth - 1]]
        run = progress.run_of(Shape.of(request, progress.script))
        starts_again = 1 in run.answered and progress.step_after(run, messages[match.position :]) == 1
        # Another session may mean this script again, or the next one, which nobody has asked for.
        return None if starts_again and any(not later.served for later in match.scripts[nth:]) else progress

    def _bind_to_script(
        self, request: Request, history: Sequence[Message], progress: Progress, ambiguity: str = ""
    ) -> Binding:
        script = progress.script
        shape = Shape.of(request, script)
        if script.is_numbered and not side.is_named(request, self.known):
            return self._bind_numbered(request, history, progress, progress.run_of(shape))
        continued = progress.run_continued_by(shape, history)
        run = continued or progress.run_of(shape)
        step = progress.step_after(run, history)
        if (
            self._is_known_side(request, shape)
            or side.is_about_history(request, shape, history, run, step)
            or (not continued and side.is_about_prompt(shape, progress, self.known, self._offers_tools))
        ):
            return Binding(Exchange(request, "side", FILLER, script, shape=progress.run_of(shape).number))
        if ambiguity:
            return refusal(request, "ambiguous", ambiguity)
        return self._bind_to_step(request, shape, history, progress, run, step)

    def _is_known_side(self, request: Request, shape: Shape) -> bool:
        return side.is_named(request, self.known) or side.was_in_preflight(shape, self.known)

    @property
    def _offers_tools(self) -> bool:
        conversation = self.known.conversation
        return bool(conversation.tools) if conversation else self._has_seen_tools

    def _bind_numbered(
        self, request: Request, history: Sequence[Message], progress: Progress, run: Run
    ) -> Binding:
        script = progress.script
        if holds_reply(history) or not progress.steps:
            return Binding(Exchange(request, "follow-up", FILLER, script, 2, shape=run.number))
        attempts = progress.attempts(run, request, history, 1)
        attempts.count += 1
        first = progress.take_reply(1, 1)
        reply = replace(first, text=(*first.text_deltas, f" [{next(self._reply_numbers)}]"))
        calls = tuple(progress.issue(run, call, 1) for call in reply.calls)
        return Binding(
            Exchange(request, "scripted", reply, script, 1, attempts.count, calls, shape=run.number)
        )

    def _bind_to_step(
        self,
        request: Request,
        shape: Shape,
        history: Sequence[Message],
        progress: Progress,
        run: Run,
        step: int,
    ) -> Binding:
        script = progress.script
        exchange = Exchange(request, "follow-up", FILLER, script, step, shape=run.number)
        attempts = progress.attempts(run, request, history, step)
        if step > len(progress.steps) or (attempts.count and self._was_woken(request, history, run, step)):
            return Binding(exchange)
        if attempts.calls_sent > MAX_RESENDS:
            if not script.marker:
                attempts.calls_sent = 0  # the filler ends this conversation; the next starts afresh
            return Binding(
                replace(exchange, problem=f"the history still lacks the tool calls of step {step}")
            )
        return self._serve_step(request, shape, history, progress, run, step, attempts)

    def _serve_step(
        self,
        request: Request,
        shape: Shape,
        history: Sequence[Message],
        progress: Progress,
        run: Run,
        step: int,
        attempts: Attempts,
    ) -> Binding:
        attempts.count += 1
        reply = progress.take_reply(step, attempts.count)
        run.note(request, shape, history, step, reply)
        calls = tuple(progress.issue(run, call, step) for call in reply.calls)
        exchange = Exchange(
            request, "scripted", reply, progress.script, step, attempts.count, calls, shape=run.number
        )
        return Binding(exchange, attempts)

    def _was_woken(self, request: Request, history: Sequence[Message], run: Run, step: int) -> bool:
        """A retry repeats its request. With a notice added, a child has started a turn after the failure."""
        has_notice = closing_user_blocks(history) > run.closing_blocks.get(step, 0)
        return has_notice and any(is_delegated(each, calls_in(request.messages)) for each in self._progress)


def _describe_unmatched(request: Request) -> str:
    if (last := last_user_text(request.messages)) is None:
        return "the request has no user message"
    return f"no script's prompt is in the user messages; the last is {excerpt(last)}"


def excerpt(text: str, limit: int = 80) -> str:
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
