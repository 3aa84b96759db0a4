"""Tells a server's notice that a child or a job has ended from a new prompt. Both are user messages."""

import re
from collections.abc import Collection, Iterable, Sequence

from dsh_fake_llm.matching import holds_words, json_spellings
from dsh_fake_llm.request import Message
from dsh_fake_llm.script import Script, ToolCall

# An id such as `bash-1`, a UUID or a run of hex digits, but no part of a path or a file name.
_HANDLE = re.compile(
    r"(?<![\w./-])(?=[\w-]*\d)(?:[a-zA-Z\d]+(?:[-_][a-zA-Z\d]+)+|[a-f\d]{12,})(?![\w/-]|\.\w)"
)
_IN_THE_BACKGROUND = re.compile(r'(?i)background"\s*:\s*true')
_MAX_RECEIPT_CHARS = 300


def calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.calls]


def is_delegated(script: Script, calls: Iterable[ToolCall]) -> bool:
    """Whether one of these calls hands the prompt to a tool, which makes it a child's."""
    escaped = json_spellings(script.marker or script.prompt)
    return any(spelling in call.raw_arguments for call in calls for spelling in escaped)


def is_an_argument(script: Script, calls: Iterable[ToolCall]) -> bool:
    """The same, but no mere word of a command: a prompt such as `test` is in many."""
    if script.marker or script.is_partial:
        return is_delegated(script, calls)
    return any(f'"{text}"' in call.raw_arguments for call in calls for text in json_spellings(script.prompt))


def is_notice(text: str, messages: Sequence[Message], scripts: Collection[Script]) -> bool:
    """Whether the text names work that this conversation left running, or brings a child's answer."""
    calls = calls_in(messages)
    children = [script for script in scripts if is_an_argument(script, calls)]
    running = {
        call.id
        for call in calls
        if _IN_THE_BACKGROUND.search(call.raw_arguments) or any(is_an_argument(c, [call]) for c in children)
    }
    results = [message for message in messages if message.role == "tool"]
    receipts = (result.text for result in results if result.call_id in running)
    if any(holds_words(text, handle) for receipt in receipts for handle in _handles_in(receipt)):
        return True
    answers = (reply.full_text for script in children for reply in script.replies[-1:])
    return any(
        answer and holds_words(text, answer) and not any(answer in result.text for result in results)
        for answer in answers
    )


def _handles_in(result: str) -> list[str]:
    """A tool that leaves work running answers with one short sentence, which gives the work an id."""
    sentence = result.strip()
    is_receipt = len(sentence) <= _MAX_RECEIPT_CHARS and " " in sentence and "\n" not in sentence
    return _HANDLE.findall(sentence) if is_receipt else []
