"""dsh-ref with one change on the wire: the result of `session/prompt` counts the prompts so far."""

import itertools
import json
import subprocess
import sys

numbers = itertools.count(1)

with subprocess.Popen(["dsh-ref", *sys.argv[1:]], stdout=subprocess.PIPE) as server:
    for line in server.stdout:
        frame = json.loads(line)
        if "messageId" in frame.get("result", {}):
            frame["result"]["ticket"] = next(numbers)
        print(json.dumps(frame), flush=True)
sys.exit(server.returncode)
