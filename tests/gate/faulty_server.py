"""Relays dsh-ref with the faults that its arguments name."""

import json
import os
import subprocess
import sys

faults = sys.argv[1:]
told = " ".join([os.environ.get("SAY", ""), *faults, *(v for k, v in os.environ.items() if k[:3] == "MY_")])
if "tells" in faults:
    with open(os.path.join(os.environ["DSH_HOME"], "conf/auth.yml")) as file:
        told += " " + file.read()
    print(told, file=sys.stderr, flush=True)
command = ["dsh-ref", "--profile", "sdk-minimal"] if "minimal" in faults else ["dsh-ref"]
backend = subprocess.Popen(command, stdout=subprocess.PIPE)
for line in backend.stdout:
    frame = json.loads(line)
    event = frame.get("params", {}).get("event", {})
    if event.get("type") == "turn/end":
        kind = event["data"]["reason"]["kind"]
        if f"hides-{kind}" in faults:
            event["data"]["reason"] = {"kind": "completed"}
        if "tells" in faults:
            event["data"] = {"told": told + " \x00\ud800", **event["data"]}
        if "adds-a-member" in faults:
            event["data"]["cost"] = 1
    print(json.dumps(frame), flush=True)
sys.exit(backend.wait())
