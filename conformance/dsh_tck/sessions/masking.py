"""A secret that one message gives away by its shape may stand bare in the next."""

from collections.abc import Iterator

from dsh_tck.core import wire
from dsh_tck.core.secrets import Masker
from dsh_tck.sessions.conversation import Conversation, Failure, Prompt, Reply


def masker_for(conversation: Conversation, masker: Masker) -> Masker:
    calls = [call for session in conversation.sessions.values() for call in session.calls()]
    commands = (wire.string(wire.member(call.parsed_arguments, "command")) for call in calls)
    return masker.knowing(
        [*_texts(conversation), *(call.arguments for call in calls)], filter(None, commands)
    )


def _texts(conversation: Conversation) -> Iterator[str]:
    for item in (item for s in conversation.sessions.values() for turn in s.turns for item in turn.items):
        if isinstance(item, Prompt):
            yield from item.texts
        else:
            yield item.text
        if isinstance(item, Reply | Failure):
            yield item.reasoning if isinstance(item, Reply) else item.message
