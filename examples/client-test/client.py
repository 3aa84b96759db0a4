"""A very small client of the SDK protocol. It stands for yours, in whatever language."""

import itertools
import json
import subprocess


class TurnFailed(Exception):
    pass


class Client:
    def __init__(self, command, cwd):
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(command, stdin=pipe, stdout=pipe)
        self._frames = map(json.loads, self._server.stdout)
        self._ids = itertools.count(1)
        self._send("initialize", {"cwd": cwd, "provider": "deepseek-official", "model": "deepseek-v4-flash"})
        next(frame for frame in self._frames if "id" in frame)

    def _send(self, method, params):
        frame = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self._server.stdin.write(json.dumps(frame).encode() + b"\n")
        self._server.stdin.flush()

    def ask(self, text):
        self._send("session/prompt", {"sessionId": "chat", "contentBlocks": [{"type": "text", "text": text}]})
        latest = {}
        for frame in self._frames:
            params = frame.get("params", {})
            if params.get("sessionId") != "chat":
                continue
            if params.get("status") == "idle":
                break
            if event := params.get("event"):
                latest[event["type"]] = event["data"]
        if error := latest["turn/end"]["reason"].get("error"):
            raise TurnFailed(error["code"])
        blocks = latest["assistant/message"]["message"]["content"]
        return "".join(block["text"] for block in blocks if block["type"] == "text")

    def close(self):
        self._send("shutdown", {})
        self._server.communicate()
