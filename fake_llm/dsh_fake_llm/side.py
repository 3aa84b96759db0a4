"""Tells a server's own errands, such as a title or a summary, from the conversation that they quote.

No single trait is enough: a conversation may offer no tools, wrap its prompt, or end in a notice.
"""

import re
from collections.abc import Sequence

from dsh_fake_llm.matching import Fit, Match
from dsh_fake_llm.progress import Precedent, Progress
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.script import Reply, Status

_CONVERSATION = r"(?:conversation|session|chat|thread|transcript)"
_ERRAND = (  # compiled on first use: most runs never need it
    r"(?i)\b(?:generate|create|write|suggest|give|produce|propose|return|reply|respond)\b[^.\n]{0,40}\btitle\b"
    rf"|\btitle (?:for|of|this|the)\b[^.\n]{{0,30}}\b(?:{_CONVERSATION}|task|request|message|following)"
    rf"|\b(?:summari[sz]e|condense|name) (?:this|the) (?:\w+ )?{_CONVERSATION}"
    r"|(?:生成|起|拟).{0,20}标题|总结.{0,10}[对会]话"
)
_INSTRUCTION_CHARS = 2000  # an errand is stated at the start or the end of a text
_TOO_LONG_STATUSES = (400, 413)
_OPENING_QUOTES = "\"'`“「"


def asks_for_errand(request: Request, prompt: str = "") -> bool:
    """Whether the system text or the last message, apart from the prompt, asks for a title or a summary."""
    instructions = [message for message in request.messages[:1] if message.role == "system"]
    instructions += [message for message in request.messages[-1:] if message.role == "user"]
    return any(_states_errand(text, prompt) for message in instructions for text in message.texts)


def is_about_prompt(request: Request, match: Match, precedent: Precedent | None, knows_tools: bool) -> bool:
    """Whether the request talks about the prompt, as one for a title does, rather than posing it."""
    prompt = match.script.prompt
    if request.tools:
        return _is_in_quotes(match) and _states_errand(match.block, prompt)
    if match.script.expects_tools and all(m.role == "user" for m in request.messages[match.position :]):
        return True
    if precedent and precedent.had_tools and match.position == len(request.messages) - 1:
        return True
    return asks_for_errand(request, prompt) or (knows_tools and _is_in_quotes(match))


def is_about_history(request: Request, history: Sequence[Message], progress: Progress, step: int) -> bool:
    """Whether the request replays the conversation to add an instruction, as one for a summary does."""
    precedent = progress.precedent
    usual_blocks = progress.steps[step - 1].context_blocks if step <= len(progress.steps) else None
    if precedent is None or closing_user_blocks(history) <= (usual_blocks or 0):
        return False
    if precedent.opening != _opening(request):
        return False  # the summary is in place, so this is the conversation going on
    return (
        precedent.was_refused
        or precedent.max_tokens != _token_cap(request)
        or (precedent.had_tools and not request.tools)
    )


def closing_user_blocks(history: Sequence[Message]) -> int:
    count = 0
    for message in reversed(history):
        if message.role != "user":
            break
        count += len(message.texts)
    return count


def precedent_of(request: Request, fit: Fit, reply: Reply) -> Precedent:
    was_refused = isinstance(reply.fault, Status) and reply.fault.code in _TOO_LONG_STATUSES
    return Precedent(bool(request.tools), _token_cap(request), _opening(request), fit, was_refused)


def _opening(request: Request) -> int:
    return hash(next((message.texts[:1] for message in request.messages if message.role == "user"), None))


def _token_cap(request: Request) -> int | None:
    return request.max_tokens if isinstance(request.max_tokens, int) else None


def _states_errand(text: str, prompt: str) -> bool:
    rest = text.replace(prompt, "")
    if len(rest) > 2 * _INSTRUCTION_CHARS:
        rest = f"{rest[:_INSTRUCTION_CHARS]}\n{rest[-_INSTRUCTION_CHARS:]}"
    return re.search(_ERRAND, rest) is not None


def _is_in_quotes(match: Match) -> bool:
    start = match.block.find(match.script.prompt)
    if start < 0:
        return True  # only the marker is left of it: the prompt was escaped or cut short
    return start > 0 and match.block[start - 1] in _OPENING_QUOTES
