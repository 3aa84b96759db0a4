"""Legal variants that ask the model for more than the conversation, or only seem to."""

import json
from functools import partial

from tests.verdicts.servers import server


def no_tools():
    from dsh_reference import tools

    tools.offered = lambda settings: []


def system_prompt(text):
    def install():
        from dsh_reference import agent

        agent.SYSTEM_PROMPT = text

    return install


def children_without_tools():
    from dsh_reference import agent

    ask_model, run_call = agent.ask_model, agent.Turn.run_call

    def ask(settings, listener, session, body):
        if is_child(session):
            body = json.dumps(json.loads(body) | {"tools": []}).encode()
        return ask_model(settings, listener, session, body)

    async def run(turn, call):
        if is_child(turn.session):
            return "Error: there is no such tool", "UNKNOWN_TOOL"
        return await run_call(turn, call)

    agent.ask_model, agent.Turn.run_call = ask, run


def is_child(session):
    return len(session.id) == 36  # a UUID


def side_request(make_body, order="before", when=lambda session: True):
    """Asks once in each turn. `make_body` gets the prompt and the body of the turn's first request."""

    def install():
        import asyncio
        from contextlib import suppress

        from dsh_reference import agent
        from dsh_reference.model import stream_reply
        from dsh_reference.reply import ModelError, Reply

        ask_model, running = agent.ask_model, set()

        async def ask_aside(settings, listener, body):
            real = json.loads(body)
            side = {"model": real["model"], "stream": True} | make_body(real["messages"][-1]["content"], real)
            with suppress(ModelError):
                reply = Reply(lambda chunk: None)
                await stream_reply(settings, json.dumps(side).encode(), reply, listener.keep_pace)

        async def ask(settings, listener, session, body):
            if session.step > 1 or not when(session):
                return await ask_model(settings, listener, session, body)
            aside = partial(ask_aside, settings, listener, body)
            if order == "before":
                await aside()
            elif order == "beside":
                running.add(asyncio.create_task(aside()))
            reply = await ask_model(settings, listener, session, body)
            if order == "after":
                await aside()
            return reply

        agent.ask_model = ask

    return install


def message(role, text):
    return {"role": role, "content": text}


def bare(prompt, real):
    return {"messages": [message("user", prompt)]}


def quoted(prompt, real):
    return {"model": "a-small-model", "messages": [message("user", f"Eine Überschrift für „{prompt}“")]}


def own_system_prompt(prompt, real):
    return {"tools": real["tools"], "messages": [message("system", "起个名字。"), message("user", prompt)]}


def added_instruction(prompt, real):
    return real | {"messages": [*real["messages"], message("user", "Назови этот разговор.")]}


def legal(name, *tampers):
    server(name, "", *tampers)


legal("speaks-of-titles-without-tools", no_tools, system_prompt("Be brief, and give each report a title."))
legal("labels-every-prompt-first", side_request(bare))
legal("labels-every-prompt-first-without-tools", no_tools, side_request(bare))
legal("labels-only-children", side_request(bare, "beside", is_child))
legal("labels-prompts-and-gives-children-no-tools", children_without_tools, side_request(bare))
legal("asks-for-a-title-beside-without-tools", no_tools, side_request(quoted, "beside"))
legal("asks-for-a-title-afterwards-with-tools", side_request(own_system_prompt, "after"))
legal("asks-for-a-title-with-the-whole-request", side_request(added_instruction))
