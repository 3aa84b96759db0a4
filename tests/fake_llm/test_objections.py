"""What a real provider would refuse."""

import pytest

from dsh_fake_llm import Message, Reply, Request, Script, ToolCall, pairing
from dsh_fake_llm.strict import StrictBinder
from tests.fake_llm.support import ASK, PROMPT

CHAT, MESSAGES = "/chat/completions", "/v1/messages"
VERSION = {"anthropic-version": "2023-06-01"}
USE, RESULT = {"type": "tool_use", "id": "c", "input": {}}, {"type": "tool_result", "tool_use_id": "c"}


def with_message(role, content, **members):
    return {"messages": [*ASK["messages"], {"role": role, "content": content, **members}]}


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("path", "headers", "members", "objection"),
    [
        (CHAT, {}, {}, ""),
        (MESSAGES, VERSION, with_message("user", [RESULT, {"type": "text", "text": "x"}]), ""),
        (CHAT, {"content-type": "text/plain"}, {}, "Content-Type"),
        (CHAT, {}, {"tools": [{"name": "bash"}]}, "a tool is not"),
        (CHAT, {}, with_message("assistant", None), "has no content"),
        (CHAT, {}, with_message("assistant", "x", tool_calls=[]), "empty tool_calls"),
        (CHAT, {}, with_message("assistant", None, tool_calls=[{"id": "c"}]), "lacks type"),
        (CHAT, {}, with_message("user", [RESULT]), "a block that chat completions lack"),
        (MESSAGES, {}, {}, "anthropic-version"),
        (MESSAGES, VERSION, {"max_tokens": None}, "max_tokens"),
        (MESSAGES, VERSION, {"tools": [{"name": "bash", "parameters": {}}]}, "input_schema"),
        (MESSAGES, VERSION, with_message("tool", "x"), "the form of chat completions"),
        (MESSAGES, VERSION, with_message("user", [{"type": "text", "text": "x"}, RESULT]), "follows another"),
        (MESSAGES, VERSION, with_message("assistant", [USE | {"input": "{}"}]), "not an object"),
    ],
)
async def test_a_request_has_its_objection(fake, client, path, headers, members, objection):
    await client.post(path, json=ASK | {"max_tokens": 9} | members, headers=headers)
    found = fake.exchanges[0].request.objection
    assert objection in found and bool(found) == bool(objection)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("members", "effort"),
    [
        ({}, None),
        ({"reasoning_effort": "max", "thinking": {"type": "enabled"}}, "max"),
        ({"output_config": {"effort": "low"}}, "low"),
        ({"reasoning": {"effort": "none"}}, "off"),
        ({"thinking": {"type": "disabled"}}, "off"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2048}}, "budget"),
    ],
)
async def test_the_effort_is_read_in_each_form(fake, client, members, effort):
    await client.post(CHAT, json=ASK | members)
    assert fake.exchanges[0].request.effort == effort


USER, CALL = Message("user", (PROMPT,)), Message("assistant", calls=(ToolCall("bash", id="c"),))
ANSWER = Message("tool", ("out",), call_id="c")


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ((USER, CALL), "only one of a call and its result: c"),
        ((USER, ANSWER), "only one of a call and its result: c"),
        ((USER, CALL, USER, ANSWER), "follows another user message"),
        ((USER, CALL, ANSWER, ANSWER), "is repeated"),
    ],
)
def test_a_strict_fake_refuses_a_history_that_does_not_pair_up(history, problem):
    binder = StrictBinder()
    binder.add(Script(PROMPT, [Reply("Hello.")]))
    exchange = binder.bind(Request("chat", CHAT, {}, key="k", messages=history)).exchange
    assert (exchange.kind, exchange.reply.fault.code) == ("invalid", 400)
    assert problem in exchange.problem


def test_an_id_may_come_back_in_a_later_reply():
    history = (USER, CALL, ANSWER, CALL, ANSWER, USER)
    assert (pairing.unpaired(history), pairing.misplaced(history)) == ([], "")
