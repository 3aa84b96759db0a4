"""Drives dsh-ref with whichever official client this interpreter has, and prints what it returned."""

import json
import os
import sys

from deepseek_harness import DeepSeekHarness

options = json.loads(sys.argv[1])
seen = {}


def summary(result):
    children = [each.payload["status"] for each in result.notifications if each.method == "subagent.finished"]
    return [result.final_response, result.finish_reason, children]


with DeepSeekHarness(cwd=os.getcwd(), model="m", **options) as harness:
    session = harness.start_session("chat")
    seen["turns"] = [summary(session.run(prompt)) for prompt in ("use the shell", "use a subagent")]
    if hasattr(session, "set_working_directory"):
        seen["directories"] = [session.get_working_directory(), session.set_working_directory("inner")]

if hasattr(DeepSeekHarness, "resume_session"):
    with DeepSeekHarness(cwd=os.getcwd(), model="m", **options) as harness:
        session = harness.resume_session("chat")
        seen["directories"].append(session.get_working_directory())
        seen["turns"].append(summary(session.run("say where you are")))

print(json.dumps(seen))
