"""Builds histories and sends them straight to the binder."""

from dsh_fake_llm import Message, Reply, Request, Script, Status, Tool, ToolCall, new_marker
from dsh_fake_llm.binding import Binder

TOOLS = (Tool("bash", {}),)
CALL = Reply(calls=[ToolCall("bash")])
DOWN = Reply(fault=Status(500))
DONE = Reply("done")


class Model:
    def __init__(self, marked=False, binder=Binder):
        self.marked = marked
        self._binder = binder()

    def add(self, prompt, *replies, **options):
        marker = new_marker() if self.marked else None
        script = Script(f"{prompt} {marker}" if marker else prompt, replies, marker, **options)
        self._binder.add(script)
        return script

    def expect(self, shapes):
        self._binder.known = shapes

    def ask(self, *messages, tools=TOOLS, max_tokens=100, session=None, model="big", headers=()):
        headers = dict(headers) | ({"x-session-id": session} if session else {})
        request = Request(
            "chat", "/", headers, key="k", model=model, max_tokens=max_tokens, messages=messages, tools=tools
        )
        binding = self._binder.bind(request)
        binding.delivered()
        return binding.exchange


def user(*texts):
    return Message("user", texts)


def said(text):
    return Message("assistant", (text,))


def system(text):
    return Message("system", (text,))


def ran(exchange, result="ok"):
    results = (Message("tool", (result,), call_id=call.id) for call in exchange.calls)
    return [Message("assistant", calls=exchange.calls), *results]


def place(exchange):
    return exchange.kind, exchange.step, exchange.attempt
