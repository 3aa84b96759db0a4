from unittest import mock

from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, delay, drop, twice
from tests.verdicts.tampering.hooks import on_child
from tests.verdicts.tampering.overrides import assign, instead, wrap


def name_the_root(frame):
    frame.params["parentSessionId"] = frame.grandparent


STARTED, FINISHED = "subagent.started", "subagent.finished"

server("reports-no-stop-reason", "subagent.shape", change(FINISHED, lambda f: f.params.pop("stopReason")))
server("only-pretends-to-delegate", "subagent.runs", instead("agent.Turn.delegate", "Done."))
server("announces-children-late", "subagent.started-first", delay(STARTED, until="running"))
server("never-announces-children", "subagent.started-first", drop(STARTED))
server("never-announces-grandchildren", "subagent.started-first", drop(STARTED, lambda f: f.grandparent))
server("hides-children", "subagent.started-first", drop("*", lambda f: f.parent))
server("announces-children-twice", "subagent.started-once", twice(STARTED))
server(
    "names-the-root-as-parent",
    "subagent.parent",
    change(f"{STARTED}, {FINISHED}", name_the_root, lambda f: f.grandparent),
)
server("never-finishes-children", "subagent.finished", drop(FINISHED))
server("does-not-finish-failed-children", "subagent.finished", drop(FINISHED, lambda f: f.outcome == "error"))
server("finishes-children-twice", "subagent.finished", twice(FINISHED))
server(
    "finishes-before-turn-end",
    "subagent.finished-after-turn-end",
    delay("turn/end, idle", FINISHED, lambda f: f.parent),
)
server(
    "numbers-agents",
    "subagent.agent-id",
    change(FINISHED, lambda f: f.params.update(agentId=f"agent-{f.count}")),
)
server(
    "reports-failed-children-ok", "subagent.status", change(FINISHED, lambda f: f.params.update(status="ok"))
)
server(
    "omits-the-last-message",
    "subagent.last-message",
    change(FINISHED, lambda f: f.params.pop("lastAssistantMessage", None)),
)


def keep_the_first_reply(apply, session, event):
    first = session.last_reply
    apply(session, event)
    session.last_reply = first or session.last_reply


server(
    "reports-the-first-message", "subagent.last-message", wrap("session.Session.apply", keep_the_first_reply)
)
server(
    "invents-a-last-message",
    "subagent.last-message",
    change(
        FINISHED,
        lambda f: f.params.setdefault("lastAssistantMessage", [{"type": "text", "text": "It failed."}]),
    ),
)
server(
    "shows-only-the-start-and-finish",
    "subagent.finished-after-turn-end",
    drop("event, running, idle", lambda f: f.parent),
)
server(
    "cuts-a-childs-prompt",
    "subagent.runs",
    wrap("agent.Turn.delegate", lambda delegate, turn, prompt: delegate(turn, prompt.split(":")[0])),
)


def borrow_from_the_first_child(child, parent):
    parent.first_child = getattr(parent, "first_child", child)
    child.history += parent.first_child.history[:2]


server("shows-a-child-its-siblings-history", "session.isolation", on_child(borrow_from_the_first_child))
server("nests-without-limit", "subagent.bounded-depth", assign("agent.MAX_DEPTH", 1000))


def name_the_child_after_the_call(open_child, turn):
    name = f"{turn.session.id}/{turn.session.open_calls[0]}/{turn.budget.children}"
    with mock.patch("dsh_reference.agent.new_id", return_value=name):
        return open_child(turn)


server(
    "names-children-after-their-calls",
    "subagent.started-once session.isolation",
    wrap("agent.Turn.open_child", name_the_child_after_the_call),
)


def forgive_every_end(report_on, turn, child):
    return report_on(turn, child) | ({"status": "ok"} if turn.settings.max_tokens_as_success else {})


server("forgives-more-than-a-length-stop", "subagent.status", wrap("agent.Turn.report_on", forgive_every_end))
