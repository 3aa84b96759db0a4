"""What the official runtimes do with all their tools passes, and the fault next to it still fails."""

import json

import pytest

import dsh_spec
from dsh_tck.recording import long_rules
from dsh_tck.recording.capture_rules import CaptureRules

MODEL = {"kind": "model", "provider": "deepseek-official", "model": "m"}


class Session:
    """Appends the frames of one session to a capture."""

    def __init__(self, frames, name, parent=None):
        self.frames, self.name, self.parent = frames, name, parent
        self.seq = self.turn = 0

    def notify(self, method, **params):
        self.frames.append({"jsonrpc": "2.0", "method": method, "params": params})

    def event(self, kind, data, **members):
        event = {"type": kind, "seq": self.seq, "time": 1767225600000, "data": data, **members}
        self.notify("session.event", sessionId=self.name, event=event)
        self.seq += 1

    @property
    def step(self):
        return {"turn": self.turn, "step": 1}

    def begin(self):
        self.turn += 1
        self.notify("session.status", sessionId=self.name, status="running")
        self.event("turn/start", {"turn": self.turn})
        self.event("step/start", self.step)

    def end(self, kind="completed"):
        error = {"error": {"code": "SERVER", "message": "No."}} if kind == "error" else {}
        self.event("step/end", self.step)
        self.event("turn/end", {"turn": self.turn, "reason": {"kind": kind, **error}})
        self.notify("session.status", sessionId=self.name, status="idle")

    def answer(self, text):
        self.begin()
        self.event("assistant/chunk", self.step | {"chunk": {"type": "text-delta", "index": 0, "text": text}})
        message = {"id": text, "role": "assistant", "content": blocks(text), "source": MODEL}
        self.event("assistant/message", self.step | {"message": message}, surfaceOp="append")
        self.end()

    def call(self, tool):
        self.begin()
        self.event("tool/call", self.step | {"callId": "c", "name": tool, "arguments": "{}"})

    def result(self, role="user", **members):
        body = {"toolCallId": "c", "content": blocks("ok"), **members}
        if role == "user":
            body = {"content": [{"type": "tool-result", **body}]}
        message = {"id": "r", "role": role, "source": {"kind": "tool", "callId": "c"}, **body}
        self.event("tool/result", self.step | {"message": message}, surfaceOp="append")
        self.end()

    def started(self):
        self.notify("subagent.started", parentSessionId=self.parent, childSessionId=self.name)

    def finished(self, text=None, status="ok", stop="completed"):
        members = {"lastAssistantMessage": blocks(text)} if text else {}
        ids = {"agentId": self.name, "childSessionId": self.name, "parentSessionId": self.parent}
        self.notify("subagent.finished", provider="spawn", status=status, stopReason=stop, **ids, **members)

    def run(self, text):
        self.started()
        self.answer(text)
        self.finished(text)


def blocks(text):
    return [{"type": "text", "text": text}]


def failures(frames, revision="0.1.2", *, complete=True):
    rules = CaptureRules(dsh_spec.load(revision))
    for frame in frames:
        rules.feed("stdout", json.dumps(frame).encode())
        rules.make_room()
    rules.finish_capture(shut_down=False, complete=complete)
    rules.close()
    return [finding.requirement for finding in rules.ledger.findings]


@pytest.fixture
def frames():
    return [{"jsonrpc": "2.0", "id": 1, "result": {"serverInfo": {"name": "n", "version": "1"}}}]


@pytest.fixture
def parent(frames):
    return Session(frames, "parent")


@pytest.fixture
def child(frames):
    return Session(frames, "child", "parent")


@pytest.fixture
def finished_child(parent, child):
    parent.call("subagent")
    child.run("First.")
    parent.result()
    return child


@pytest.mark.parametrize(("skip", "expected"), [(0, []), (3, []), (-1, ["event.seq-step"])])
def test_a_finished_child_runs_again_and_its_seq_may_skip_ahead(frames, finished_child, skip, expected):
    finished_child.seq += skip
    finished_child.run("Second.")
    assert failures(frames) == expected


@pytest.mark.parametrize("skip", [0, 3])
def test_only_the_first_event_of_a_run_may_skip_ahead(frames, finished_child, skip):
    finished_child.started()
    finished_child.seq += skip
    finished_child.begin()
    finished_child.seq += 1
    finished_child.end()
    finished_child.finished()
    assert failures(frames) == ["event.seq-step"]


