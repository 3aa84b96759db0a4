"""Session logs: where they go, who may write them, and what survives."""

import asyncio
import errno
import json
import os
import resource
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from dsh_fake_llm import Gate, Reply
from dsh_reference.agent import Runtime
from dsh_reference.revisions import Revision
from dsh_reference.settings import Route, read_settings
from dsh_reference.store import Log
from dsh_reference.values import text_blocks
from tests.reference.driver import bash, environment

LATEST = ("--revision", "0.2.1")
# Written by the first release, and never to be regenerated. The name is part of the format.
VERSION_1 = Path(__file__).with_name("logs-version-1")


def stored_events(path):
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]


def test_each_odd_id_gets_a_private_log_inside_the_root(ref, model, tmp_path):
    model.script("hello", Reply("hi"))
    ids = ["", "x" * 400, "x" * 401, "会话", "../x", "/x", "..", "a", "A", "\0", "\ud83d"]
    root = tmp_path / "root"
    client = ref.server(DSH_SESSION_ROOT=str(root))
    assert [client.turn("hello", session) for session in ids] == [{"kind": "completed"}] * len(ids)
    logs = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len({log.name.lower() for log in logs}) == len(ids)
    assert {(log.parent, log.stat().st_mode & 0o777) for log in logs} == {(root, 0o600)}
    for log in logs:
        assert stored_events(log) == client.events(json.loads(log.read_text().splitlines()[0])["sessionId"])


def test_a_log_has_one_writer_and_the_next_continues_it(ref, model):
    model.script("first", Reply("one"))
    model.script("second", Reply("two"))
    owner, rival = ref.server(), ref.server()
    owner.turn("first")
    assert "another process has it open" in rival.prompt("second")["error"]["message"]
    owner.close()
    rival.turn("second")
    assert model.last_history() == [("user", "first"), ("assistant", "one"), ("user", "second")]
    assert stored_events(next(ref.logs.iterdir())) == owner.events() + rival.events()


def test_a_kill_loses_only_a_torn_line(ref, model):
    model.script("first", Reply("never", hold=(gate := Gate())))
    model.script("queued", Reply("two"))
    model.script("third", Reply("three"))
    victim = ref.server(*LATEST)
    victim.prompt("first")
    model.portal.call(gate.reached)
    victim.prompt("queued")
    victim.process.kill()
    victim.process.wait()
    (log,) = ref.logs.iterdir()
    log.write_text(log.read_text() + '{"type":"assistant/mess')
    heir = ref.server(*LATEST)
    assert heir.call("session/resume", sessionId="s")["result"] == {} and not heir.events()
    heir.turn("third")
    assert [text for role, text in model.last_history() if role == "user"] == ["first", "queued", "third"]
    events = stored_events(log)
    assert [event["seq"] for event in events] == list(range(len(events)))
    reasons = [event["data"]["reason"]["kind"] for event in events if event["type"] == "turn/end"]
    assert reasons == ["interrupted", "completed", "completed"]


@pytest.mark.parametrize("heir", ["server", "headless"])
def test_only_resume_revives_a_queue(ref, model, heir):
    model.script("first", Reply("never", hold=(gate := Gate())))
    model.script("third", Reply("three"))
    model.script("fourth", Reply("four"))
    quitter = ref.server()
    quitter.prompt("first")
    model.portal.call(gate.reached)
    quitter.prompt("abandoned")
    quitter.call("shutdown")
    quitter.close()
    if heir == "headless":
        assert ref.run(*LATEST, "--profile", "headless", "--session-id", "s", "third") == (0, "three\n", "")
    else:
        client = ref.server(*LATEST)
        client.turn("third")
        assert client.data("agent/inbox/spliced")[0]["inserted"][0]["content"] == text_blocks("third")
        client.close()
    client = ref.server(*LATEST)
    client.call("session/resume", sessionId="s")
    client.turn("fourth")
    assert [text for role, text in model.last_history() if role == "user"] == ["first", "third", "fourth"]


