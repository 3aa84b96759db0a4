"""What the reference chooses where the protocol leaves a choice."""

import pytest

from dsh_fake_llm import Gate, Reply, Status
from tests.reference.driver import KEY, bash, delegate

HANDSHAKE = {"cwd": ".", "provider": "deepseek-official", "model": "m"}
LATEST = ("--revision", "0.2.1")


def test_every_malformed_value_is_invalid_params(ref):
    client = ref.server(*LATEST)
    blocks = [[], {}, ["hi"], [{"type": "text"}], [{"type": "text", "text": 1}], [{"type": "image"}]]
    changes = [{"cwd": 1}, {"model": ""}, {"maxTokens": True}, {"reasoningEffort": []}, {"provider": "x"}]
    responses = [
        *(client.call("session/prompt", sessionId="s", contentBlocks=value) for value in blocks),
        *(client.call("initialize", **HANDSHAKE | change) for change in changes),
        client.call("session/wait", sessionId=None),
        client.call("session/working-directory/set", sessionId="s", path=""),
    ]
    assert [response["error"]["code"] for response in responses] == [-32602] * len(responses)
    assert not ref.logs.exists()


def test_the_first_revision_knows_nothing_of_the_later_ones(ref, model):
    model.script("hello", Reply("hi"))
    client = ref.server(params={"reasoningEffort": 5})
    assert client.turn("hello") == {"kind": "completed"}
    assert client.call("session/wait", sessionId="s")["error"] == {
        "code": -32601,
        "message": "unknown DeepSeek Harness SDK runtime method: session/wait",
    }


@pytest.mark.parametrize(
    ("effort", "thinking", "sent"), [("off", "disabled", None), ("max", "enabled", "max")]
)
def test_reasoning_effort_reaches_the_model(ref, model, effort, thinking, sent):
    model.script("hello", Reply("hi"))
    ref.server(DSH_REF_REVISION="0.1.2", params={"reasoningEffort": effort}).turn("hello")
    body = model.exchanges[0].request.body
    assert (body["thinking"]["type"], body.get("reasoning_effort")) == (thinking, sent)


@pytest.mark.parametrize(("after", "delays"), [("0", [0] * 5), ("0.001", [1] * 5), ("11", [])])
def test_retry_after_sets_the_delay(ref, model, after, delays):
    model.script("hello", Reply(fault=Status(429, headers={"Retry-After": after}), times=6), Reply("late"))
    client = ref.server()
    assert client.turn("hello")["error"]["code"] == "RATE_LIMIT"
    assert [retry["delayMs"] for retry in client.data("llm/retry")] == delays


def test_a_silent_stream_times_out_and_is_retried(ref, model):
    model.script("hello", Reply("never", hold=Gate()))
    client = ref.server(DSH_REF_STREAM_TIMEOUT="0.05")
    client.prompt("hello")
    client.until(lambda frame: client.data("llm/retry"))
    assert client.data("llm/retry")[0]["failure"]["code"] == "TIMEOUT"


def test_a_failed_attempt_is_packed_apart_and_holds_no_key(ref, model):
    failure = Status(500, "oops", {"Retry-After": "0"}, echo_key=True)
    model.script("hello", Reply(fault=failure), Reply(["a", "b", "c"]))
    client = ref.server("--revision", "0.1.5")
    client.turn("hello")
    (attempt,), (message,) = client.data("assistant/attempt"), client.data("assistant/message")
    assert "[redacted]" in attempt["stream"][-1]["chunk"]["reason"]["failure"]["message"]
    (run,) = [record for record in message["stream"] if record["type"] == "text-chunks"]
    assert run["texts"] == ["a", "b", "c"] and len(run["dt"]) == 2
    assert KEY not in str(client.frames)


@pytest.mark.parametrize(("setting", "status"), [("", "error"), ("true", "ok")])
def test_a_setting_decides_whether_a_capped_child_succeeded(ref, model, setting, status):
    model.script("parent", delegate("child"), Reply("done"))
    model.script("child", Reply("partial", length=True))
    client = ref.server(DSH_MAX_TOKENS_AS_SUCCESS=setting)
    client.turn("parent")
    (finished,) = client.notifications("subagent.finished")
    assert (finished["status"], finished["stopReason"]) == (status, "max-tokens")
    assert "partial" in client.tool_result()[1]


def test_wait_is_answered_at_shutdown(ref, model):
    model.script("hello", Reply("never", hold=Gate()))
    client = ref.server(*LATEST)
    client.prompt("hello")
    waiting = client.send("session/wait", sessionId="s")
    assert client.call("shutdown")["result"] == client.response(waiting)["result"] == {}
    assert client.process.wait() == 0


def test_children_inherit_the_directory_and_a_lost_one_falls_back(ref, model):
    model.script("parent", delegate("child"), Reply("done"))
    model.script("child", bash("mv ../inner ../moved; touch here"), Reply("moved"))
    (ref.workspace / "inner").mkdir()
    client = ref.server(*LATEST)
    client.call("session/working-directory/set", sessionId="s", path="inner")
    client.turn("parent")
    assert (ref.workspace / "moved" / "here").exists()
    assert client.call("session/working-directory/get", sessionId="s")["result"] == {
        "cwd": str(ref.workspace)
    }
