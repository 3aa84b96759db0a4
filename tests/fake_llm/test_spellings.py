"""Each spelling changes the stream of the APIs that have it, and is in the schema and the specification."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from dsh_fake_llm import SPELLINGS, Exchange, Reply, Request, ToolCall, Usage, script_schema
from dsh_fake_llm.response import render

CALLS = (ToolCall("a", "{}", "one", 2), ToolCall("b", "{}", "two"))
OF_AN_ERROR = ("error-in-choice", "bare-error")


def body(api, name, *, is_used=True):
    spelling = [name] if is_used else []
    reply = Reply(["x", "y"], "r", CALLS, usage=Usage(3, 5, 7), spelling=spelling)
    reply = Reply("x", spelling=spelling) if api == "messages" and name == "stop-sequence" else reply
    reply = replace(reply, fault="error-event") if name in OF_AN_ERROR else reply
    exchange = Exchange(Request(api, "/", {}, stream=True), "scripted", reply, calls=reply.calls)
    return b"".join(chunk for write in render(exchange).writes for chunk in write)


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_changes_just_the_apis_that_have_it(name, api):
    assert (body(api, name) != body(api, name, is_used=False)) == (api in SPELLINGS[name])


def test_the_stop_reason_can_be_a_stop_sequence():
    assert b'"stop_reason":"stop_sequence"' in body("messages", "stop-sequence")


def test_the_schema_and_the_specification_list_them_all():
    page = (Path(__file__).parents[2] / "spec" / "README.md").read_text()
    table = page.partition("### Spellings")[2].partition("###")[0]
    assert re.findall(r"(?m)^\|[^|]*\| `([a-z-]+)` \|", table) == list(SPELLINGS)
    assert script_schema()["$defs"]["reply"]["properties"]["spelling"]["items"]["enum"] == list(SPELLINGS)


def test_an_unknown_spelling_is_named():
    with pytest.raises(ValueError, match="'b0m' is none"):
        Reply("x", spelling=["b0m"])
