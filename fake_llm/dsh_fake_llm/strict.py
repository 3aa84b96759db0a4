"""Binds requests for a user's own tests, where an answer that no script gave would pass for a success.

The kit's suite needs every turn to go on, and judges afterwards. Here nobody judges, so:

- What the scripts lack gets a 400 that quotes it. No client retries a 400.
- So does a request or a history that a real provider would refuse. One with no key gets a 401.
- Only a side request and a woken session get filler, and only on evidence.
- Where the evidence allows another reading, the exchange says so in `doubt`.
"""

from collections.abc import Sequence
from itertools import islice

from dsh_fake_llm import doubts, pairing, side
from dsh_fake_llm.binding import FILLER, MAX_QUOTES, Binder, Binding, excerpt, filler, refusal
from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.matching import Match, json_spellings
from dsh_fake_llm.notices import is_notice
from dsh_fake_llm.progress import (
    Progress,
    Run,
    holds_reply,
    issuers,
    opening_of,
    remember,
    session_of,
    token_cap,
)
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Script
from dsh_fake_llm.shape import Shape
from dsh_fake_llm.turns import closing_blocks, follows_an_answer, last_user_text

MAX_UNFINISHED = 32
"""Many tests may stop at a step's calls, but a server that forgets them must not loop for ever."""
_COMPACTION_HEADER = "x-deepseek-harness-compact"
_QUOTED_BLOCKS = 4
_QUOTED_CHARS = 200


