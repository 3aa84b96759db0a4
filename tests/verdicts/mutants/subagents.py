from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    delay,
    drop,
    edit,
    insert,
    twice,
)


def name_the_root(frame):
    frame.params["parentSessionId"] = frame.grandparent


STARTED, FINISHED = "subagent.started", "subagent.finished"

server("reports-no-stop-reason", "subagent.shape", change(FINISHED, lambda f: f.params.pop("stopReason")))
server(
    "only-pretends-to-delegate",
    "subagent.runs",
    insert("agent", "child = self.open_child()", 'return "Done."'),
)
server(
    "announces-children-late",
    "subagent.started-first",
    edit("agent", 'self.runtime.listener.notify("subagent.started", family)', "pass"),
    insert("agent", "await child.until_idle()", 'self.runtime.listener.notify("subagent.started", family)'),
)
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
server(
    "reports-the-first-message",
    "subagent.last-message",
    edit("session", "self.last_reply = blocks", "self.last_reply = self.last_reply or blocks"),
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
    edit("agent", "child, text_blocks(prompt)", 'child, text_blocks(prompt.split(":")[0])'),
)
server(
    "shows-a-child-its-siblings-history",
    "session.isolation",
    insert(
        "agent",
        "child.chosen_cwd = self.session.cwd",
        "child.history += STATE.setdefault(self.session.id, child).history[:2]",
    ),
)
