from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    delay,
    drop,
    edit,
    insert,
    replace,
    status,
    twice,
)


def as_seconds(frame):
    frame.event["time"] //= 1000


def shift(name, by):
    def apply(frame):
        if name in frame.data:
            frame.data[name] += by

    return apply


def number_steps_through(frame):
    if "step" in frame.data:
        frame.data["step"] = frame.seen["step/start"]


def after_an_error(frame):
    return frame.outcome == "error"


server("omits-seq", "event.envelope", change("event", lambda f: f.event.pop("seq")))
server("counts-time-in-seconds", "event.envelope", change("event", as_seconds))
server(
    "gives-the-reason-as-a-string",
    "event.shape",
    change("turn/end", lambda f: f.data.update(reason=f.data["reason"]["kind"])),
)
server(
    "parses-arguments",
    "event.shape",
    change("tool/call", lambda f: f.data.update(arguments={"parsed": True})),
)
server(
    "gives-usage-as-strings",
    "event.shape",
    change("usage", lambda f: f.data["chunk"]["usage"].update(inputTokens="12")),
)
server(
    "fails-with-no-error", "event.shape", change("turn/end", lambda f: f.data["reason"].pop("error", None))
)
server(
    "counts-seq-from-one",
    "event.seq-start",
    change("event", lambda f: f.event.update(seq=lambda seq: seq + 1)),
)
server(
    "counts-seq-on-in-the-second-session",
    "event.seq-start",
    change("event", lambda f: f.event.update(seq=lambda seq: seq + 9), lambda f: not f.is_first_session),
)
server(
    "skips-a-seq-deep-in-a-stream",
    "event.seq-step",
    change("event", lambda f: f.event.update(seq=lambda seq: seq + (seq > 4096))),
)
server(
    "repeats-a-seq-in-a-grandchild",
    "event.seq-step",
    change("turn/end", lambda f: f.event.update(seq=lambda seq: seq - 1), lambda f: f.grandparent),
)
server(
    "cites-later-events",
    "event.source-seqs",
    change("assistant/message", lambda f: f.event.update(sourceEventSeqs=[10**6])),
)
server("counts-turns-from-zero", "turn.numbering", change("event", shift("turn", -1)))
server(
    "calls-every-turn-one",
    "turn.numbering",
    change("event", lambda f: f.data.update(turn=1), lambda f: "turn" in f.data),
)
server("never-ends-a-turn", "turn.closed", drop("turn/end"))
server("does-not-end-failed-turns", "turn.closed", drop("turn/end", after_an_error))
server("ends-turns-twice", "turn.closed", twice("turn/end", lambda f: f.turn == 2))
server(
    "fails-on-reasoning-alone",
    "turn.completed",
    insert(
        "agent",
        "if reply.cut_off:",
        'if not reply.cut_off and all(b["type"] == "reasoning" for b in reply.blocks): raise ModelError("EMPTY", "no text")',
    ),
)
server(
    "completes-a-length-stop", "turn.max-tokens", edit("agent", 'return "max-tokens"', 'return "completed"')
)
server("counts-steps-through-the-session", "step.numbering", change("event", number_steps_through))
server("counts-steps-from-zero", "step.numbering", change("event", shift("step", -1)))
server("does-not-end-failed-steps", "step.closed", edit("session", "if self.step_open:", "if False:"))
server("does-not-end-tool-steps", "step.closed", drop("step/end", lambda f: f.seen["tool/result"]))
server("never-starts-a-step", "step.scope", drop("step/start"))
server("never-starts-a-turn", "step.scope", drop("turn/start"))
server("files-results-under-the-next-step", "step.scope", change("tool/result", shift("step", 1)))
server("files-chunks-under-turn-one", "step.scope", change("text-delta", lambda f: f.data.update(turn=1)))
server("says-busy", "status.shape", change("running", lambda f: f.params.update(status="busy")))
server("goes-idle-twice", "status.alternates", twice("idle"))
server(
    "repeats-running-for-queued-turns",
    "status.alternates",
    replace("turn/start", lambda f: [status(f, "running"), f], lambda f: f.turn > f.seen["running"]),
)
server(
    "starts-idle",
    "status.alternates",
    replace("receipt", lambda f: [status(f, "idle"), f], lambda f: f.seen["receipt"] == 1),
)
server("never-says-running", "status.running-before-turn", drop("running"))
server("says-running-late", "status.running-before-turn", delay("running", until="turn/start"))
server(
    "goes-idle-first",
    "status.idle-after-turn-end",
    edit(
        "agent",
        "self.session.end_turn(reason)",
        'early = not self.session.inbox["next-turn"]; early and self.runtime.report_status(self.session, "idle"); self.session.end_turn(reason)',
    ),
    edit(
        "agent", 'session.driver = None\n        self.report_status(session, "idle")', "session.driver = None"
    ),
)
IDLE_FIRST_ONE_TIME_IN_FIVE = (
    insert(
        "agent",
        "self.session.end_turn(reason)",
        'STATE["n"] = n = STATE.get("n", 0) + 1; self.session.early = n % 5 == 0 and not self.session.inbox["next-turn"]\nif self.session.early: self.runtime.report_status(self.session, "idle")',
    ),
    edit(
        "agent", 'self.report_status(session, "idle")', 'session.early or self.report_status(session, "idle")'
    ),
)
server("goes-idle-first-one-time-in-five", "status.idle-after-turn-end", *IDLE_FIRST_ONE_TIME_IN_FIVE)
server("never-goes-idle", "status.idle-at-end", drop("idle"))
server("stays-running-after-a-failure", "status.idle-at-end", drop("idle", after_an_error))
server("leaves-children-running", "status.idle-at-end", drop("idle", lambda f: f.parent))
