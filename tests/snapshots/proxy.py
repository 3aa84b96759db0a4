"""Runs the reference and alters its frames, as the first argument says."""

import json
import subprocess
import sys

mode, held = sys.argv[1], {}


def altered(frame):
    params = frame.get("params", {})
    session, event = params.get("sessionId"), params.get("event", {})
    kind = event.get("type")
    if mode == "swap" and kind == "step/end":
        held[session] = frame
        return []
    if mode == "swap" and session in held:
        return [frame, held.pop(session)]
    if mode == "no-idle" and params.get("status") == "idle":
        return []
    if mode == "exit-on-length" and event.get("data", {}).get("reason", {}).get("kind") == "max-tokens":
        reference.kill()
        sys.exit(3)
    if mode == "wrong-kind" and kind == "turn/end" and event["data"]["reason"]["kind"] == "max-tokens":
        event["data"]["reason"]["kind"] = "completed"
    if mode == "bad-seq" and kind == "turn/end":
        event["seq"] += 5
    if mode == "old-code" and "error" in frame:
        frame["error"]["code"] = -32603
    return [frame]


with subprocess.Popen([sys.executable, "-m", "dsh_reference"], stdout=subprocess.PIPE) as reference:
    for line in reference.stdout:
        for frame in altered(json.loads(line)):
            print(json.dumps(frame), flush=True)
sys.exit(reference.returncode)
