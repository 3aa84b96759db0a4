"""Whether the calls and results of a history pair up, as every provider demands."""

from collections.abc import Sequence

from dsh_fake_llm.request import Message


def unpaired(messages: Sequence[Message]) -> list[str | None]:
    """The ids of calls with no result, and of results with no call."""
    calls = {call.id for message in messages for call in message.calls}
    return sorted(calls ^ {message.call_id for message in messages if message.role == "tool"}, key=str)


def misplaced(messages: Sequence[Message]) -> str:
    """Describes the first result that does not come right after its call, if there is one."""
    calls = {call.id for message in messages for call in message.calls}
    open_calls: list[str | None] = []
    role_before = "no"
    for message in messages:
        if message.role != "tool":
            open_calls, role_before = [call.id for call in message.calls], message.role
        elif message.call_id in open_calls:
            open_calls.remove(message.call_id)
        elif message.call_id in calls:
            return f"the result of {message.call_id} is repeated, or follows another {role_before} message"
    return ""
