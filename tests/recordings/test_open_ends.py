"""What a file leaves open fails with proof, or with --complete, and is never passed."""

import pytest

from tests.recordings.lines import FROZEN, IDLE, TURN_END, capture, recording, statuses, until, without

REPLY, STEP_END, PROMPT = b'"assistant/message"', b'"step/end"', b'"user/message"'
SHUTDOWN = b'> %d {"jsonrpc":"2.0","id":9,"method":"shutdown"}\n'
SHUT_DOWN = b'{"jsonrpc":"2.0","id":9,"result":{}}\n'
LEAVING = [b"! %d stdin closed\n", b"! %d SIGKILL\n", b"! %d stdout closed\n", SHUTDOWN]
HEARTBEAT = b'< %d {"jsonrpc":"2.0","method":"vendor/heartbeat"}\n'


def frozen_until(text):
    return until(FROZEN.read_bytes().splitlines(keepends=True), text)


@pytest.mark.parametrize("leaving", LEAVING)
@pytest.mark.parametrize("last", [REPLY, STEP_END])
def test_a_turn_that_stalls_after_its_reply_fails(judge, last, leaving):
    lines = until(recording(), last)
    assert judge([*lines, leaving % 300]).fix_first == ["turn.closed"]
    assert judge([*lines, leaving % 1, b"! 2 SIGKILL\n"], complete=True).fix_first == ["turn.closed"]
    assert judge([*lines, leaving % 19]).fix_first == []


def test_a_step_that_stalls_after_its_last_result_fails(judge):
    assert judge([*frozen_until(b'"tool/result"'), b"! 300 SIGKILL\n"]).fix_first == ["turn.closed"]


@pytest.mark.parametrize("last", [b'"turn/start"', PROMPT, REPLY, b'"tool/call"', STEP_END])
def test_what_may_be_slow_fails_only_if_the_user_says_that_it_had_time(judge, last):
    lines = frozen_until(last)  # its first reply calls a tool
    report = judge([*lines, b"! 300 SIGKILL\n"])
    assert (report.fix_first, statuses(report)["turn.closed"]) == ([], "untested")
    assert "ends without the turn/end" in " ".join(report.notes)
    is_between_steps = last in (b'"turn/start"', STEP_END)
    assert judge([*lines, b"! 300 SIGKILL\n"], complete=True).conformant != is_between_steps
    assert judge(lines, complete=True).fix_first == ["turn.closed"]
    assert "turn.closed" not in judge([*lines, b"! 5 SIGKILL\n"], complete=True).fix_first


def test_an_earlier_turn_does_not_pass_the_requirement_for_an_open_one(judge):
    lines = recording("aa")
    assert statuses(judge(lines[: -len(until(lines[::-1], STEP_END))]))["turn.closed"] == "untested"


@pytest.mark.parametrize(
    ("last", "missing"),
    [(STEP_END, "turn.closed"), (TURN_END, "status.idle-at-end"), (b"Prompt 1", "rpc.answered")],
)
@pytest.mark.parametrize("end", [[b"! 31 SIGKILL\n"], []], ids=["given-up", "cut"])
def test_other_traffic_hides_no_hang(judge, last, missing, end):
    chatter = [HEARTBEAT % second for second in range(1, 31)]
    assert judge([*until(recording(), last), *chatter, *end]).fix_first == [missing]


def test_the_time_of_the_settings_counts_unless_an_option_gives_one(tck, tmp_path):
    (tmp_path / "a.rec").write_bytes(b"".join([*until(recording(), STEP_END), b"! 30 SIGKILL\n"]))
    (tmp_path / "dsh-tck.toml").write_text("timeout = 60")
    assert [tck("check", *options, "a.rec")[0] for options in ([], ["--timeout=25"])] == [0, 1]


@pytest.mark.parametrize(
    ("asked", "requirement"),
    [
        ([SHUTDOWN % 1], "shutdown.answered"),
        ([SHUTDOWN % 1, b"< 1 " + SHUT_DOWN], "shutdown.exits"),
        ([b"! 1 stdin closed\n"], "exit.on-eof"),
        ([b"! 1 SIGTERM\n"], "exit.on-sigterm"),
    ],
)
def test_a_server_that_has_to_be_killed_fails(judge, asked, requirement):
    lines = [*until(recording(), IDLE), *asked]
    assert judge([*lines, b"! 30 SIGKILL\n"]).fix_first == [requirement]
    assert judge([*lines, b"! 3 SIGKILL\n"], complete=True).fix_first == []


@pytest.mark.parametrize("leaving", LEAVING[:2])
def test_a_complete_recording_may_drop_a_request_that_the_client_left_no_time_for(judge, leaving):
    asked = until(recording(), b"Prompt 1")
    assert judge([*asked, b"\n", leaving % 1, b"= 9 0\n"], complete=True).fix_first == []
    assert judge([*asked, leaving % 2, b"= 9 0\n"], complete=True).fix_first == ["rpc.answered"]
    passed_over = without(until(recording(), IDLE), b'"messageId"')
    assert judge([*passed_over, leaving % 1, b"= 9 0\n"], complete=True).fix_first == ["rpc.answered"]


def test_a_complete_recording_of_piped_requests_need_not_hold_their_turns(judge):
    lines = until(recording(), b'"messageId"')
    asked, answered = ([line for line in lines if line.startswith(mark)] for mark in (b">", b"<"))
    piped = [lines[0], *asked, b"! 0.100 stdin closed\n", *answered, b"= 0.200 0\n"]
    assert judge(piped, complete=True).fix_first == []


def test_a_complete_recording_holds_the_answer_to_shutdown(judge):
    lines = [*until(recording(), IDLE), SHUTDOWN % 1]
    assert (judge(lines).fix_first, judge(lines, complete=True).fix_first) == ([], ["shutdown.answered"])


@pytest.mark.parametrize("last", [PROMPT, REPLY, STEP_END])
def test_a_complete_capture_closes_its_turns(judge, last):
    lines = until(capture(), last)
    assert (judge(lines).fix_first, judge(lines, complete=True).fix_first) == ([], ["turn.closed"])
    was_cut_by_shutdown = last == PROMPT
    assert judge([*lines, SHUT_DOWN], complete=True).conformant == was_cut_by_shutdown
    assert judge([*lines[:-1], SHUT_DOWN, lines[-1]], complete=True).conformant == was_cut_by_shutdown


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("rest", [b"Traceback (most recent call last):", b"{oops", b"[1]", b"\x1b[0m"])
def test_an_unended_line_that_no_frame_begins_with_fails(judge, rest, complete):
    assert judge([*capture(), rest], complete=complete).fix_first == ["framing.stdout-json"]
    killed = [*until(recording(), IDLE), b"! 1 SIGTERM\n", b"= 1 -15\n", b"<~ 1 %b\n" % rest]
    assert judge(killed, complete=complete).fix_first == ["framing.stdout-json"]


def test_half_a_frame_at_either_end_fails_if_nothing_was_cut(judge):
    lines = capture()
    for cut in ([*lines, lines[1][:30]], [lines[1][30:], *lines[2:]]):
        assert judge(cut).conformant
        assert "framing.stdout-json" in judge(cut, complete=True).fix_first
