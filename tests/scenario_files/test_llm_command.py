"""`dsh-tck llm`."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.scenario_files.support import EXAMPLES, KIT, REFERENCE, kit

SCRIPT = "version: 1\nscripts:\n- {prompt: Ping, replies: [no]}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "script.yaml").write_text(SCRIPT)
    return tmp_path


@pytest.fixture
def start(folder):
    started = []

    def launch(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen([*KIT, "llm", "script.yaml", *arguments], cwd=folder, text=True, **pipes)
        )
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


def ask(url, text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    key = {"authorization": "Bearer any"}
    response = httpx.post(f"{url}/chat/completions", json=body, headers=key, trust_env=False, timeout=60)
    if response.is_error:
        return f"{response.status_code} {response.json()['error']['message']}"
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("text", "answer", "code"),
    [("Ping", "no", 0), ("Pong\x1b", "400 fake LLM: no script has this prompt: 'Pong\\x1b'", 1)],
)
def test_alone_it_prints_its_url_and_reports_strays(start, text, answer, code):
    process = start()
    assert ask(process.stdout.readline().strip(), text) == answer
    process.terminate()
    output, errors = process.communicate()
    assert (process.returncode, output) == (code, "")
    assert errors.count("dsh-tck llm: unmatched request") == code
    assert "\x1b" not in errors


def test_a_server_reaches_the_fake(folder):
    env = ["--env", f"DSH_HOME={folder}"]
    done = kit("llm", *env, "script.yaml", "--", *REFERENCE, "--profile", "headless", "Ping", cwd=folder)
    assert (done.returncode, done.stdout) == (0, "no\n")


def test_a_prompt_that_the_script_lacks_fails_the_turn_at_once(folder):
    done = kit("llm", "script.yaml", "--", *REFERENCE, "--profile", "headless", "Pong", cwd=folder)
    assert (done.returncode, done.stdout) == (1, "\n")
    assert done.stderr.count("dsh-tck llm: unmatched request: no script has this prompt: 'Pong'") == 1
    assert "dsh: INVALID_REQUEST" in done.stderr


def test_a_guess_is_noted_once_and_the_script_can_settle_it(folder, start):
    more = "- {prompt: capital, partial: true, replies: [Paris]}\nside_requests: [Name this chat]\n"
    (folder / "script.yaml").write_text(SCRIPT + more)
    process = start()
    url = process.stdout.readline().strip()
    texts = "Task: Ping", "Task: Ping", "Its capital is?", "Name this chat"
    assert [ask(url, text) for text in texts] == ["no", "no", "Paris", "Noted."]
    process.terminate()
    (note,) = process.communicate()[1].splitlines()
    assert note.startswith("dsh-tck llm: note: took 'Task: Ping' for the prompt 'Ping'")
    assert process.returncode == 0


@pytest.mark.parametrize("is_given", [False, True])
def test_the_home_is_a_throwaway_unless_one_is_given(folder, is_given):
    env = os.environ | {"DSH_HOME": str(folder) if is_given else ""}
    command = 'touch "$DSH_HOME/log" && echo "$DSH_HOME"'
    home = Path(kit("llm", "script.yaml", "--", "sh", "-c", command, cwd=folder, env=env).stdout.strip())
    assert home.is_absolute()
    assert (home == folder, home.exists()) == (is_given, is_given)


def test_streams_and_exit_code_are_the_commands_own(folder):
    command = 'cat; echo "[$PAID_API_KEY] $MODEL" | cut -c1-19; echo oops >&2; exit 7'
    options = {"input": "in\n", "env": os.environ | {"PAID_API_KEY": "secret"}}
    done = kit(
        "llm", "script.yaml", "--env", "MODEL={llm_url}", "--", "sh", "-c", command, cwd=folder, **options
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\n[] http://127.0.0.1\n", "oops\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE, signal.SIGKILL])
def test_a_signal_reaches_the_command_and_the_fake_ends_with_it(start, number):
    process = start("--", "sh", "-c", "echo $$ $DEEPSEEK_BASE_URL; exec cat")
    pid, url = process.stdout.readline().split()
    assert (int(pid), ask(url, "Ping")) == (process.pid, "no")
    assert len(psutil.Process(process.pid).children()) == 1
    process.send_signal(number)
    assert process.wait() == -number
    assert process.stderr.read() == ""  # the fake holds stderr for as long as it lives
    with pytest.raises(httpx.ConnectError):
        ask(url, "Ping")


@pytest.mark.parametrize("command", [[], ["--", "true"]])
def test_a_port_that_is_taken(folder, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = kit("llm", "--port", port, "script.yaml", *command, cwd=folder)
    assert (done.returncode, done.stderr) == (
        2,
        f"dsh-tck: cannot serve on port {port}: Address already in use\n",
    )


def test_a_command_that_does_not_exist(folder):
    done = kit("llm", "script.yaml", "--", "./no-such-server", cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot start ./no-such-server" in done.stderr


def test_a_gate_is_refused(folder):
    (folder / "script.yaml").write_text(SCRIPT.replace("[no]", "[{text: a, hold: g}]"))
    done = kit("llm", "script.yaml", cwd=folder)
    assert done.returncode == 2
    assert "script.yaml:3: nothing would open this gate" in done.stderr


def test_the_example_of_a_clients_test(tmp_path):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = [sys.executable, "-B", "-m", "unittest", "discover", EXAMPLES / "client-test"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Ran 3 tests" in done.stderr