def test_seq_does_not_skip_between_the_turns_of_one_run(frames, finished_child):
    finished_child.started()
    finished_child.answer("Second.")
    finished_child.seq += 1
    finished_child.answer("Third.")
    finished_child.finished("Third.")
    assert failures(frames) == ["event.seq-step"]


def test_a_child_that_has_not_finished_is_not_started_again(frames, finished_child):
    finished_child.started()
    finished_child.answer("Second.")
    finished_child.run("Third.")
    assert failures(frames) == ["subagent.started-once"]


@pytest.mark.parametrize(("complete", "expected"), [(False, []), (True, ["subagent.started-once"])])
def test_a_run_follows_a_second_start(frames, finished_child, complete, expected):
    finished_child.started()
    assert failures(frames, complete=complete) == expected


@pytest.mark.parametrize(
    ("tool", "expected"), [("send_message", []), ("subagent", ["subagent.started-once"])]
)
def test_a_new_delegation_does_not_reuse_a_child(frames, parent, finished_child, tool, expected):
    parent.call(tool)
    finished_child.run("Second.")
    parent.result()
    assert failures(frames) == expected


def test_a_second_run_has_the_same_parent(frames, finished_child):
    Session(frames, "other").answer("Hello.")
    finished_child.parent = "other"
    finished_child.run("Second.")
    assert failures(frames) == ["subagent.parent"]


@pytest.mark.parametrize(("status", "stop"), [("ok", "completed"), ("error", "error")])
def test_a_second_run_does_not_finish_before_its_turn(frames, finished_child, status, stop):
    finished_child.started()
    finished_child.finished(status=status, stop=stop)
    finished_child.answer("Second.")
    assert failures(frames) == ["subagent.finished-after-turn-end"]


def test_a_run_with_no_turn_is_not_blamed_for_the_turn_of_the_next(frames, parent, child):
    parent.answer("Hello.")
    child.started()
    child.finished(status="error", stop="aborted")
    child.run("Second.")
    assert failures(frames) == []


def test_a_run_with_no_message_reports_none(frames, finished_child):
    finished_child.started()
    finished_child.begin()
    finished_child.end("error")
    finished_child.finished(status="error", stop="error")
    assert failures(frames) == []


@pytest.mark.parametrize("reported", [None, "First."])
def test_a_second_run_reports_its_own_message(frames, finished_child, reported):
    finished_child.started()
    finished_child.answer("Second.")
    finished_child.finished(reported)
    assert failures(frames) == ["subagent.last-message"]


@pytest.mark.parametrize(
    ("tool", "stop", "expected"),
    [
        ("workflow", "error", []),
        ("workflow", "completed", ["subagent.status"]),
        ("subagent", "error", ["subagent.status"]),
    ],
)
def test_a_workflow_may_reject_a_completed_turn(frames, parent, child, tool, stop, expected):
    parent.call(tool)
    child.started()
    child.answer("Not what was asked for.")
    child.finished("Not what was asked for.", "error", stop)
    parent.result()
    assert failures(frames) == expected


def test_a_capture_may_be_cut_anywhere_around_a_second_run(frames, parent, child):
    parent.call("workflow")
    child.run("First.")
    child.seq += 1
    child.run("Second.")
    parent.result()
    child.seq += 1
    child.run("Third.")
    for cut in range(len(frames)):
        assert failures(frames[cut:], complete=False) == failures(frames[:cut], complete=False) == [], cut


@pytest.mark.parametrize(("skip", "expected"), [(1, []), (-1, ["event.seq-step"])])
def test_a_child_that_was_moved_to_disk_runs_again(monkeypatch, frames, finished_child, skip, expected):
    monkeypatch.setattr(long_rules, "SESSIONS_IN_MEMORY", 2)
    for number in range(10):
        Session(frames, f"other {number}").answer("Hello.")
    finished_child.seq += skip
    finished_child.run("Second.")
    assert failures(frames) == expected


@pytest.mark.parametrize("revision", dsh_spec.revisions())
@pytest.mark.parametrize(("members", "expected"), [({}, []), ({"isError": "no"}, ["event.shape"])])
def test_is_error_may_be_left_out(frames, parent, revision, members, expected):
    parent.call("bash")
    parent.result("tool" if revision == "0.2.1" else "user", **members)
    assert failures(frames, revision) == expected
