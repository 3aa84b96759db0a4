"""A strict fake makes up no success, and still serves side requests and woken sessions."""

import json

import pytest

from dsh_fake_llm import Message, Reply, Request, Script, Shapes, Status, ToolCall
from dsh_fake_llm.strict import MAX_UNFINISHED, StrictBinder
from tests.fake_llm.histories import CALL, DONE, DOWN, TOOLS, Model, place, ran, said, system, user

SYSTEM, TITLER = system("You are an agent that works here."), system("Ponle nombre.")
OFFICIAL = {"x-deepseek-harness-session-id": "s"}
REFUSED = Reply(fault=Status(400))
DELEGATE = Reply(calls=[ToolCall("subagent", {"prompt": "Dig"})])

either_server = pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no-tools"])


@pytest.fixture
def model():
    return Model(binder=StrictBinder)


def assert_refused(exchange, quoted):
    assert (exchange.kind, exchange.reply.fault.code) == ("unmatched", 400)
    assert repr(quoted) in exchange.reply.fault.message


def title_request(prompt):
    return TITLER, user("Name these:\n" + json.dumps([{"seq": 8, "text": prompt}], separators=(",", ":")))


@either_server
@pytest.mark.parametrize("earlier_tools", [None, TOOLS, ()], ids=["first", "after-tools", "after-none"])
@pytest.mark.parametrize("prompt", ["Other", "Pings", "ping", ""])
def test_a_prompt_that_no_script_has(model, prompt, earlier_tools, tools):
    model.add("Ping", DONE)
    if earlier_tools is not None:
        model.ask(SYSTEM, user("Ping"), tools=earlier_tools)
    assert_refused(model.ask(SYSTEM, user(prompt), user("Context."), tools=tools), prompt)


@either_server
@pytest.mark.parametrize("prompt", ["Ping pong", "Never Ping", 'Translate "Ping"'])
def test_a_first_prompt_that_contains_a_scripted_one_gets_its_script_and_a_note(model, prompt, tools):
    model.add("Ping", DONE)
    exchange = model.ask(SYSTEM, user(prompt), tools=tools)
    assert (exchange.reply, "`partial: true`" in exchange.doubt) == (DONE, True)


@either_server
@pytest.mark.parametrize("later", [[], [Reply("woken")]], ids=["over", "not-over"])
@pytest.mark.parametrize("change", [{}, {"max_tokens": 5}, {"tools": ()}, {"session": "s"}], ids=str)
@pytest.mark.parametrize("prompt", ["Other", "Ping again"])
def test_a_second_prompt_that_no_script_has(model, prompt, change, later, tools):
    model.add("Ping", DONE, *later)
    model.ask(SYSTEM, user("Ping"), tools=tools, session="s")
    history = SYSTEM, user("Ping"), said("done"), user(prompt)
    assert_refused(model.ask(*history, **{"tools": tools} | change), prompt)


def test_a_second_prompt_in_a_session_that_an_earlier_process_began(model):
    model.add("Ping", DONE)
    assert_refused(model.ask(user("Ping"), said("done"), user("Other")), "Other")


def test_a_second_prompt_of_an_image_alone(model):
    model.add("Ping", DONE)
    assert_refused(model.ask(user("Ping"), said("done"), Message("user", images=1)), "[an image]")


@pytest.mark.parametrize("first", [REFUSED, DOWN, Reply(reasoning="Hm."), Reply(length=True)])
def test_a_prompt_after_one_that_left_no_answer(model, first):
    model.add("Ping", first, DONE), model.add("Next", DONE)
    history = [user("Ping"), user("Context.")]
    model.ask(*history)
    assert_refused(model.ask(*history, user("Other")), "Other")
    assert model.ask(*history, user("Other"), user("Next")).reply == DONE
    assert model.ask(*history).kind == "scripted"


