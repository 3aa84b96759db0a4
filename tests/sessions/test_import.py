import pytest
import yaml

from dsh_fake_llm import Gate, Reply, Script, Status
from tests.kit import REFERENCE
from tests.official.recorded import calling, recorded
from tests.sessions.logs import events, write_log
from tests.sessions.support import ANSWERS, OUTCOMES, SECRET, Talk, kit

UNCONFINED = "--env=DSH_PERMISSION_MODE=danger-full-access"


def imported(source, cwd, *options):
    done = kit("import", source, "-o", "case.yaml", *options, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load((cwd / "case.yaml").read_text()), done.stdout


def replays(cwd, *server):
    done = kit("run", "--scenario", "case.yaml", UNCONFINED, "--", *(server or REFERENCE), cwd=cwd)
    assert (done.returncode, "pass     file.case" in done.stdout) == (0, True), done.stdout


def test_a_recording_and_its_log_give_one_file_that_replays_and_runs_no_command(stored, tmp_path):
    from_log, (scenario, said) = imported(stored[1], tmp_path)[0], imported(stored[0], tmp_path)
    prompts = [step for step in scenario["steps"] if "prompt" in step]
    assert scenario == from_log
    assert [step["answer"] for step in prompts if "answer" in step] == ANSWERS
    assert [step["outcome"] for step in prompts] == OUTCOMES
    assert [next(iter(step)) for step in scenario["steps"][2:7]] == [
        "prompt",
        "reached",
        "prompt",
        "open",
        "idle",
    ]
    assert "Not reproduced: a call of bash" in said and "Not reproduced: a secret" in said
    assert [bad for bad in (SECRET, "touch") if bad in (tmp_path / "case.yaml").read_text()] == []
    replays(tmp_path, *REFERENCE, "--revision", "0.2.1")
    assert not stored[0].with_name("ran").exists()


def test_a_kept_call_runs_again(tmp_path):
    with recorded(REFERENCE, tmp_path, "m") as runtime:
        Talk(runtime, "a").asks("Count.", calling("bash", command=f"echo >> {tmp_path}/runs"), Reply("Done."))
    imported("traffic.rec", tmp_path, "--keep-calls")
    replays(tmp_path)
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_a_server_that_answers_otherwise_fails_the_file(stored, tmp_path):
    imported(stored[0], tmp_path, "--turn", "1")
    never_retries = "from dsh_reference import attempts, cli; attempts.MAX_RETRIES = 0; cli.main()"
    done = kit("run", "--scenario", "case.yaml", "--", REFERENCE[0], "-c", never_retries, cwd=tmp_path)
    assert (done.returncode, "MUST scenario.answer" in done.stdout) == (1, True)


def test_a_secret_is_masked_where_it_is_repeated(tmp_path):
    command = calling("bash", command="true -u me:topsecret77 --token tok123456789")
    with recorded(REFERENCE, tmp_path, "m") as runtime:
        answer = Reply("Both hunter2hunter2 and topsecret77 work.")
        Talk(runtime, "a").asks("Use DB_PASSWORD=hunter2hunter2 here.", command, answer)
    said = kit("show", "traffic.rec", cwd=tmp_path).stdout
    said += kit("import", "traffic.rec", "--keep-calls", "-o", "-", cwd=tmp_path).stdout
    assert said.count("Both *** and *** work.") == 3
    assert [secret for secret in ("hunter2", "topsecret", "tok123") if secret in said] == []


def test_an_overflow_that_compaction_got_past_is_left_out(tmp_path):
    records = events()
    failure = {"code": "CONTEXT_WINDOW_EXCEEDED", "status": 400, "message": "The context length is exceeded."}
    records[5]["data"]["chunk"] = {"type": "finish", "reason": {"kind": "error", "failure": failure}}
    records[6] = records[4] | {"surfaceOp": {"op": "replace", "start": 0, "end": 4}}
    scenario, said = imported(write_log(tmp_path, "s", records), tmp_path)
    assert (scenario["steps"][0]["replies"], "a compaction" in said) == (["word word word "], True)


def test_twin_prompts_deep_queues_and_odd_turns_replay(tmp_path):
    with recorded(REFERENCE, tmp_path, "m") as runtime:
        one, two, gates = Talk(runtime, "one"), Talk(runtime, "two"), [Gate(), Gate(), Gate()]
        one.asks("Go on.", calling("no such tool"), Reply(reasoning="Only a thought."))
        two.asks("Go on.", Reply(length=True))
        two.asks("Fail.", Reply(fault=Status(429, "Wait.", {"Retry-After": "0"}), times=7))
        one.says("A", calling("nothing"), Reply("a", hold=gates[0]))
        runtime.reach(gates[0])
        one.says("B", Reply("b", hold=gates[1]))
        one.says("C", Reply("c"))
        runtime.open(gates[0])
        runtime.reach(gates[1])
        last = one.says("D", Reply("010"))
        runtime.open(gates[1])
        one.turn_of(last)
        runtime.add(Script("Deep.", [Reply("Held.", hold=gates[2])], is_child=True))
        two.says("Never ends.", calling("subagent", description="d", prompt="Deep."))
        runtime.reach(gates[2])
    scenario, said = imported("traffic.rec", tmp_path)
    assert [next(iter(step.values())) for step in scenario["steps"] if len(step) == 1] == [
        *("busy-1", "busy-1", "busy-2", "busy-2", "session-1")
    ]
    assert scenario["steps"][2]["replies"][0]["times"] == 6
    assert "a turn that has no end" in said
    replays(tmp_path)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["-o", "mine.yaml"], "holds something other"), (["-o", "no/such.yaml"], "there is no folder")],
)
def test_no_other_file_is_replaced(stored, tmp_path, options, complaint):
    (tmp_path / "mine.yaml").write_text("version: 1\n")
    done = kit("import", stored[0], *options, cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert (tmp_path / "mine.yaml").read_text() == "version: 1\n"


def test_a_session_that_is_too_large_is_refused_and_a_part_is_not(tmp_path):
    log = write_log(tmp_path, "s", events(turns=3, deltas=1), "session.jsonl")
    log.write_text(log.read_text().replace("word ", "word " * 60_000))
    done = kit("import", log, "-o", "case.yaml", cwd=tmp_path)
    assert (done.returncode, "--turn" in done.stderr, (tmp_path / "case.yaml").exists()) == (2, True, False)
    assert len(imported(log, tmp_path, "--turn", "2")[0]["steps"]) == 1
