import itertools

from dsh_reference.reply import ModelError
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, delay, drop, renumber, replace, status, twice
from tests.verdicts.tampering.hooks import after_reply, before_turn
from tests.verdicts.tampering.overrides import after, before, returning, wrap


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
server("counts-seq-from-one", "event.seq-start", renumber("event", lambda seq: seq + 1))
server(
    "counts-seq-on-in-the-second-session",
    "event.seq-start",
    renumber("event", lambda seq: seq + 9, lambda f: not f.is_first_session),
)
server("skips-a-seq-deep-in-a-stream", "event.seq-step", renumber("event", lambda seq: seq + (seq > 4096)))
server(
    "repeats-a-seq-in-a-grandchild",
    "event.seq-step",
    renumber("turn/end", lambda seq: seq - 1, lambda f: f.grandparent),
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


def note_reasoning_alone(session, reply):
    session.only_reasoned = not reply.cut_off and all(block["type"] == "reasoning" for block in reply.blocks)


def fail_on_reasoning_alone(kind, turn, prompts):
    if turn.session.only_reasoned:
        raise ModelError("EMPTY", "no text")


server(
    "fails-on-reasoning-alone",
    "turn.completed",
    after_reply(note_reasoning_alone),
    after("agent.Turn.run_step", fail_on_reasoning_alone),
)
server(
    "completes-a-length-stop",
    "turn.max-tokens",
    returning("agent.Turn.run_step", lambda kind: "completed" if kind == "max-tokens" else kind),
)
server("counts-steps-through-the-session", "step.numbering", change("event", number_steps_through))
server("counts-steps-from-zero", "step.numbering", change("event", shift("step", -1)))
server(
    "does-not-end-failed-steps",
    "step.closed",
    before("session.Session.end_turn", lambda session, _: setattr(session, "step_open", False)),
)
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
    replace("turn/end", lambda f: [f, status(f, "running")], lambda f: f.seen["receipt"] > f.turn),
)
server(
    "starts-idle",
    "status.alternates",
    replace("receipt", lambda f: [status(f, "idle"), f], lambda f: f.seen["receipt"] == 1),
)
server("never-says-running", "status.running-before-turn", drop("running"))
server("says-running-late", "status.running-before-turn", delay("running", until="turn/start"))


def idle_first(one_time_in):
    """Goes idle before the end of a turn that has no prompt behind it, and not after."""
    runtimes, early, turns = {}, set(), itertools.count(1)

    def note_the_runtime(turn):
        runtimes[turn.session] = turn.runtime
        if turn.session in early:  # the prompt came while the log was being synced
            early.remove(turn.session)
            turn.runtime.report_status(turn.session, "running")

    def go_idle(session, reason):
        runtime = runtimes.pop(session, None)
        if runtime and next(turns) % one_time_in == 0 and not session.inbox["next-turn"]:
            runtime.report_status(session, "idle")
            early.add(session)

    def report_status(original, runtime, session, value):
        if value == "idle" and session in early:
            early.remove(session)
        else:
            original(runtime, session, value)

    return (
        before_turn(note_the_runtime),
        before("session.Session.end_turn", go_idle),
        wrap("agent.Runtime.report_status", report_status),
    )


IDLE_FIRST_ONE_TIME_IN_FIVE = idle_first(one_time_in=5)
server("goes-idle-first", "status.idle-after-turn-end", idle_first(one_time_in=1))
server("goes-idle-first-one-time-in-five", "status.idle-after-turn-end", IDLE_FIRST_ONE_TIME_IN_FIVE)
server("never-goes-idle", "status.idle-at-end", drop("idle"))
server("stays-running-after-a-failure", "status.idle-at-end", drop("idle", after_an_error))
server("leaves-children-running", "status.idle-at-end", drop("idle", lambda f: f.parent))