@pytest.mark.anyio
async def test_a_log_is_synced_before_idle_and_holds_up_no_other_session(model, tmp_path, monkeypatch):
    model.script("hello", Reply("hi"))
    loop, syncing, may_go_on, synced = asyncio.get_running_loop(), asyncio.Event(), threading.Event(), []

    def slow_at_first(descriptor):
        synced.append(os.fstat(descriptor))
        if len(synced) == 1:
            loop.call_soon_threadsafe(syncing.set)
            assert may_go_on.wait(60)

    monkeypatch.setattr(os, "fsync", slow_at_first)
    listener = SimpleNamespace(on_event=print, notify=print, keep_pace=lambda: asyncio.sleep(0))
    runtime = Runtime(read_settings(environment(tmp_path, model.url), Revision()), listener)
    slow, other = (runtime.open(name, Route(str(tmp_path))) for name in ("slow", "other"))
    runtime.prompt(slow, text_blocks("hello"))
    await syncing.wait()
    runtime.prompt(other, text_blocks("hello"))
    await other.until_idle()
    assert slow.driver and not slow.turn_open
    may_go_on.set()
    await slow.until_idle()
    assert synced[0].st_size == os.path.getsize(slow.log.path)
    assert {each.st_ino for each in synced} == {
        path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*"))
    }


@pytest.mark.anyio
@pytest.mark.parametrize(("prompts", "statuses"), [(1, ["running", "idle"]), (2, ["running"])])
async def test_a_stop_during_the_sync_loses_no_idle_and_starts_no_turn(
    model, tmp_path, monkeypatch, prompts, statuses
):
    model.script("hello", Reply("hi"))
    syncing, notified = asyncio.Event(), []

    async def endless(log):
        syncing.set()
        await asyncio.Future()

    monkeypatch.setattr(Log, "sync", endless)
    listener = SimpleNamespace(on_event=print, keep_pace=lambda: asyncio.sleep(0))
    listener.notify = lambda method, params: notified.append(params["status"])
    runtime = Runtime(read_settings(environment(tmp_path, model.url), Revision()), listener)
    session = runtime.open("s", Route(str(tmp_path)))
    for _ in range(prompts):
        runtime.prompt(session, text_blocks("hello"))
    await syncing.wait()
    await runtime.stop()
    assert (notified, session.turn) == (statuses, 1)


@pytest.mark.anyio
async def test_a_failed_sync_is_reported(tmp_path, monkeypatch, capfd):
    def fail(descriptor):
        raise OSError(errno.EIO, "the disk is failing")

    monkeypatch.setattr(os, "fsync", fail)
    await Log(str(tmp_path), "s").sync()
    assert "cannot sync the session log" in capfd.readouterr().err


@pytest.mark.parametrize("revision", ["0.1.0", "0.2.1"])
def test_a_version_1_log_stays_readable(ref, model, revision):
    shutil.copytree(VERSION_1, ref.logs)
    model.script("go on", Reply("going"))
    client = ref.server("--revision", revision)
    client.turn("go on", "frozen")
    assert client.data("turn/start", "frozen") == [{"turn": 3}]
    assert model.last_history() == [
        ("user", "greet"),
        ("assistant", ""),
        ("tool", "hi\n"),
        ("assistant", "It said hi."),
        ("user", "wait"),
        ("assistant", ""),
        ("tool", "Error: cut off; it may or may not have run"),
        ("user", "go on"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "its version is 2"),
        ('{"type":"turn/start"', "junk", "line 3 is unreadable"),
    ],
)
def test_a_log_that_is_not_understood_is_left_alone(ref, old, new, cause):
    shutil.copytree(VERSION_1, ref.logs)
    (log,) = ref.logs.iterdir()
    log.write_text(damaged := log.read_text().replace(old, new) + "torn")
    assert cause in ref.server().prompt("go on", "frozen")["error"]["message"]
    assert log.read_text() == damaged


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit to make another process's writes fail")
@pytest.mark.parametrize("goes_on", [True, False])
def test_a_full_disk_ends_the_turn_and_loses_nothing_once_there_is_room(ref, model, goes_on):
    model.script("first", Reply("x" * 5000, calls=bash("touch ran").calls))
    model.script("second", Reply("two"))
    client = ref.server(PYTHONDONTWRITEBYTECODE="1")  # The limit would tear bytecode files too.
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (3000, most))
    assert client.turn("first")["error"]["code"] == "STORAGE"
    assert not (ref.workspace / "ran").exists()
    assert "cannot write the session log" in client.prompt("second")["error"]["message"]
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (most, most))
    if goes_on:
        assert client.turn("second") == {"kind": "completed"}
    client.close()
    assert stored_events(next(ref.logs.iterdir())) == client.events()
