"""Puts into words the guess that a strict fake made to answer a request, and how a user can settle it."""

from collections.abc import Iterable

from dsh_fake_llm.binding import excerpt
from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.matching import Match
from dsh_fake_llm.notices import is_an_argument
from dsh_fake_llm.progress import Progress, session_of
from dsh_fake_llm.request import Request
from dsh_fake_llm.script import Script
from dsh_fake_llm.turns import IMAGE, closing_blocks, follows_an_answer, last_user_text

SAY_PARTIAL = "give that script `partial: true`"
_NAME_SIDE_REQUESTS = "name a text or the model of each side request under `side_requests`"


def about_filler(request: Request) -> str:
    text = excerpt(last_user_text(request.messages) or "")
    return f"took {text} for a side request, and sent filler; {_NAME_SIDE_REQUESTS}"


def about_reply(exchange: Exchange, match: Match, progress: Progress, scripts: Iterable[Script]) -> str:
    request, script = exchange.request, progress.script
    prompt = excerpt(script.prompt)
    calls = (call for each in scripts for reply in each.replies for call in reply.calls)
    if not match.is_certain and not is_an_argument(script, calls):  # servers add to a child's prompt
        return f"took {excerpt(match.block)} for the prompt {prompt}; if so, {SAY_PARTIAL}"
    history = request.messages[match.position :]
    last = next(reversed(closing_blocks(history)), match.block)
    # In a session that is named, the fake would have seen an earlier prompt that went unanswered.
    may_have_context = script.is_partial or session_of(request) or follows_an_answer(history)
    if not may_have_context and last not in match.block and last != IMAGE:
        return f"took {excerpt(last)} for context of the prompt {prompt}; if so, {SAY_PARTIAL}"
    if len(progress.served_runs) > 1:
        return f"played the script for {prompt} for requests of several shapes; {_NAME_SIDE_REQUESTS}"
    has_a_choice = exchange.step == 1 and len(progress.steps[0]) > 1
    if has_a_choice and exchange.attempt > 1 and not session_of(request):
        return (
            f"took another request with {prompt} for a retry;"
            " a second conversation needs its own prompt or an x-session-id header"
        )
    return ""
