"""A minimal client: `python client.py PROMPT CMD...` starts the server CMD and prints its answer."""

import json
import os
import subprocess
import sys

prompt, *command = sys.argv[1:]

with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
    frames = (json.loads(line) for line in server.stdout if line.startswith(b"{"))

    def send(method, **params):
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        server.stdin.flush()

    def call(method, **params):
        send(method, **params)
        return next(frame for frame in frames if frame.get("id") == method)

    call("initialize", cwd=os.getcwd(), provider="deepseek-official", model="deepseek-v4-flash")
    send("session/prompt", sessionId="demo", contentBlocks=[{"type": "text", "text": prompt}])
    for frame in frames:
        params = frame.get("params", {})
        if params.get("event", {}).get("type") == "assistant/message":
            print("".join(block.get("text", "") for block in params["event"]["data"]["message"]["content"]))
        if params.get("status") == "idle":
            break
    call("shutdown")
