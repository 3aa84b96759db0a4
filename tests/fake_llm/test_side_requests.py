"""Side requests use up nothing of the conversation's, and no conversation is taken for one."""

import json
from dataclasses import replace

import pytest

from dsh_fake_llm import Gate, Reply, Shape, Shapes, Tool, ToolCall
from tests.fake_llm.histories import CALL, DONE, DOWN, TOOLS, Model, place, ran, said, system, user

SYSTEM = system("You are an agent that works in /home/a. Today is 1 May. Give each report a title.")
OWN_TOOL = (Tool("set_name", {}),)
HELD = Reply("a", hold=Gate(), fault="reset")

# Each is given the prompt and the conversation's tools, and returns its messages and options.
OF_ANOTHER_SHAPE = {
    "bare": lambda prompt, tools: ([user(prompt)], {"tools": ()}),
    "quoted": lambda prompt, tools: ([user(f"Überschrift: „{prompt}“")], {"tools": ()}),
    "json": lambda prompt, tools: ([user(f"Titre : {json.dumps([prompt])}")], {"tools": ()}),
    "embedded": lambda prompt, tools: ([SYSTEM, user(f"请为下面的内容生成标题: {prompt}")], {"tools": ()}),
    "own-system": lambda prompt, tools: ([system("Ponle nombre."), user(prompt)], {"tools": tools}),
    "own-tool": lambda prompt, tools: ([SYSTEM, user(f"Nimi: {prompt}")], {"tools": OWN_TOOL}),
    "quoted-with-tools": lambda prompt, tools: ([SYSTEM, user(f'Nome: "{prompt}"')], {"tools": tools}),
}
LIKE_A_RETRY = {
    "own-model": lambda prompt, tools: ([SYSTEM, user(prompt)], {"tools": tools, "model": "small"}),
    "instruction": lambda prompt, tools: ([SYSTEM, user(prompt), user("Назови чат.")], {"tools": tools}),
}
ALL = OF_ANOTHER_SHAPE | LIKE_A_RETRY

either_server = pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no-tools"])


def each_of(sides):
    return pytest.mark.parametrize("side", sides.values(), ids=sides)


def ask_aside(model, side, script, tools=TOOLS):
    messages, options = side(script.prompt, tools)
    return model.ask(*messages, **options)


def run_preflight(model, tools, *sides, opening=SYSTEM):
    other = Model(marked=True)
    script = other.add("hello", DONE, is_numbered=True)
    asides = [ask_aside(other, side, script, tools) for side in sides]
    real = other.ask(opening, user(script.prompt), tools=tools)
    model.expect(Shapes(Shape.of(real.request, script), tuple(Shape.of(e.request, script) for e in asides)))


@either_server
@pytest.mark.parametrize("has_preflight", [True, False])
def test_a_system_prompt_may_speak_of_titles(model, tools, has_preflight):
    if has_preflight:
        run_preflight(model, tools)
    script = model.add("go", DOWN, DONE)
    assert [model.ask(SYSTEM, user(script.prompt), tools=tools).reply for _ in range(2)] == [DOWN, DONE]


@either_server
@each_of(ALL)
@pytest.mark.parametrize("is_child", [False, True], ids=["root", "child"])
def test_a_side_request_that_the_preflight_showed_gets_filler(model, side, tools, is_child):
    run_preflight(model, tools, side)
    script = model.add("go", HELD, DONE, is_child=is_child)
    for attempt in (1, 2):
        aside = ask_aside(model, side, script, tools)
        assert (aside.kind, aside.script, aside.reply.hold) == ("side", script, None)
        assert place(model.ask(SYSTEM, user(script.prompt), tools=tools)) == ("scripted", 1, attempt)
    assert ask_aside(model, side, script, tools).kind == "side"


@either_server
@each_of(OF_ANOTHER_SHAPE)
@pytest.mark.parametrize("has_preflight", [True, False])
@pytest.mark.parametrize("is_child", [False, True], ids=["root", "child"])
def test_a_new_side_request_leaves_the_conversation_its_replies(model, side, tools, has_preflight, is_child):
    if has_preflight:
        run_preflight(model, tools)
    script = model.add("go", DOWN, CALL, DOWN, DONE, is_child=is_child)
    history, shapes = [SYSTEM, user(script.prompt)], set()
    for reply in script.replies:
        aside = ask_aside(model, side, script, tools)
        real = model.ask(*history, tools=tools)
        assert real.reply == reply
        assert real.shape != aside.shape
        shapes.add(real.shape)
        history += ran(real) if real.calls else []
    assert len(shapes) == 1


@either_server
@each_of(OF_ANOTHER_SHAPE)
def test_once_the_known_shape_has_asked_any_other_is_a_side_request(model, side, tools):
    run_preflight(model, tools)
    script = model.add("go", HELD, DONE)
    model.ask(SYSTEM, user(script.prompt), tools=tools)
    assert ask_aside(model, side, script, tools).kind == "side"


@pytest.mark.parametrize("name", ["bare", "quoted", "json", "embedded", "own-tool"])
def test_a_request_without_the_conversations_tools_is_a_side_request(model, name):
    run_preflight(model, TOOLS)
    assert ask_aside(model, ALL[name], model.add("go", HELD)).kind == "side"


