"""Decides which reply a request gets.

- The script is that of the latest prompt in the history that is posed there, not just quoted.
- Only a `scripted` exchange uses up a reply, a gate or a fault.
- No history, however mangled, gets the same tool calls without end.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from dsh_fake_llm import side
from dsh_fake_llm.exchange import Exchange, Kind
from dsh_fake_llm.matching import Fit, Match, Prompts
from dsh_fake_llm.progress import MAX_RESENDS, Attempts, Progress, Step, issuers
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Script, Status

FILLER_TEXT = "Noted."
_FILLER = Reply(FILLER_TEXT)
_MAX_QUOTES = 32  # judging each takes a pass over the history


@dataclass(frozen=True)
class Binding:
    exchange: Exchange
    attempts: Attempts | None = None

    def delivered(self) -> None:
        """The whole reply has been written."""
        exchange = self.exchange
        if self.attempts and exchange.script and not exchange.reply.fails:
            self.attempts.unheeded += bool(exchange.calls)
            if not exchange.script.marker:
                self.attempts.count = 0


def refusal(request: Request, kind: Kind, problem: str, status: int = 400) -> Binding:
    reply = Reply(fault=Status(status, f"fake LLM: {problem}"))
    return Binding(Exchange(request, kind, reply, problem=problem))


def filler(request: Request, kind: Kind, problem: str = "") -> Binding:
    return Binding(Exchange(request, kind, _FILLER, problem=problem))


class Binder:
    def __init__(self) -> None:
        self._prompts = Prompts()
        self._progress: dict[Script, Progress] = {}
        self._by_number: dict[int, Progress] = {}
        self._knows_tools = False

    def add(self, script: Script) -> None:
        if script not in self._progress:
            self._prompts.add(script)
            number = len(self._progress) + 1
            self._progress[script] = self._by_number[number] = Progress(script, number)

    def bind(self, request: Request) -> Binding:
        self._knows_tools |= bool(request.tools)
        has_quote = False
        for match in islice(self._prompts.matches(request.messages), _MAX_QUOTES):
            if not self._is_quote(match, request.messages):
                return self._bind_to_prompt(request, match)
            has_quote = True
        # Compaction can replace the prompt in mid-turn, but it keeps the latest calls.
        if progress := self._by_number.get(next(issuers(request.messages), 0)):
            return self._bind_to_step(request, request.messages, progress, "inline")
        if has_quote or (not request.tools and side.asks_for_errand(request)):
            return filler(request, "side")
        return filler(request, "unmatched", _describe_unmatched(request))

    def _is_quote(self, match: Match, messages: Sequence[Message]) -> bool:
        script, fit = match.script, match.fit
        progress = self._progress[script]
        if fit == "exact" and (not script.marker or messages[match.position].texts[0] == match.block):
            return False
        before, after = messages[: match.position], messages[match.position :]
        if progress.number in issuers(after):
            return False
        if (script.marker or progress.precedent) and _was_delegated(script, before):
            return True
        if not script.marker:  # a short text turns up by chance, but this server poses prompts verbatim
            return fit == "inline" and any(other.fit == "exact" for other in self._prompts.matches(before))
        if progress.precedent is None or fit in ("exact", progress.precedent.fit):
            return False
        # A marker is posed once, so it cannot come back with more text around it.
        return fit == "inline" or (progress.precedent.fit == "exact" and progress.is_answered(1))

    def _bind_to_prompt(self, request: Request, match: Match) -> Binding:
        progress = self._progress[match.script]
        if side.is_about_prompt(request, match, progress.precedent, self._knows_tools):
            return filler(request, "side")
        if match.rival is not None:
            both = f"{_excerpt(match.script.prompt)} and {_excerpt(match.rival)}"
            return refusal(request, "ambiguous", f"one message contains the prompts of two scripts: {both}")
        history = request.messages[match.position :]
        if len(match.scripts) > 1:
            twin = self._twin(match, request.messages)
            if twin is None:
                problem = (
                    f"{len(match.scripts)} scripts have the prompt {_excerpt(match.script.prompt)}, and the"
                    " history does not say which is meant: send it once for each, in one session"
                )
                return refusal(request, "ambiguous", problem)
            progress = twin
        return self._bind_to_step(request, history, progress, match.fit)

    def _twin(self, match: Match, messages: Sequence[Message]) -> Progress | None:
        """Of scripts with the same text, the nth serves the nth time that a session sends it."""
        matches = self._prompts.matches(messages[: match.position + 1])
        same_text = (other for other in matches if other.scripts is match.scripts)
        occurrences = islice(same_text, len(match.scripts) + _MAX_QUOTES)
        nth = sum(not self._is_quote(other, messages) for other in occurrences)
        if nth > len(match.scripts):
            return None
        progress = self._progress[match.scripts[nth - 1]]
        starts_again = progress.steps and progress.is_answered(1)
        starts_again = starts_again and progress.step_after(messages[match.position :]) == 1
        # Another session may mean this script again, or the next one, which nobody has asked for.
        return None if starts_again and any(not later.served for later in match.scripts[nth:]) else progress

    def _bind_to_step(
        self, request: Request, history: Sequence[Message], progress: Progress, fit: Fit
    ) -> Binding:
        script, step = progress.script, progress.step_after(history)
        if side.is_about_history(request, history, progress, step):
            return filler(request, "side")
        attempts = progress.attempts(request, history, step)
        if step > len(progress.steps) or (
            attempts.count and self._was_woken(request, history, progress.steps[step - 1])
        ):
            return Binding(Exchange(request, "follow-up", _FILLER, script, step))
        if attempts.unheeded > MAX_RESENDS:
            if not script.marker:
                attempts.unheeded = 0  # the filler ends this conversation; the next starts afresh
            problem = f"the history still lacks the tool calls of step {step}"
            return Binding(Exchange(request, "follow-up", _FILLER, script, step, problem=problem))
        attempts.count += 1
        reply = progress.take_reply(step, attempts.count)
        progress.precedent = side.precedent_of(request, fit, reply)
        progress.steps[step - 1].context_blocks = side.closing_user_blocks(history)
        calls = tuple(progress.issue(call, step) for call in reply.calls)
        return Binding(Exchange(request, "scripted", reply, script, step, attempts.count, calls), attempts)

    def _was_woken(self, request: Request, history: Sequence[Message], failed: Step) -> bool:
        """A retry repeats its request. With a notice added, a child has started a turn after the failure."""
        has_notice = side.closing_user_blocks(history) > (failed.context_blocks or 0)
        return has_notice and any(_was_delegated(script, request.messages) for script in self._progress)


def _was_delegated(script: Script, messages: Sequence[Message]) -> bool:
    """Whether this conversation handed the prompt to a tool, which makes it a child's."""
    escaped = [json.dumps(script.marker or script.prompt, ensure_ascii=flag)[1:-1] for flag in (False, True)]
    calls = (call for message in messages for call in message.calls)
    return any(spelling in call.raw_arguments for call in calls for spelling in escaped)


def _describe_unmatched(request: Request) -> str:
    texts = [message.text for message in request.messages if message.role == "user"]
    if not texts:
        return "the request has no user message"
    return f"no script's prompt is in the user messages; the last is {_excerpt(texts[-1])}"


def _excerpt(text: str, limit: int = 80) -> str:
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
