"""Tells a server's side requests, such as one for a title or a summary, from the conversation.

Only structure and what the user has named decide. In doubt the answer is no: the request then gets a run
through the script of its own, which costs the conversation nothing, whereas filler could starve it.
"""

from collections.abc import Sequence

from dsh_fake_llm.progress import Progress, Run, closing_user_blocks, opening_of, token_cap
from dsh_fake_llm.request import Message, Request
from dsh_fake_llm.shape import Shape, Shapes


def is_named(request: Request, known: Shapes) -> bool:
    """Whether the user has said that this is a side request."""
    texts = (message.text for message in request.messages if message.role in ("system", "user"))
    return bool(known.side_texts) and (
        request.model in known.side_texts or any(name in text for text in texts for name in known.side_texts)
    )


def was_in_preflight(shape: Shape, known: Shapes) -> bool:
    """Whether it has most of what set one of the preflight's side requests apart from the conversation."""
    for side in known.side:
        if not shape.has_setup_of(side):
            continue
        if known.conversation is None:
            if shape.is_like(side):
                return True
        elif telling := side.traits - known.conversation.traits:
            if 2 * len(telling & shape.traits) > len(telling):
                return True
        elif not shape.has_setup_of(known.conversation):
            return True
    return False


def is_about_prompt(shape: Shape, progress: Progress, known: Shapes, offers_tools: bool) -> bool:
    """Whether a request with no reply in its history talks about the prompt rather than posing it.

    Another system prompt is not enough, since it may vary in ways that one preflight cannot show.
    """
    conversation = known.conversation
    only_quotes = shape.placement == "quoted" and not (conversation and conversation.placement == "quoted")
    if only_quotes and offers_tools and not shape.tools:
        return True
    if conversation and not progress.script.is_child:
        lacks_tools = bool(conversation.tools) and not shape.tools & conversation.tools
        if lacks_tools or (only_quotes and not shape.has_setup_of(conversation)):
            return True
    return any(_yields_to(shape, run.shape, conversation) for run in progress.served_runs)


def _yields_to(shape: Shape, served: Shape, conversation: Shape | None) -> bool:
    """Whether another shape, in which the same script has been asked for, is plainly the conversation."""
    if shape.is_like(served) or (conversation and shape.is_like(conversation)):
        return False
    if conversation and served.is_like(conversation):
        return True
    if shape.tools and not served.tools:
        return False
    if shape.placement == "quoted" and served.placement != "quoted":
        return True
    return bool(served.tools) and not shape.tools and served.placement in ("whole", shape.placement)


def is_about_history(request: Request, shape: Shape, history: Sequence[Message], run: Run, step: int) -> bool:
    """Whether the request replays the conversation under another instruction, as one for a summary does."""
    latest = run.latest
    if latest is None:
        return False
    has_other_system = not shape.has_system_of(run.shape)
    if has_other_system and not shape.tools:
        return True
    adds_a_block = closing_user_blocks(history) > run.closing_blocks.get(step, 0)
    # The instruction may also stand in place of a notice that ended the refused request.
    replaces_a_block = latest.was_refused and bool(shape.context) and not shape.has_context_of(latest.shape)
    if not adds_a_block and not replaces_a_block:
        return False
    if latest.opening != opening_of(request):
        return False  # the summary is in place, so this is the conversation going on
    lacks_tools = bool(run.shape.tools) and not shape.tools
    return has_other_system or lacks_tools or latest.was_refused or latest.token_cap != token_cap(request)