@pytest.mark.parametrize("name", ["bare", "quoted", "json", "embedded"])
def test_without_a_preflight_the_request_with_tools_is_the_conversation(model, name):
    script = model.add("go", CALL, DONE)
    model.ask(SYSTEM, user(script.prompt))
    assert ask_aside(model, ALL[name], script).kind == "side"
    assert model.ask(user("Something about nothing."), tools=()).kind == "side"


@pytest.mark.parametrize("name", ["bare", "quoted", "own-system"])
@pytest.mark.parametrize("opening", [SYSTEM, system("Dig, then report.")], ids=["same-system", "own-system"])
@either_server
def test_a_child_may_have_a_shape_of_its_own(model, name, opening, tools):
    run_preflight(model, TOOLS, ALL[name])
    child = model.add("dig", DOWN, DONE, is_child=True)
    for reply in child.replies:
        assert ask_aside(model, ALL[name], child).kind == "side"
        assert model.ask(opening, user(child.prompt), tools=tools).reply == reply


@either_server
@pytest.mark.parametrize(
    "opening",
    [
        system("You are an agent that works in /srv/b. Today is 2 June. Give each report a title."),
        system("Nothing like the first."),
    ],
    ids=["a-little", "wholly"],
)
def test_a_system_prompt_may_differ_from_that_of_the_preflight(model, tools, opening):
    run_preflight(model, tools, ALL["bare"], ALL["instruction"])
    script = model.add("go", DOWN, DONE)
    history = [opening, user(script.prompt), user("It is noon.")]
    assert [model.ask(*history, tools=tools).reply for _ in range(2)] == [DOWN, DONE]


@pytest.mark.parametrize("change", [{"model": "other"}, {"max_tokens": None}])
def test_a_retry_may_change_the_model_or_the_cap(model, change):
    run_preflight(model, TOOLS, ALL["bare"])
    script = model.add("go", DOWN, DONE)
    first, retry = (model.ask(SYSTEM, user(script.prompt), **options) for options in ({}, change))
    assert (retry.reply, retry.shape) == (DONE, first.shape)


def test_call_ids_keep_a_conversation_whose_shape_changes(model):
    run_preflight(model, TOOLS)
    script = model.add("go", CALL, DONE)
    first = model.ask(SYSTEM, user(script.prompt))
    second = model.ask(system("Now act."), user(script.prompt), *ran(first), tools=OWN_TOOL)
    assert (second.reply, second.shape) == (DONE, first.shape)


@either_server
@pytest.mark.parametrize("closing", [[], [user("Benenne es.")]], ids=["bare", "instruction"])
def test_a_side_request_that_holds_the_answer_leaves_a_woken_session_its_reply(model, tools, closing):
    script = model.add("go", DONE, Reply("woken"))
    history = [user(script.prompt), said("done")]
    model.ask(SYSTEM, history[0], tools=tools)
    assert model.ask(system("Ponle nombre."), *history, *closing, tools=()).kind == "side"
    assert place(model.ask(SYSTEM, *history, user("A child has ended."), tools=tools)) == ("scripted", 2, 1)


def test_a_childs_prompt_is_served_after_a_side_request_that_wraps_it_less():
    model = Model(marked=True)
    child = model.add("dig", DONE, is_child=True)
    parent = model.add("go", Reply(calls=[ToolCall("subagent", {"prompt": child.prompt})]), DONE)
    model.ask(SYSTEM, user(parent.prompt))
    ask_aside(model, ALL["bare"], child)
    assert model.ask(SYSTEM, user(f"<task>{child.prompt}</task>")).reply == DONE


@pytest.mark.parametrize("is_numbered", [False, True])
def test_what_the_user_names_is_a_side_request_whatever_its_shape(model, is_numbered):
    model.expect(Shapes(side_texts=("small", "Назови", "Ponle")))
    script = model.add("go", DONE, is_numbered=is_numbered)
    for name in ("own-model", "instruction", "own-system"):
        assert ask_aside(model, ALL[name], script).kind == "side"
    assert model.ask(user("Ponle nombre.")).kind == "side"
    assert place(model.ask(SYSTEM, user(script.prompt))) == ("scripted", 1, 1)


def test_a_numbered_script_gives_each_request_an_answer_of_its_own():
    model = Model(marked=True)
    first = Reply(["Hello, ", "world."], hold=Gate())
    script = model.add("go", first, is_numbered=True)
    exchanges = [model.ask(SYSTEM, user(script.prompt)) for _ in range(2)]
    exchanges += [ask_aside(model, side, script) for side in ALL.values()]
    assert {(exchange.kind, exchange.step) for exchange in exchanges} == {("scripted", 1)}
    assert all(replace(each.reply, text=list(each.reply.text_deltas[:-1])) == first for each in exchanges)
    assert len({exchange.reply.full_text for exchange in exchanges}) == len(exchanges)
    assert model.ask(SYSTEM, user(script.prompt), said("Hello"), user("Again.")).kind == "follow-up"