@pytest.mark.parametrize("result", ["dug", "job-1", "see job-1.txt", "a b\njob-1"])
def test_a_prompt_after_a_turn_with_calls_is_no_notice(model, result):
    model.add("Ping", DELEGATE, DONE), model.add("Dig", Reply(result))
    step = ran(model.ask(user("Ping")), result)
    model.ask(user("Ping"), *step)
    assert_refused(model.ask(user("Ping"), *step, said("done"), user(f"Is it {result}?")), f"Is it {result}?")


def test_a_script_that_ends_with_a_call(model):
    model.add("Ping", CALL)
    exchange = model.ask(user("Ping"), *ran(model.ask(user("Ping"))))
    assert_refused(exchange, "Ping")
    assert "no reply for step 2" in exchange.problem


def test_calls_that_no_history_ever_holds(model):
    model.add("Ping", CALL, DONE)
    assert [model.ask(user("Ping")).reply for _ in range(MAX_UNFINISHED)] == [CALL] * MAX_UNFINISHED
    assert_refused(model.ask(user("Ping")), "Ping")


def test_a_client_with_no_tools_gets_the_script_after_one_with_tools(model):
    model.add("Ping", DONE)
    assert [model.ask(user("Ping"), tools=tools).reply for tools in (TOOLS, ())] == [DONE, DONE]


@pytest.mark.parametrize("answer", [DONE, DOWN], ids=["answered", "failed"])
@pytest.mark.parametrize(
    ("result", "notice"),
    [
        ("started subagent 0380ac3b-4186-43c4", "Background subagent 0380ac3b-4186-43c4 finished."),
        ("started background job bash-1", "background job bash-1 (bash: sleep 1) finished"),
        ("It is under way.", "A child says: dug"),
    ],
)
def test_a_woken_parent_gets_filler_and_its_next_prompt_does_not(model, result, notice, answer):
    model.add("Ping", DELEGATE, answer), model.add("Dig", Reply("dug"))
    history = [user("Ping"), *ran(model.ask(user("Ping")), result)]
    model.ask(*history)
    history += [user(notice)] if answer.fails else [said("done"), user(notice)]
    assert model.ask(*history).kind == "follow-up"
    assert_refused(model.ask(*history, said("Noted."), user("Other")), "Other")


def test_a_woken_parent_gets_its_next_reply(model):
    job = Reply(calls=[ToolCall("bash", {"command": "make", "run_in_background": True})])
    model.add("Ping", job, DONE, Reply("woken"))
    history = [user("Ping"), *ran(model.ask(user("Ping")), "started job-1")]
    model.ask(*history)
    assert place(model.ask(*history, said("done"), user("job-1 has ended"))) == ("scripted", 3, 1)


@pytest.mark.parametrize("prompt", ["Ping", 'A "b"\nc'])
def test_the_official_title_request_before_and_after_the_conversations(model, prompt):
    model.add(prompt, DOWN, DONE)
    before = model.ask(*title_request(prompt), tools=(), headers=OFFICIAL)
    first = model.ask(SYSTEM, user(prompt, "Context."), headers=OFFICIAL)
    after = model.ask(*title_request(prompt), tools=(), headers=OFFICIAL)
    retry = model.ask(SYSTEM, user(prompt, "Context."), headers=OFFICIAL)
    assert (before.kind, first.reply, after.kind, retry.reply) == ("side", DOWN, "side", DONE)
    assert [first.doubt, after.doubt, retry.doubt] == ["", "", ""]


@pytest.mark.parametrize(
    "asked",
    [[user('Name "Ping"')], [user("Name it: Ping")], [user("Ping"), said("done"), user("Name it.")]],
    ids=["quoted", "labelled", "replayed"],
)
def test_another_servers_title_request_gets_filler_and_a_note(model, asked):
    model.add("Ping", DONE)
    model.ask(SYSTEM, user("Ping"))
    exchange = model.ask(TITLER, *asked, tools=())
    assert (exchange.kind, "side_requests" in exchange.doubt) == ("side", True)


