"""Clients and models that misbehave. Hostile commands are in test_shell, a full disk in test_logs."""

import json
import os
import resource
import threading
from contextlib import suppress

import pytest

from dsh_fake_llm import Gate, Reply
from tests.reference.driver import Client, delegate, raw_model

MIB = 2**20


def delta(finish_reason=None, **members):
    return (
        f"data: {json.dumps({'choices': [{'delta': members, 'finish_reason': finish_reason}]})}\n\n".encode()
    )


def endless(piece, paused=None):
    def body(connection):
        with suppress(ConnectionError):
            while True:
                rest = memoryview(piece)
                while rest:
                    try:
                        rest = rest[connection.send(rest) :]
                    except TimeoutError:
                        if paused:
                            paused.set()

    return body


def test_a_frame_past_the_limit_is_refused_before_it_ends(ref, model):
    model.script("hello", Reply("hi"))
    client = ref.server()
    client.write(b"x" * (33 * MIB))
    assert "at most 33,554,432 bytes" in client.response(None)["error"]["message"]
    client.write(b'{"id":"tail","method":"shutdown"}\n')
    assert client.turn("hello") == {"kind": "completed"}
    assert sum("error" in frame for frame in client.frames) == 1


def test_deep_or_endless_values_never_get_in(ref, model):
    model.script("hello", Reply("hi"))
    client = ref.server()
    for value in (b"[" * 100_000 + b"]" * 100_000, b"NaN", b"1e999", b"9" * 10_000, b'"\xff"'):
        client.write(b'{"method":"shutdown","id":%s}\n' % value)
        assert client.response(None)["error"]["code"] == -32700
    block = b'{"type":"text","text":"hello","deep":%s}' % (b"[" * 900 + b"]" * 900)
    client.write(
        b'{"id":0,"method":"session/prompt","params":{"sessionId":"s","contentBlocks":[%s]}}\n' % block
    )
    client.until_idle()
    assert client.data("turn/end")[0]["reason"] == {"kind": "completed"}


@pytest.mark.parametrize(
    ("piece", "status", "code"),
    [
        pytest.param(delta(content="x" * 60_000), 200, "RESPONSE_TOO_LARGE", id="text"),
        pytest.param(b"x" * 60_000, 200, "RESPONSE_TOO_LARGE", id="line"),
        pytest.param(b": " + b"x" * 60_000 + b"\n", 200, "RESPONSE_TOO_LARGE", id="comments"),
        pytest.param(b"x" * 60_000, 400, "INVALID_REQUEST", id="error-body"),
    ],
)
def test_an_endless_stream_ends_the_turn(ref, piece, status, code):
    with raw_model(endless(piece), status) as url:
        client = ref.server(DEEPSEEK_BASE_URL=url)
        assert client.turn("hello")["error"]["code"] == code
        assert not client.data("assistant/message")


def test_a_client_that_stops_reading_pauses_the_model_and_cannot_prevent_exit(ref):
    with raw_model(endless(delta(content="x" * 10_000), paused := threading.Event())) as url:
        client = ref.server(DEEPSEEK_BASE_URL=url)
        client.prompt("hello")
        assert paused.wait(60)
        client.process.terminate()
        assert (client.process.wait(), client.process.stderr.read()) == (0, b"")
    assert next(ref.logs.iterdir()).stat().st_size < 2 * MIB


@pytest.mark.parametrize("profile", ["sdk", "headless"])
def test_non_blocking_streams_are_waited_for(ref, model, profile):
    prompt, answer = "hello" + "x" * MIB, "y" * MIB
    model.script(prompt, Reply(answer))
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    os.set_blocking(its_input, False)
    os.set_blocking(its_output, False)
    process = ref.start("--profile", profile, streams={"stdin": its_input, "stdout": its_output})
    with open(to_it, "wb") as process.stdin, open(from_it, "rb") as process.stdout:
        if profile == "sdk":
            assert Client(process).turn(prompt) == {"kind": "completed"}
            process.stdin.close()
        else:
            process.stdin.write(prompt.encode())
            process.stdin.close()
            assert process.stdout.read() == f"{answer}\n".encode()
        assert process.wait() == 0
    assert model.last_history() == [("user", prompt)]


def test_a_client_that_vanishes_ends_the_server(ref, model):
    model.script("hello", Reply("hi", hold=(gate := Gate())))
    client = ref.server()
    client.prompt("hello")
    client.process.stdout.close()
    model.portal.call(gate.open)
    assert (client.process.wait(), client.process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(("fan_out", "children"), [(1, 5), (3, 100)])
def test_runaway_delegation_is_capped_in_depth_and_number(ref, model, fan_out, children):
    def script_tree(name, levels):
        below = [f"{name}{number}" for number in range(fan_out)]
        model.script(f"<{name}>", delegate(*[f"<{each}>" for each in below]), Reply("done"))
        for each in below if levels else ():
            script_tree(each, levels - 1)

    script_tree("task", levels=6)
    client = ref.server()
    assert client.turn("<task>") == {"kind": "completed"}
    assert len(client.notifications("subagent.started")) == children
    assert len(client.notifications("subagent.finished")) == children
    assert "DELEGATION_LIMIT" in str(client.frames)


def test_a_model_that_never_stops_calling_runs_out_of_steps(ref):
    reply = delta("tool_calls", tool_calls=[{"index": 0, "function": {"name": "x"}}]) + b"data: [DONE]\n\n"
    with raw_model(lambda connection: connection.sendall(reply)) as url:
        client = ref.server(DEEPSEEK_BASE_URL=url)
        assert client.turn("hello")["error"]["code"] == "STEP_LIMIT"
    assert len(client.data("assistant/message")) == 1000


@pytest.fixture
def room_for_sockets():
    """The fake lives in this process, and needs a descriptor for each session too."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_thousand_sessions_wait_on_the_model_at_once(room_for_sockets, ref, model):
    gates = [Gate() for _ in range(1000)]
    client = ref.server(wrapper=["sh", "-c", 'ulimit -S -n 256; exec "$@"', "sh"])
    for number, gate in enumerate(gates):
        model.script(f"task {number}.", Reply(f"answer {number}", hold=gate))
        client.prompt(f"task {number}.", str(number))
    for gate in gates:
        model.portal.call(gate.reached)
    for gate in gates:
        model.portal.call(gate.open)
    for _ in gates:
        client.until(lambda frame: frame.get("params", {}).get("status") == "idle")
    answers = {
        params["sessionId"]: params["event"]["data"]["message"]["content"][0]["text"]
        for params in client.notifications("session.event")
        if params["event"]["type"] == "assistant/message"
    }
    assert answers == {str(number): f"answer {number}" for number in range(1000)}
