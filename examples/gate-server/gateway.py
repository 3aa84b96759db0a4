"""A stand-in for your server: it relays `dsh-ref`, and has a bug.

It reports a reply that was cut off as complete. With HIDE_ERRORS=1, it does so for a failed one too.
"""

import json
import os
import signal
import subprocess
import sys

HIDDEN = {"max-tokens", "error"} if os.environ.get("HIDE_ERRORS") else {"max-tokens"}

backend = subprocess.Popen(["dsh-ref"], stdout=subprocess.PIPE)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: backend.send_signal(number))

for line in backend.stdout:
    frame = json.loads(line)
    event = frame.get("params", {}).get("event", {})
    if event.get("type") == "turn/end" and event["data"]["reason"]["kind"] in HIDDEN:
        event["data"]["reason"] = {"kind": "completed"}
    print(json.dumps(frame), flush=True)

sys.exit(backend.wait())