class StrictBinder(Binder):
    def __init__(self) -> None:
        super().__init__()
        self._sessions_with_tools: dict[int, None] = {}
        self._unanswered: dict[int, tuple[int, int]] = {}
        """By conversation: the number and the hash of the blocks that ended a request left with no answer."""

    def bind(self, request: Request) -> Binding:
        if not request.key:
            return refusal(request, "invalid", "the request has no API key; any will do", status=401)
        if request.objection:
            return refusal(request, "invalid", request.objection)
        if ids := pairing.unpaired(request.messages):
            return refusal(request, "invalid", f"the history has only one of a call and its result: {ids[0]}")
        if problem := pairing.misplaced(request.messages):
            return refusal(request, "invalid", f"in the history, {problem}")
        if request.tools and session_of(request):
            remember(self._sessions_with_tools, hash(session_of(request)), None)
        if side.is_named(request, self.known) or _COMPACTION_HEADER in request.headers:
            return filler(request, "side")
        messages = request.messages
        matches = list(islice(self._prompts.matches(messages), MAX_QUOTES))
        unquoted = [each for each in matches if not self._is_quote(each, messages)]
        posed = next((each for each in unquoted if each.is_posed), None)
        if not (request.tools or holds_reply(messages) or (posed and posed.is_whole)):
            if hash(session_of(request)) in self._sessions_with_tools:
                return filler(request, "side")
            if self._is_about_a_prompt(request, matches, posed):
                return _side_in_doubt(request)
        if match := posed or next(iter(unquoted), None):
            binding = self._bind_to_prompt(request, match)
            exchange = binding.exchange
            if exchange.script and exchange.kind == "scripted":
                progress = self._progress[exchange.script]
                exchange.doubt = doubts.about_reply(exchange, match, progress, self._progress)
            return binding
        if issuer := self._by_number.get(next(issuers(messages), 0)):  # compaction replaced the prompt
            return self._bind_to_script(request, messages, issuer)
        return self._refuse_prompt(request, closing_blocks(messages))

    def _is_about_a_prompt(self, request: Request, matches: Sequence[Match], posed: Match | None) -> bool:
        """Whether it holds a prompt as data, or cites one that a request with another set-up has posed."""
        if not posed and any(_holds_as_json(request, script) for script in self._progress):
            return True
        for match in matches:
            progress, shape = self._progress[match.script], Shape.of(request, match.script)
            if (
                (match is posed or shape.placement == "quoted")
                and any(not shape.has_setup_of(run.shape) for run in progress.served_runs)
                and side.is_about_prompt(shape, progress, self.known, offers_tools=False)
            ):
                return True
        return False

    def _bind_to_script(
        self, request: Request, history: Sequence[Message], progress: Progress, ambiguity: str = ""
    ) -> Binding:
        script = progress.script
        shape = Shape.of(request, script)
        run = progress.run_continued_by(shape, history) or progress.run_of(shape)
        step = progress.step_after(run, history)
        conversation = hash((progress.number, step, session_of(request), opening_of(request)))
        closing = closing_blocks(history)
        late = self._added_since_no_answer(conversation, closing)
        added = closing if follows_an_answer(history) else late
        if _is_about_history(request, shape, history, run, has_instruction=bool(closing)):
            return _side_in_doubt(request)
        if ambiguity:
            return refusal(request, "ambiguous", ambiguity)
        if added and not is_notice("\n".join(added), request.messages, self._progress):
            return self._refuse_prompt(request, added)
        if late or (added and step > len(progress.steps)):
            return Binding(Exchange(request, "follow-up", FILLER, script, step, shape=run.number))
        if step > len(progress.steps):
            problem = f"the script for {excerpt(script.prompt)} has no reply for step {step}"
            return refusal(request, "unmatched", problem)
        attempts = progress.attempts(run, request, history, step)
        if attempts.calls_sent >= MAX_UNFINISHED:
            attempts.calls_sent = 0
            problem = f"the calls of step {step} for {excerpt(script.prompt)} are in none of the histories"
            problem += f" that followed, although they were sent {MAX_UNFINISHED} times"
            return refusal(request, "unmatched", problem)
        binding = self._serve_step(request, shape, history, progress, run, step, attempts)
        self._unanswered.pop(conversation, None)
        if not _leaves_a_message(binding.exchange.reply):
            remember(self._unanswered, conversation, (len(closing), hash(closing)))
        return binding

    def _added_since_no_answer(self, conversation: int, closing: tuple[str, ...]) -> tuple[str, ...]:
        """A retry repeats its request, but the next prompt is put after the one that got no answer."""
        count, digest = self._unanswered.get(conversation, (0, None))
        return closing[count:] if hash(closing[:count]) == digest else ()

    def _refuse_prompt(self, request: Request, blocks: Sequence[str]) -> Binding:
        if (last := last_user_text(request.messages)) is None:
            return refusal(request, "unmatched", "the request has no user message")
        blocks = blocks or [last]
        # Servers put context beside a prompt, so any of these may be the prompt.
        quoted = ", ".join(excerpt(block, _QUOTED_CHARS) for block in blocks[-_QUOTED_BLOCKS:])
        problem = f"no script has this prompt: {quoted}"
        if inner := next(self._prompts.matches([Message("user", tuple(blocks))]), None):
            problem += f". For {excerpt(inner.script.prompt)} to count inside it, {doubts.SAY_PARTIAL}"
        return refusal(request, "unmatched", problem)


def _side_in_doubt(request: Request) -> Binding:
    binding = filler(request, "side")
    binding.exchange.doubt = doubts.about_filler(request)
    return binding


def _is_about_history(
    request: Request, shape: Shape, history: Sequence[Message], run: Run, *, has_instruction: bool
) -> bool:
    """Whether it replays the conversation for a title or a summary. A new prompt looks much the same."""
    latest = run.latest
    if latest is None:
        return False
    lacks_tools = bool(run.shape.tools) and not shape.tools
    if holds_reply(history) and lacks_tools and not shape.has_system_of(run.shape):
        return True
    is_asked_otherwise = latest.token_cap != token_cap(request) or not shape.has_setup_of(run.shape)
    return latest.was_refused and holds_reply(request.messages) and has_instruction and is_asked_otherwise


def _holds_as_json(request: Request, script: Script) -> bool:
    """As the last value of an object or array, which is one way to ask for a title."""
    texts = [message.text for message in request.messages if message.role == "user"]
    values = [f'"{spelling}"{end}' for spelling in json_spellings(script.prompt) for end in "]}"]
    return any(value in text for value in values for text in texts)


def _leaves_a_message(reply: Reply) -> bool:
    return not reply.fails and bool(reply.full_text or (reply.calls and not reply.length))
