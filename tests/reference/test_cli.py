"""Launch forms, settings and the headless runner."""

import json
import os
import pty
import signal

import pytest

from dsh_fake_llm import Gate, Reply, Status
from tests.reference.driver import KEY, bash, delegate

HEADLESS = ("--profile", "headless")
LATEST = (*HEADLESS, "--revision", "0.2.1")


@pytest.mark.parametrize(
    ("args", "env", "cause"),
    [
        (["--profile", "sdk", "--patch", "extra.yml"], {}, "--patch cannot be honoured"),
        (["cordis.yml"], {}, "takes no configuration file"),
        (["--profile", "web"], {}, "sdk-minimal"),
        ([*HEADLESS, "--json", "task"], {}, "--revision 0.2.1"),
        ([*HEADLESS, "-"], {}, "--revision 0.2.1"),
        ([*HEADLESS, "--max-tokens", "0", "task"], {}, "must be positive"),
        ([*HEADLESS, " "], {}, "a task is required"),
        ([*LATEST, "--session-id", "absent", "task"], {}, "no session 'absent'"),
        ([], {"DSH_REF_REVISION": "9"}, "DSH_REF_REVISION must be"),
        ([], {"DSH_CORDIS_CONFIG": "cordis.yml"}, "DSH_CORDIS_CONFIG"),
        ([], {"DSH_PERMISSION_MODE": "anything"}, "DSH_PERMISSION_MODE must be"),
        ([], {"DSH_REF_TOOL_TIMEOUT": "nan"}, "DSH_REF_TOOL_TIMEOUT must be"),
        ([], {"DEEPSEEK_BASE_URL": "http://127.0.0.1:port"}, "DEEPSEEK_BASE_URL must be"),
        ([], {"DEEPSEEK_API_KEY": f"{KEY}\n{KEY}"}, "DEEPSEEK_API_KEY holds"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_cause(ref, model, args, env, cause):
    code, stdout, stderr = ref.run(*args, **env)
    assert code != 0 and stdout == "" and not model.exchanges
    assert cause in stderr and "Traceback" not in stderr and KEY not in stderr


def test_the_minimal_profile_offers_only_the_shell(ref, model):
    model.script("hello", Reply("hi"))
    ref.server("--profile", "sdk-minimal").turn("hello")
    assert [tool.name for tool in model.exchanges[0].request.tools] == ["bash"]


def test_a_turn_loads_no_terminal_library(ref, model):
    model.script("hello", Reply("hi"))
    _, _, imports = ref.run(*HEADLESS, "hello", PYTHONPROFILEIMPORTTIME="1")
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "httpx" in modules and not modules & {"click", "rich", "pygments"}


def test_headless_prints_only_its_own_last_text(ref, model):
    model.script("do it", Reply("answer \ud83d", calls=delegate("part").calls), Reply(reasoning="hmm"))
    model.script("part", Reply("the child's answer"))
    assert ref.run(*HEADLESS, "--model", "big", "--max-tokens", "7", "do", "it") == (0, "answer \ufffd\n", "")
    assert {(each.request.model, each.request.max_tokens) for each in model.exchanges} == {("big", 7)}


def test_headless_joins_a_surrogate_pair_split_across_deltas(ref, model):
    model.script("smile", Reply(["\ud83d", "\ude00"]))
    assert ref.run(*HEADLESS, "smile") == (0, "😀\n", "")


def test_headless_reports_a_failure_without_the_key(ref, model):
    model.script("hello", Reply(fault=Status(401, "bad key", echo_key=True)))
    code, stdout, stderr = ref.run(*HEADLESS, "hello")
    assert (code, stdout) == (1, "\n")
    assert stderr.startswith("dsh: AUTH: ") and "[redacted]" in stderr
    assert KEY not in stderr + next(ref.logs.iterdir()).read_text()


def test_headless_streams_json_and_continues_the_session(ref, model):
    model.script("first", bash("echo hi"), Reply("one", reasoning="hmm"))
    model.script("second", Reply("two"))
    _, stdout, _ = ref.run(*LATEST, "--json", "-", stdin=b"first")
    records = [json.loads(line) for line in stdout.splitlines()]
    assert " ".join(record.get("phase", record["type"]) for record in records) == (
        "session turn_start step_start tool_call tool_result step_end "
        "step_start thinking text step_end turn_end final"
    )
    assert (records[3]["input"], records[4]["result"], records[-1]["text"]) == (
        {"command": "echo hi"},
        "hi\n",
        "one",
    )
    assert ref.run(*LATEST, "--session-id", records[0]["sessionId"], stdin=b"second") == (0, "two\n", "")
    assert model.last_history()[-2:] == [("assistant", "one"), ("user", "second")]


@pytest.mark.parametrize(
    ("words", "piped", "task"),
    [
        ([], b"explain\n", "explain\n"),
        (["explain", "this"], b"a log", "explain this\n\na log"),
        (["-", "explain"], b"a log", "explain\n\na log"),
        (["explain", "ls", "-la", "-", "--", "--json", "-h"], b"", "explain ls -la - -- --json -h"),
        (["--", "-la:", "explain"], b"", "-la: explain"),
    ],
)
def test_the_task_is_every_word_and_what_is_piped_in(ref, model, words, piped, task):
    model.script("explain", Reply("hi"))
    reader, writer = os.pipe()
    os.write(writer, piped)
    os.close(writer)
    assert ref.start(*HEADLESS, *words, streams={"stdin": reader}).communicate() == (b"hi\n", b"")
    assert model.last_history() == [("user", task)]


def test_an_open_and_silent_stdin_is_left_with_a_notice(ref, model):
    model.script("hello", Reply("hi"))
    process = ref.start(*HEADLESS, "hello")
    assert (process.wait(), process.stdout.read()) == (0, b"hi\n")
    assert b"put - before the task" in process.stderr.read()


def test_input_that_comes_too_late_for_the_answer_is_a_failure(ref, model):
    gate = Gate()
    model.script("hello", Reply("hi", hold=gate))
    process = ref.start(*HEADLESS, "hello")
    model.portal.call(gate.reached)
    process.stdin.write(b"late")
    process.stdin.flush()
    model.portal.call(gate.open)
    assert (process.wait(), b"LATE_INPUT" in process.stderr.read()) == (1, True)


@pytest.mark.parametrize(
    ("redirection", "outcome"),
    [
        ("<&- 2>&-", (0, "hi\n", "")),
        ("0>/dev/null", (0, "hi\n", "")),
        (">&-", (1, "", "dsh: cannot write to stdout: Bad file descriptor\n")),
    ],
)
def test_a_closed_stream_matters_only_if_the_answer_is_lost(ref, model, redirection, outcome):
    model.script("hello", Reply("hi"))
    assert ref.run(*HEADLESS, "hello", wrapper=["sh", "-c", f'exec "$@" {redirection}', "sh"]) == outcome


LIVE = "a\x1b[2J\x9b\x07\rb\n ::error::x\n##[error]y\tz\n::1"


def test_the_answer_is_exact_in_a_pipe_and_only_text_on_a_terminal(ref, model):
    model.script("piped", Reply(LIVE))
    model.script("shown", Reply(LIVE))
    assert ref.run(*HEADLESS, "piped") == (0, f"{LIVE}\n", "")
    screen, terminal = pty.openpty()
    ref.start(*HEADLESS, "shown", streams={"stdout": terminal}).stdin.close()
    with open(screen) as lines:
        shown = [lines.readline() for _ in range(4)]
    assert shown == ["a\\x1b[2J\\x9b\\x07\\x0db\n", " \\::error::x\n", "##\\[error]y\tz\n", "::1\n"]


def test_an_endpoints_error_is_one_line_of_text(ref, model):
    model.script("hello", Reply(fault=Status(400, LIVE)))
    assert ref.run(*HEADLESS, "hello")[2] == (
        "dsh: INVALID_REQUEST: the model answered HTTP 400: "
        "a\\x1b[2J\\x9b\\x07 b  ::error::x ##\\[error]y\tz ::1\n"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_task_is_not_a_success(ref, model, number):
    model.script("hello", Reply("hi", hold=(gate := Gate())))
    process = ref.start(*HEADLESS, "hello", streams={"stdin": os.open(os.devnull, os.O_RDONLY)})
    model.portal.call(gate.reached)
    process.send_signal(number)
    assert process.communicate() == (b"", b"") and process.returncode == 128 + number
