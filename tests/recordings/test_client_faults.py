"""What a recorded client does wrong is not laid on its server."""

import json

import pytest

from tests.recordings.traffic import request, result, session_traffic


def record(path, pairs):
    lines = (f"{mark} 0.000 {json.dumps(frame)}\n" for mark, frame in pairs)
    path.write_text("".join(["dsh-tck recording 1\n", *lines, "= 0.000 0\n"]))


def with_more(*pairs):
    *traffic, shutdown, answer = session_traffic(["a"])
    return [*traffic, *pairs, shutdown, answer]


def error(number):
    return "<", {"jsonrpc": "2.0", "id": number, "error": {"code": -32601, "message": "no"}}


TWO = request(7, "vendor/one"), request(7, "vendor/two")


@pytest.mark.parametrize(("answers", "failures"), [(1, []), (2, []), (3, ["rpc.answered-once"])])
def test_two_pending_requests_with_one_id(tmp_path, tck, failed, answers, failures):
    record(tmp_path / "a.rec", with_more(*TWO, *[error(7)] * answers))
    assert failed("check", "--complete", "a.rec")[1] == failures
    assert (
        "reuses the id of a request that is still pending. That is the client's fault"
        in tck("check", "a.rec")[1]
    )


def test_two_prompts_with_one_id_may_be_answered_in_any_order(tmp_path, failed):
    traffic = list(session_traffic(["a", "b"]))
    prompts = [pair for pair in traffic if pair[1].get("method") == "session/prompt"]
    answers = [pair for pair in traffic if "messageId" in pair[1].get("result", ())]
    events = [pair for pair in traffic[2:-2] if pair not in prompts + answers]
    for _, frame in prompts + answers:
        frame["id"] = "same"
    record(tmp_path / "a.rec", [*traffic[:2], *prompts, *reversed(answers), *events, *traffic[-2:]])
    assert failed("check", "--complete", "a.rec") == (0, [])


def test_an_id_beyond_the_safe_integers_may_come_back_rounded(tmp_path, failed):
    record(
        tmp_path / "a.rec",
        with_more(request(12345678901234567891, "vendor/one"), result(12345678901234567000)),
    )
    assert failed("check", "--complete", "a.rec") == (0, [])


@pytest.mark.parametrize(("client_is_wrong", "failures"), [(True, []), (False, ["event.shape"])])
def test_a_malformed_prompt_may_be_shown_as_it_came(tmp_path, failed, client_is_wrong, failures):
    traffic = json.loads(json.dumps(list(session_traffic(["a"]))))
    for mark, frame in traffic:
        params = frame.get("params", {})
        for message in params.get("event", {}).get("data", {}).get("inserted", []):
            message["content"].append({"type": "text", "text": 7})
        if mark == ">" and client_is_wrong and "contentBlocks" in params:
            params["contentBlocks"].append({"type": "text", "text": 7})
    record(tmp_path / "a.rec", traffic)
    assert failed("check", "a.rec")[1] == failures


@pytest.mark.parametrize("fault", ["latin-1", "no-id"])
def test_a_server_may_run_a_prompt_that_is_no_valid_request(tmp_path, tck, fault):
    traffic = list(session_traffic(["a"]))
    if fault == "no-id":
        del traffic[2][1]["id"]
        traffic = [pair for pair in traffic if "messageId" not in pair[1].get("result", ())]
    path = tmp_path / "a.rec"
    record(path, traffic)
    if fault == "latin-1":
        path.write_bytes(path.read_bytes().replace(b"Prompt 1", b"Prompt \xe9", 1))
    code, output = tck("check", "--complete", "a.rec")
    assert code == 0 and "That is the client's fault" in output
