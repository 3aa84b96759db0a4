"""Pieces of a chat completions stream."""

import json

import httpx

DONE = "data: [DONE]\n\n"


def data(**members):
    return f"data: {json.dumps(members, ensure_ascii=False)}\n\n"


def event(finish_reason=None, **delta):
    return data(choices=[{"delta": delta, "finish_reason": finish_reason}])


def call(index, id, name, arguments):
    return event(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def answer(*events):
    return httpx.Response(200, headers={"content-type": "text/event-stream"}, text="".join(events))
