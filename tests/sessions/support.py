"""Records one eventful session on any runtime."""

import subprocess

from dsh_fake_llm import Gate, Reply, Script, Status, ToolCall, Usage
from tests.kit import KIT
from tests.official.recorded import Session, calling, recorded

ANSWERS = ["It is there.", "Delegated.", "First.", "Cut o"]
OUTCOMES = ["completed", "completed", "completed", "max-tokens", "error", "error"]
SECRET = "sk-live0123456789abcdefghijklmn"


def kit(*arguments, cwd, **options):
    done = subprocess.run([*KIT, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr and "fault of the kit" not in done.stderr, done.stderr
    return done


class Talk(Session):
    """Its prompts have no marker, like those of real users."""

    def says(self, text, *replies):
        self.runtime.add(Script(text, replies))
        blocks = [{"type": "text", "text": text}]
        return self.runtime.request("session/prompt", sessionId=self.id, contentBlocks=blocks)["messageId"]

    def asks(self, text, *replies):
        self.turn_of(self.says(text, *replies))
        self.runtime.settle()


def record_a_session(command, folder):
    """Returns the recording and the parent's log. The command leaves the file `folder/ran`."""
    call = ToolCall(
        "bash", {"command": f"echo made; touch {folder}/ran", "description": "Make it"}, fragments=3
    )
    with recorded(command, folder, "deepseek-chat") as runtime:
        talk, gate = Talk(runtime, "main"), Gate()
        first = Reply(["Mak", "ing", " it."], ["I ", "should."], [call])
        busy, answer = Reply(fault=Status(503, "Busy.")), Reply(ANSWERS[0], usage=Usage(10, 3))
        talk.asks(f"Make the file. The key is {SECRET}.", first, busy, answer)
        runtime.add(Script("Check the figures.", [Reply("They add up.")], is_child=True))
        talk.asks(
            "Ask a helper.",
            calling("subagent", description="Check", prompt="Check the figures."),
            Reply(ANSWERS[1]),
        )
        talk.says("Be slow.", Reply(ANSWERS[2], hold=gate))
        runtime.reach(gate)
        queued = talk.says("Be long.", Reply(ANSWERS[3], length=True))
        runtime.open(gate)
        talk.turn_of(queued)
        runtime.settle()
        talk.asks("Break off.", Reply(["Doomed", " wo", "rds"], fault="truncate"))
        talk.asks("Run dry.", Reply(fault=Status(402, "Insufficient Balance")))
    (folder / "ran").unlink()
    [log] = [*folder.glob("sessions/main.*.jsonl"), *folder.glob("**/sessions/*/main/session*.jsonl*")]
    return folder / "traffic.rec", log
