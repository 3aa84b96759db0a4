"""Stands in for your server: `dsh-ref`, plus an event of its own that saves each turn.

With SAVE_LATE=1 it saves after `turn/end` in place of before. The protocol allows both, but a client
that reads the saved turn on `turn/end` breaks.
"""

import itertools
import json
import os
import subprocess
import sys
from collections import defaultdict

SAVES_LATE = os.environ.get("SAVE_LATE") == "1"


def with_save(event):
    if event["type"] != "turn/end":
        return [event]
    saved = event | {"type": "store/saved", "data": {}}
    return [event, saved] if SAVES_LATE else [saved, event]


numbers = defaultdict(itertools.count)
with subprocess.Popen(["dsh-ref"], stdout=subprocess.PIPE) as reference:
    for line in reference.stdout:
        frame = json.loads(line)
        if frame.get("method") != "session.event":
            print(json.dumps(frame), flush=True)
            continue
        params = frame["params"]
        for event in with_save(params["event"]):
            event.pop("sourceEventSeqs", None)  # they would name the old numbers
            params["event"] = event | {"seq": next(numbers[params["sessionId"]])}
            print(json.dumps(frame), flush=True)
sys.exit(reference.returncode)
