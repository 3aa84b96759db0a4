from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    drop,
    edit,
    insert,
)


def control(name, expected, *tampers):
    server(name, expected, *tampers, revision="0.2.1")


LOADED = "self._announce = listener.on_event"
WAIT = "return session if session.driver else {}"

control(
    "resumes-without-history",
    "resume.continues",
    insert(
        "session",
        LOADED,
        'if self.outcome.get("kind") == "completed" and self.turn == 2: self.history.clear()',
    ),
)
control(
    "resumes-at-turn-one",
    "resume.continues",
    insert("session", LOADED, 'if self.outcome.get("kind") == "completed" and self.turn == 2: self.turn = 0'),
)
control(
    "resumes-what-was-never-stored",
    "resume.unknown",
    edit("agent", "if not os.path.exists(log_path(self.settings.session_root, session_id)):", "if False:"),
)
control(
    "resumes-open-sessions",
    "resume.already-open",
    edit("agent", "if session_id in self.sessions:", "if False:"),
)
control(
    "refuses-a-cut-off-log",
    "resume.after-kill",
    edit("session", 'self.end_turn({"kind": "interrupted"})', 'raise Refusal("the log is corrupt")'),
)
control(
    "forgets-the-queue", "resume.queued-first", insert("session", LOADED, 'self.inbox["next-turn"].clear()')
)
control("does-not-wait", "wait.until-idle", edit("server", WAIT, "return {}"))
control(
    "waits-for-one-turn",
    "wait.until-idle",
    insert("server", "params = f'{{", 'if event["type"] == "turn/start": self.release_waiters(session_id)'),
)
control("waits-for-ever-when-idle", "wait.until-idle", edit("server", WAIT, "return session"))
control(
    "waits-for-nobody",
    "wait.unknown",
    insert("server", 'raise Refusal(f"no session {session_id!r} is open")', "return {}"),
)
control(
    "drops-waiters-at-shutdown",
    "wait.at-shutdown",
    edit("server", "for session_id in list(self.waiting):", "for session_id in ():"),
)
control(
    "gets-its-own-directory",
    "directory.get",
    edit(
        "server",
        "self.open_session(check.session_id(params)).cwd}",
        'self.open_session(check.session_id(params)).cwd.replace(os.environ["DSH_CWD"], "/") if self.open_session(params["sessionId"]).cwd == os.environ["DSH_CWD"] else self.open_session(params["sessionId"]).cwd}',
    ),
)
control(
    "resolves-against-the-workspace",
    "directory.set",
    edit("session", "os.path.join(self.cwd, path)", "os.path.join(self.route.workspace, path)"),
)
control(
    "moves-to-nowhere",
    "directory.missing",
    edit("session", 'raise Refusal(f"not a directory: {target}")', "return"),
)
control("moves-in-silence", "directory.change-event", drop("working-directory/change"))
control(
    "leaves-tools-behind",
    "directory.tools",
    edit("agent", 'arguments["command"], session.cwd,', 'arguments["command"], session.route.workspace,'),
)
