"""A small blocking client for dsh-ref. It shares nothing with the kit, so it can disagree with it."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from anyio.from_thread import start_blocking_portal

from dsh_fake_llm import Reply, Script, ToolCall, serve

KEY = "sk-dummy-0123456789"
WATCHDOG_SECONDS = 90


class Model:
    """The fake LLM, in a thread of its own."""

    def __init__(self, portal, fake):
        self.portal = portal
        self.url = fake.url
        self.exchanges = fake.exchanges
        self._fake = fake

    def script(self, prompt, *replies):
        return self.portal.call(self._fake.add, Script(prompt, replies))

    def last_history(self):
        return [(message.role, message.text) for message in self.exchanges[-1].request.messages[1:]]


@contextmanager
def scripted_model():
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serve()) as fake:
        yield Model(portal, fake)


@contextmanager
def raw_model(body, status=200, seen=None, tls=None):
    """Serves `body(connection)` to every request: what no script can say. `seen` gets targets and bodies."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 1  # A write that waits this long shows that the reader has paused.

        def do_POST(self):
            request = self.rfile.read(int(self.headers["content-length"]))
            if seen is not None:
                seen.append((self.path, json.loads(request)))
            self.send_response_only(status)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            body(self.connection)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def bash(command):
    return Reply(calls=[ToolCall("bash", {"command": command})])


def delegate(*prompts):
    return Reply(calls=[ToolCall("subagent", {"description": "a task", "prompt": text}) for text in prompts])


def environment(folder, url):
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "DSH_HOME": str(folder / "home"),
        "DSH_TELEMETRY_DISABLED": "1",
        "DSH_PERMISSION_MODE": "danger-full-access",
        "DEEPSEEK_BASE_URL": url,
        "DEEPSEEK_API_KEY": KEY,
    }


class Launcher(ExitStack):
    """Starts dsh-ref in a throwaway folder, and kills what it started on exit."""

    def __init__(self, folder, url):
        super().__init__()
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.logs = folder / "home" / "ref-sessions"
        self._env = environment(folder, url)

    def start(self, *args, wrapper=(), streams=None, **env):
        """`streams` gives descriptors to use in place of pipes. They are closed here."""
        command = [*wrapper, sys.executable, "-m", "dsh_reference", *args]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | (streams or {})
        process = subprocess.Popen(command, cwd=self.workspace, env=self._env | env, **pipes)
        for descriptor in (streams or {}).values():
            os.close(descriptor)
        watchdog = threading.Timer(WATCHDOG_SECONDS, process.kill)
        watchdog.start()
        self.enter_context(suppress(BrokenPipeError))
        self.enter_context(process)
        self.callback(process.kill)
        self.callback(watchdog.cancel)
        return process

    def run(self, *args, stdin=b"", **env):
        process = self.start(*args, **env)
        stdout, stderr = process.communicate(stdin)
        return process.returncode, stdout.decode(), stderr.decode()

    def server(self, *args, params=(), **env):
        client = Client(self.start(*args, **env))
        client.call(
            "initialize", cwd=str(self.workspace), provider="deepseek-official", model="m", **dict(params)
        )
        return client


class Client:
    def __init__(self, process):
        self.process = process
        self.frames = []
        self._last_id = 0

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, method, **params):
        self._last_id += 1
        frame = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self.write(json.dumps(frame).encode() + b"\n")
        return self._last_id

    def until(self, wanted):
        for line in self.process.stdout:
            self.frames.append(frame := json.loads(line))
            if wanted(frame):
                return frame
        raise AssertionError(f"stdout ended early; stderr: {self.process.stderr.read().decode()}")

    def response(self, request_id):
        return self.until(lambda frame: frame.get("id", ...) == request_id)

    def call(self, method, **params):
        return self.response(self.send(method, **params))

    def prompt(self, text, session="s"):
        return self.call("session/prompt", sessionId=session, contentBlocks=[{"type": "text", "text": text}])

    def until_idle(self, session="s"):
        self.until(lambda frame: frame.get("params") == {"sessionId": session, "status": "idle"})

    def turn(self, text, session="s"):
        """Runs a prompt, and returns the reason that ended the last turn."""
        assert "result" in (response := self.prompt(text, session)), response
        self.until_idle(session)
        return self.data("turn/end", session)[-1]["reason"]

    def notifications(self, method):
        return [frame["params"] for frame in self.frames if frame.get("method") == method]

    def events(self, session="s"):
        return [
            params["event"]
            for params in self.notifications("session.event")
            if params["sessionId"] == session
        ]

    def data(self, kind, session="s"):
        return [event["data"] for event in self.events(session) if event["type"] == kind]

    def tool_result(self):
        """The error code and the text of the last tool result, on a revision before 0.2.1."""
        data = self.data("tool/result")[-1]
        return data.get("error", {}).get("code"), data["message"]["content"][0]["content"][0]["text"]

    def close(self):
        """Ends stdin, and returns the exit code and stderr."""
        _, stderr = self.process.communicate()
        return self.process.returncode, stderr.decode()
