"""A blocking client that drives a runtime under `dsh-tck record`. It uses none of the kit's rules."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager

import anyio
from anyio.from_thread import start_blocking_portal

from dsh_fake_llm import Reply, Script, ToolCall, new_marker, serve
from tests.kit import KIT

TIMEOUT = 60


@contextmanager
def recorded(command, folder, model):
    """Yields an initialized runtime, and shuts it down. The recording is `folder/traffic.rec`."""
    workspace = folder / "workspace"
    workspace.mkdir(exist_ok=True)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serve()) as fake:
        env = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            "HOME": str(folder),
            "DSH_HOME": str(folder / "home"),
            "DSH_SESSION_ROOT": str(folder / "sessions"),
            "DSH_CWD": str(workspace),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",
            "DEEPSEEK_BASE_URL": fake.url,
            "DEEPSEEK_API_KEY": "sk-dummy-0123456789",
        }
        tap = [*KIT, "record", "-o", folder / "traffic.rec", "--", *command]
        pipe = subprocess.PIPE
        with subprocess.Popen(tap, cwd=workspace, env=env, stdin=pipe, stdout=pipe) as process:
            runtime = Runtime(process, portal, fake, workspace)
            try:
                runtime.request("initialize", cwd=str(workspace), provider="deepseek-official", model=model)
                yield runtime
                runtime.request("shutdown")
                assert process.wait(TIMEOUT) == 0
            finally:
                process.kill()  # the tap's watchdog ends the server
                runtime.reader.join(TIMEOUT)


class Runtime:
    def __init__(self, process, portal, fake, workspace):
        self.workspace = workspace
        self.stdout = []
        self._process, self._portal, self._fake = process, portal, fake
        self._frames = []
        self._arrival = threading.Condition()
        self._has_ended = False
        self._last_id = 0
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        for line in self._process.stdout:
            with self._arrival:
                self.stdout.append(line)
                self._frames.append(json.loads(line))
                self._arrival.notify()
        with self._arrival:
            self._has_ended = True
            self._arrival.notify()

    def until(self, find):
        """Returns what `find` returns, once the frames so far make that true."""
        with self._arrival:
            self._arrival.wait_for(lambda: find() or self._has_ended, TIMEOUT)
            found = find()
        assert found, f"waited in vain; the last frame is {self.stdout[-1:]}"
        return found

    def request(self, method, **params):
        self._last_id += 1
        frame = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._process.stdin.write(json.dumps(frame).encode() + b"\n")
        self._process.stdin.flush()
        [response] = self.until(lambda: [each for each in self._frames if each.get("id") == frame["id"]])
        assert "result" in response, response
        return response["result"]

    def notifications(self, method, **members):
        every = (frame["params"] for frame in self._frames if frame.get("method") == method)
        return [params for params in every if members.items() <= params.items()]

    def script(self, *replies):
        """Returns a new prompt, to which the model gives these replies."""
        marker = new_marker()
        prompt = f"Do task {marker}."
        self.add(Script(prompt, replies, marker))
        return prompt

    def add(self, script):
        self._portal.call(self._fake.add, script)

    def reach(self, gate):
        async def reached():
            with anyio.fail_after(TIMEOUT):
                await gate.reached()

        self._portal.call(reached)

    def open(self, gate):
        self._portal.call(gate.open)

    def offered(self):
        """The argument schemas of each tool that the model was offered."""
        tools = (tool for exchange in list(self._fake.exchanges) for tool in exchange.request.tools)
        return {tool.name: tool.parameters.get("properties", {}) for tool in tools}

    def called(self):
        events = (params["event"] for params in self.notifications("session.event"))
        return {event["data"]["name"] for event in events if event["type"] == "tool/call"}

    def settle(self):
        """Waits until each session is idle and each run of a child has finished."""

        def is_quiet():
            last = {each["sessionId"]: each["status"] for each in self.notifications("session.status")}
            started, finished = map(self.notifications, ("subagent.started", "subagent.finished"))
            return "running" not in last.values() and len(started) == len(finished)

        self.until(is_quiet)


def calling(tool, /, **arguments):
    return Reply(calls=[ToolCall(tool, arguments)])


class Session:
    def __init__(self, runtime, session_id):
        self.runtime, self.id = runtime, session_id

    def events(self, event_type=None):
        every = (each["event"] for each in self.runtime.notifications("session.event", sessionId=self.id))
        return [event for event in every if event_type in (None, event["type"])]

    def outcomes(self):
        return [event["data"]["reason"]["kind"] for event in self.events("turn/end")]

    def results(self):
        """Each tool result as (is an error, text), in the shape of any revision."""
        return _results(self.events())

    def has_read(self, text):
        return any(text in json.dumps(event["data"]) for event in self.events("user/message"))

    def prompt(self, *replies):
        blocks = [{"type": "text", "text": self.runtime.script(*replies)}]
        return self.runtime.request("session/prompt", sessionId=self.id, contentBlocks=blocks)["messageId"]

    def turn_of(self, message_id):
        """Waits for the end of a prompt's turn, and returns its events."""

        def ended():
            turn = []
            for event in self.events():
                if turn or (event["type"] == "user/message" and event["data"]["id"] == message_id):
                    turn.append(event)
                    if event["type"] == "turn/end":
                        return turn
            return None

        return self.runtime.until(ended)

    def run(self, *replies, outcome="completed"):
        turn = self.turn_of(self.prompt(*replies))
        assert turn[-1]["data"]["reason"]["kind"] == outcome, turn[-1]
        return turn

    def call(self, tool, /, *, fails=False, **arguments):
        """Runs a turn in which the model calls a tool, and returns the text of the result."""
        [(is_error, text)] = _results(self.run(calling(tool, **arguments), Reply("Done.")))
        assert is_error == fails, f"{tool}: {text}"
        return text

    def children(self):
        started = self.runtime.notifications("subagent.started", parentSessionId=self.id)
        return [Session(self.runtime, id) for id in dict.fromkeys(each["childSessionId"] for each in started)]

    def child(self, number=1):
        return self.runtime.until(lambda: self.children()[number - 1 :])[0]

    def runs(self):
        return len(self.runtime.notifications("subagent.started", childSessionId=self.id))

    def finished(self, run=1):
        """Waits for the end of a run of this child."""
        ends = self.runtime.notifications
        return self.runtime.until(lambda: ends("subagent.finished", childSessionId=self.id)[run - 1 :])[0]


def _results(events):
    results = []
    for event in events:
        if event["type"] == "tool/result" and event["surfaceOp"] == "append":
            message = event["data"]["message"]
            block = message if message["role"] == "tool" else message["content"][0]
            text = "".join(part.get("text", f"<{part['type']}>") for part in block["content"])
            results.append((block.get("isError", False), text))
    return results
