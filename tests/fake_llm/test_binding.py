"""Which reply a history gets. No sockets: requests go straight to the binder."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fake_llm import FILLER_TEXT, Message, Reply, Script, Status, ToolCall, new_marker
from dsh_fake_llm.binding import Binder
from tests.fake_llm.histories import CALL, DONE, DOWN, TOOLS, Model, place, ran, said, system, user


def test_replies_divide_into_steps_and_attempts(model):
    busy = Reply(fault=Status(429), times=2)
    script = model.add("go", busy, Reply(), CALL, DOWN, DONE)
    first = [model.ask(user(script.prompt)) for _ in range(4)]
    assert [exchange.reply for exchange in first] == [busy, busy, Reply(), CALL]
    assert script.unused == [DOWN, DONE]
    second = [model.ask(user(script.prompt), *ran(first[-1])) for _ in range(2)]
    assert [place(exchange) for exchange in second] == [("scripted", 2, 1), ("scripted", 2, 2)]
    assert script.unused == []


def test_a_last_failure_repeats(model):
    script = model.add("go", DOWN)
    assert [model.ask(user(script.prompt)).reply for _ in range(9)] == [DOWN] * 9


@pytest.mark.parametrize("own_id", [None, "same", ""])
@pytest.mark.parametrize(
    "mangle",
    [
        pytest.param(lambda step: step, id="whole"),
        pytest.param(lambda step: step[:1], id="no-results"),
        pytest.param(lambda step: [Message("assistant", calls=(ToolCall("", id=""),))], id="lost-ids"),
        pytest.param(lambda step: [said("Running it."), *step], id="text-apart"),
        pytest.param(lambda step: [*step, user("A job has finished.")], id="notice"),
    ],
)
def test_steps_follow_the_history(model, own_id, mangle):
    call = Reply(calls=[ToolCall("bash", id=own_id), ToolCall("bash", id=own_id)])
    history = [user(model.add("go", call, call, call, DONE).prompt)]
    for step in (1, 2, 3, 4):
        exchange = model.ask(*history)
        assert place(exchange) == ("scripted", step, 1)
        history += mangle(ran(exchange))


def test_issued_ids_place_a_history_that_keeps_only_its_last_result(model):
    prompt = user(model.add("go", CALL, CALL, DONE).prompt)
    second = model.ask(prompt, ran(model.ask(prompt))[1])
    assert model.ask(prompt, ran(second)[1]).reply == DONE
    assert model.ask(user("A summary."), *ran(second)).reply == DONE


def test_a_dropped_step_is_not_served_for_ever(model):
    prompt = user(model.add("go", CALL, DONE).prompt)
    exchanges = [model.ask(prompt) for _ in range(4)]
    assert [exchange.kind for exchange in exchanges] == ["scripted"] * 3 + ["follow-up"]
    assert len({call.id for exchange in exchanges for call in exchange.calls}) == 3


def test_text_left_by_a_failed_attempt_is_no_answer(model):
    prompt = user(model.add("go", Reply("par", fault="reset"), DONE).prompt)
    model.ask(prompt)
    assert place(model.ask(prompt, said("par"))) == ("scripted", 1, 2)


def test_a_woken_parent_gets_filler_or_its_next_reply(model):
    script = model.add("go", DONE, Reply("woken"))
    history = [user(script.prompt)]
    for expected in [("scripted", "done"), ("scripted", "woken"), ("follow-up", FILLER_TEXT)]:
        exchange = model.ask(*history)
        assert (exchange.kind, exchange.reply.full_text) == expected
        assert exchange.script is script
        history += [said(exchange.reply.full_text), user("A child has finished.")]


@pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no-tools"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda prompt: [user(prompt), user("Context.")],
        lambda prompt: [user("Context.", prompt, "More.")],
        lambda prompt: [user(f"Context.{prompt}More.")],
        lambda prompt: [user(f"<context/>\n{prompt}\nMore.")],
        lambda prompt: [system("End with a summary."), user(f'The user says: "{prompt}"')],
        lambda prompt: [user(json.dumps([{"type": "text", "text": prompt}]))],
    ],
)
def test_a_prompt_is_found_among_context(model, wrap, tools):
    earlier, script = model.add("first", DONE), model.add("Write a title for this task", DOWN, DONE)
    assert model.ask(*wrap(earlier.prompt), tools=tools).script is earlier
    history = [*wrap(earlier.prompt), said("done"), *wrap(script.prompt)]
    assert [model.ask(*history, tools=tools).reply for _ in range(2)] == [DOWN, DONE]


def test_only_user_messages_name_a_script(model):
    script, other = model.add("go", CALL, DONE), model.add("other", DONE)
    first = model.ask(user(script.prompt))
    history = [system(other.prompt), user(script.prompt), said(other.prompt), *ran(first, other.prompt)]
    assert model.ask(*history).script is script


def test_the_last_prompt_wins(model):
    failed, script = model.add("first", DOWN), model.add("second", DONE)
    assert model.ask(user(failed.prompt), user(script.prompt)).script is script
    assert model.ask(user(failed.prompt, script.prompt)).script is script


def test_the_last_marker_in_a_text_wins():
    model = Model(marked=True)
    failed, script = model.add("first", DOWN), model.add("second", DONE)
    assert model.ask(user(failed.prompt + script.prompt)).script is script


@pytest.mark.parametrize("notice", ["The child ({}) is done.", "Done:\n{}\nIt said: done"])
@pytest.mark.parametrize("generations", [1, 2])
def test_a_notice_that_quotes_a_descendant_stays_with_the_parent(notice, generations):
    model = Model(marked=True)
    child = model.add("dig", DONE)
    delegated = child.prompt if generations == 1 else "go between"
    parent = model.add("go", Reply(calls=[ToolCall("subagent", {"prompt": delegated})]), DONE)
    first = model.ask(user(parent.prompt))
    assert model.ask(user(child.prompt)).script is child
    exchange = model.ask(user(parent.prompt), *ran(first), user(notice.format(child.prompt)))
    assert (exchange.script, exchange.step) == (parent, 2)


def test_a_parent_that_is_woken_after_a_failed_turn_is_not_retrying(model):
    child = model.add("dig", DONE)
    parent = model.add("go", Reply(calls=[ToolCall("subagent", {"prompt": child.prompt})]), DOWN, DONE)
    history = [user(parent.prompt), *ran(model.ask(user(parent.prompt)))]
    assert model.ask(*history).reply == DOWN
    assert model.ask(*history, user("A child has finished.")).kind == "follow-up"
    assert model.ask(*history).reply == DONE


def test_a_forked_child_gets_its_own_script(model):
    child = model.add("dig", DONE)
    parent = model.add("go", Reply(calls=[ToolCall("subagent", {"prompt": child.prompt})]), DONE)
    assert (
        model.ask(user(parent.prompt), *ran(model.ask(user(parent.prompt))), user(child.prompt)).script
        is child
    )


@pytest.mark.parametrize("wrap", ["{}", "<request>{}</request>"])
def test_a_notice_that_repeats_the_prompt_does_not_start_it_again(wrap):
    model = Model(marked=True)
    script = model.add("go", DONE)
    prompt = user(wrap.format(script.prompt))
    model.ask(prompt)
    assert model.ask(prompt, said("done"), user(f"Earlier: {script.prompt}")).kind == "follow-up"


@pytest.mark.parametrize(("failure", "max_tokens"), [(Reply(fault=Status(400)), 100), (DOWN, 50)])
def test_a_summary_request_consumes_nothing(model, failure, max_tokens):
    script = model.add("go", CALL, failure, DONE)
    prompt = user(script.prompt)
    step = ran(model.ask(prompt))
    assert model.ask(prompt, *step).reply == failure
    assert model.ask(prompt, *step, user("Kürzen."), max_tokens=max_tokens).kind == "side"
    assert place(model.ask(user("A summary."), *step, user("Fresh context."))) == ("scripted", 2, 2)


def test_a_summary_request_may_put_its_instruction_in_place_of_a_notice(model):
    prompt = user(model.add("go", CALL, Reply(fault=Status(400)), DONE).prompt)
    step = ran(model.ask(prompt))
    model.ask(prompt, *step, user("A job has finished."))
    assert model.ask(prompt, *step, user("Kürzen.")).kind == "side"
    assert model.ask(prompt, *step, user("A job has finished.")).reply == DONE


def test_an_unknown_prompt_gets_filler_and_says_why(model):
    model.add("hi", DONE)
    exchange = model.ask(user("this is high"))
    assert (exchange.kind, exchange.reply.full_text) == ("unmatched", FILLER_TEXT)
    assert "'this is high'" in exchange.problem


def test_whole_and_longer_texts_beat_contained_ones():
    model = Model()
    short, long = model.add("list", DONE), model.add("list the files", DONE)
    assert model.ask(user("list"), user("You may list the files.")).script is short
    assert model.ask(user("Task: list the files")).script is long
    assert model.ask(user("list the", " files")).script is long
    assert model.ask(user(long.prompt), said("done"), user("The list has changed.")).script is long


def test_two_prompts_in_one_text_are_ambiguous():
    model = Model()
    model.add("red", DONE), model.add("blue", DONE)
    exchange = model.ask(user("red or blue"))
    assert (exchange.kind, exchange.reply.fault.code) == ("ambiguous", 400)
    assert "'blue' and 'red'" in exchange.reply.fault.message


def test_the_same_text_twice_in_a_session_is_two_scripts():
    model = Model()
    first, second = model.add("again", DONE), model.add("again", DONE)
    turn = [user("again"), said("done")]
    for _rerun in range(2):
        assert model.ask(user("again")).script is first
        assert model.ask(*turn, user("again")).script is second
    assert model.ask(*turn, *turn, user("again")).kind == "ambiguous"


def test_the_same_text_in_two_sessions_is_ambiguous():
    model = Model()
    model.add("again", DONE), model.add("again", Reply("other"))
    assert [model.ask(user("again")).kind for _ in range(2)] == ["scripted", "ambiguous"]


def test_a_text_script_plays_the_same_for_each_rerun():
    model = Model()
    script = model.add("go", DOWN, CALL, DOWN, DONE)
    for _rerun in range(5):
        first = [model.ask(user("go")) for _ in range(2)]
        second = [model.ask(user("go"), *ran(first[1])) for _ in range(2)]
        assert tuple(exchange.reply for exchange in first + second) == script.replies


@given(
    st.lists(st.sampled_from([CALL, DOWN, Reply()]), max_size=5),
    st.permutations(list(range(5)) * 6),
    st.booleans(),
)
def test_overlapping_conversations_each_get_the_whole_script(replies, turns, marked):
    model = Model(marked)
    scripts = [model.add("go", *replies, DONE) for _ in range(5 if marked else 1)] * 5
    histories = [[user(script.prompt)] for script in scripts]
    served = Counter()
    for who in turns:
        if served[who] <= len(replies):
            exchange = model.ask(*histories[who], session=f"s{who}")
            assert exchange.reply == scripts[who].replies[served[who]]
            histories[who] += ran(exchange) if exchange.calls else []
            served[who] += 1


def test_markers_must_be_made_and_unique():
    binder, marker = Binder(), new_marker()
    binder.add(Script(marker, [DONE], marker))
    with pytest.raises(ValueError, match="two scripts"):
        binder.add(Script(marker, [DONE], marker))
    with pytest.raises(ValueError, match="new_marker"):
        binder.add(Script("go", [DONE], "go"))