def test_without_tools_another_system_prompt_makes_no_side_request_of_a_second_prompt(model):
    model.add("Ping", DONE)
    model.ask(SYSTEM, user("Ping"), tools=())
    assert_refused(model.ask(TITLER, user("Ping"), said("done"), user("Other"), tools=()), "Other")


@pytest.mark.parametrize(
    "sign", [{"max_tokens": 5}, {"headers": {"x-deepseek-harness-compact": "1"}}], ids=str
)
def test_compaction_gets_its_summary_and_the_turn_goes_on(model, sign):
    model.add("Ping", CALL, REFUSED, DONE)
    step = ran(model.ask(user("Ping")))
    model.ask(user("Ping"), *step)
    assert model.ask(user("Ping"), *step, user("Kürzen."), **sign).kind == "side"
    assert model.ask(user("A summary."), *step, user("Fresh context.")).reply == DONE
    assert_refused(model.ask(user("A summary.")), "A summary.")


def test_what_the_user_names_is_a_side_request_beyond_doubt(model):
    model.expect(Shapes(side_texts=("Ponle",)))
    exchange = model.ask(TITLER, user("Anything"))
    assert (exchange.kind, exchange.doubt) == ("side", "")


@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize(
    "blocks",
    [["<ask>Ping</ask>"], ["Task: Ping"], ["Now.\nPing\nMore."], ["Ping[image omitted]"], ["Ping", "More."]],
)
def test_a_wrapped_prompt_is_served_with_a_note_unless_it_is_partial(model, blocks, is_partial):
    model.add("Ping", DONE, is_partial=is_partial)
    exchange = model.ask(user(*blocks))
    assert (exchange.reply, bool(exchange.doubt)) == (DONE, not is_partial)


def test_a_partial_prompt_counts_anywhere_in_any_turn(model):
    model.add("Ping", DONE), model.add("capital", Reply("Paris"), is_partial=True)
    assert model.ask(user("Ping"), said("done"), user("Its capital is?")).reply == Reply("Paris")


def test_what_a_server_joins_to_a_childs_prompt_needs_no_note(model):
    model.add("Ping", DELEGATE, DONE), model.add("Dig", DONE)
    exchange = model.ask(user("DigYour parent is s0."))
    assert (exchange.reply, exchange.doubt) == (DONE, "")


def test_a_retry_and_a_second_shape_are_noted(model):
    model.add("Ping", DOWN, DONE)
    doubts = [model.ask(opening, user("Ping")).doubt for opening in (SYSTEM, SYSTEM, TITLER)]
    assert (doubts[0], "a retry" in doubts[1], "several shapes" in doubts[2]) == ("", True, True)


@pytest.mark.parametrize("word", ["x86_64", "PROJ-123", "0380ac3b-4186-43c4"])
def test_an_id_that_an_ordinary_command_printed_makes_no_notice_of_a_prompt(model, word):
    model.add("Ping", CALL, DONE)
    history = [user("Ping"), *ran(model.ask(user("Ping")), f"It is {word}")]
    model.ask(*history)
    assert_refused(model.ask(*history, said("done"), user(f"Use {word}")), f"Use {word}")


def test_a_word_of_a_command_is_no_childs_prompt(model):
    model.add("Ping", Reply(calls=[ToolCall("bash", {"command": "npm test"})]), DONE), model.add("test", DONE)
    assert model.ask(user("Run no test")).doubt


@pytest.mark.parametrize(
    ("members", "status", "cause"),
    [({}, 401, "no API key"), ({"key": "k", "objection": "there is no max_tokens"}, 400, "no max_tokens")],
)
def test_what_a_provider_would_refuse_uses_up_no_reply(members, status, cause):
    binder = StrictBinder()
    binder.add(Script("Ping", [DOWN, DONE]))
    refused = binder.bind(Request("chat", "/", {}, messages=(user("Ping"),), **members)).exchange
    assert (refused.kind, refused.reply.fault.code) == ("invalid", status)
    assert cause in refused.problem
    assert binder.bind(Request("chat", "/", {}, key="k", messages=(user("Ping"),))).exchange.reply == DOWN
