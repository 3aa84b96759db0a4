"""How a history ends: what the user's side has added since the model last spoke."""

from collections.abc import Sequence

from dsh_fake_llm.request import Message

IMAGE = "[an image]"


def closing_blocks(history: Sequence[Message]) -> tuple[str, ...]:
    """What the user messages after the last reply or result hold."""
    blocks: list[str] = []
    for message in history:
        if message.role == "user":
            blocks += message.texts + (IMAGE,) * message.images
        elif message.role != "system":
            blocks.clear()
    return tuple(blocks)


def follows_an_answer(history: Sequence[Message]) -> bool:
    """Whether the model had the last word, so that whatever follows starts a turn."""
    roles = [message.role for message in history if message.role in ("assistant", "tool")]
    return roles[-1:] == ["assistant"]


def last_user_text(history: Sequence[Message]) -> str | None:
    return next((message.text for message in reversed(history) if message.role == "user"), None)
