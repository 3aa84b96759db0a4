"""The agent loop that the server and the headless runner share.

Invariants:
- A session has at most one driver task, and is `running` exactly while it has one.
- The driver runs one turn per prompt, in arrival order. It finds the inbox empty and reports `idle`
  without waiting in between, so no prompt can be stranded.
- A turn is closed on every outcome, except when the process is stopping.
- A child runs inside its parent's tool call and spends its parent's budget.
"""

import asyncio
import os

from dsh_reference import chat, tools
from dsh_reference.attempts import ask_model, failure_of
from dsh_reference.reply import ModelError
from dsh_reference.session import Listener, Session
from dsh_reference.settings import Route, Settings
from dsh_reference.shell import run_command
from dsh_reference.store import StorageError, log_path
from dsh_reference.tools import ToolError
from dsh_reference.values import Json, Refusal, calls_of, new_id, new_message, text_blocks, text_of

MAX_DEPTH = 5
MAX_CHILDREN = 100
MAX_STEPS = 1_000
STOP_TIMEOUT = 1
SYSTEM_PROMPT = (
    "You are a careful assistant with a shell on the user's machine. Use the tools when the task needs them, "
    "read what they return before you go on, and end with a plain answer. Your workspace is {workspace}."
)


class Budget:
    """What one prompt may spend, all its descendants included."""

    def __init__(self) -> None:
        self.steps = MAX_STEPS
        self.children = MAX_CHILDREN


class Runtime:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self.settings = settings
        self.listener = listener
        self.sessions: dict[str, Session] = {}

    def open(self, session_id: str, route: Route) -> Session:
        """The session with this id: the open one, else the stored one, else a new one."""
        if session_id not in self.sessions:
            self.sessions[session_id] = Session(session_id, route, self.settings, self.listener)
        return self.sessions[session_id]

    def resume(self, session_id: str, route: Route) -> Session:
        if session_id in self.sessions:
            raise Refusal(f"session {session_id!r} is already open")
        if not os.path.exists(log_path(self.settings.session_root, session_id)):
            raise Refusal(f"no session {session_id!r} is stored in {self.settings.session_root}")
        return self.open(session_id, route)

    def prompt(self, session: Session, blocks: list[Json], parent: "Turn | None" = None) -> str:
        """Queues a prompt and returns its message id at once."""
        session.log.flush()
        message = new_message("user", blocks, kind="user")
        session.enqueue("next-turn", message)
        if not session.driver:
            self.report_status(session, "running")
            session.driver = asyncio.create_task(self.drive(session, parent))
        return str(message["id"])

    async def drive(self, session: Session, parent: "Turn | None") -> None:
        while session.inbox["next-turn"]:
            await Turn(self, session, parent).run()
            try:
                await session.log.sync()
            except asyncio.CancelledError:  # The process is stopping, but finished work still gets its idle.
                if session.inbox["next-turn"]:
                    raise
        session.driver = None
        self.report_status(session, "idle")

    def report_status(self, session: Session, status: str) -> None:
        self.listener.notify("session.status", {"sessionId": session.id, "status": status})

    async def stop(self) -> None:
        """Cancelling a driver kills its commands and hangs up on the model."""
        drivers = [session.driver for session in self.sessions.values() if session.driver]
        for driver in drivers:
            driver.cancel()
        if drivers:
            await asyncio.wait(drivers, timeout=STOP_TIMEOUT)
        for session in self.sessions.values():
            session.log.try_flush()


class Turn:
    def __init__(self, runtime: Runtime, session: Session, parent: "Turn | None") -> None:
        self.runtime = runtime
        self.settings = runtime.settings
        self.session = session
        self.depth: int = parent.depth + 1 if parent else 0
        self.budget: Budget = parent.budget if parent else Budget()
        self.system_prompt = SYSTEM_PROMPT.format(workspace=session.route.workspace)

    async def run(self) -> None:
        self.session.emit("turn/start", {"turn": self.session.turn + 1})
        prompt = self.session.claim("next-turn")
        try:
            kind = await self.run_step([prompt])
            while kind is None:
                kind = await self.run_step([])
            reason: Json = {"kind": kind}
        except Exception as error:  # Even a bug must end the turn, or the client waits for ever.
            reason = {"kind": "error", "error": self.describe(error)}
        self.session.end_turn(reason)

    def describe(self, error: Exception) -> Json:
        if isinstance(error, ModelError):
            return failure_of(self.settings, error)
        if isinstance(error, StorageError):
            return {"code": "STORAGE", "message": str(error)}
        if isinstance(error, OSError | ImportError):  # With no descriptor left, even an import fails.
            return {"code": "ENVIRONMENT", "message": str(error)}
        return {"code": "INTERNAL", "message": self.settings.redact(repr(error))}

    async def run_step(self, prompts: list[Json]) -> str | None:
        """Returns how the turn ends, or None if the model still has to get tool results."""
        session = self.session
        self.start_step(prompts)
        body = chat.request_body(self.settings, session.route, self.system_prompt, session.history)
        reply = await ask_model(self.settings, self.runtime.listener, session, body)
        session.log.flush()
        if calls := calls_of(reply.blocks):
            await self.run_calls(calls)
        session.emit_in_step("step/end")
        if reply.cut_off:
            return "max-tokens"
        return None if calls else "completed"

    def start_step(self, prompts: list[Json]) -> None:
        session = self.session
        notices = [session.claim("next-step") for _ in range(len(session.inbox["next-step"]))]
        session.emit("step/start", {"turn": session.turn, "step": session.step + 1})
        if self.settings.revision.packed_stream and not session.history:
            message = new_message("system", text_blocks(self.system_prompt), kind="plugin", plugin="dsh-ref")
            session.emit_in_step("system/message", message=message)
        for message in notices + prompts:
            session.emit("user/message", message)
        session.log.flush()
        self.budget.steps -= 1
        if self.budget.steps < 0:
            raise ModelError("STEP_LIMIT", f"a prompt and its subagents may take {MAX_STEPS:,} steps")

    async def run_calls(self, calls: list[Json]) -> None:
        """The calls overlap, and their results are reported in the model's order."""
        for call in calls:
            self.session.emit_in_step(
                "tool/call", callId=call["id"], name=call["name"], arguments=call["arguments"]
            )
        async with asyncio.TaskGroup() as group:
            runs = [group.create_task(self.run_call(call)) for call in calls]
            for call, run in zip(calls, runs, strict=True):
                self.session.answer_call(call["id"], *await run)

    async def run_call(self, call: Json) -> tuple[str, str | None]:
        """Returns the text for the model, and an error code if the call failed."""
        try:
            arguments = tools.parse_arguments(self.settings, call)
            if call["name"] == "subagent":
                return await self.delegate(arguments["prompt"]), None
            cwd, workspace = self.session.cwd, self.session.route.workspace
            return await run_command(self.settings, arguments["command"], cwd, workspace), None
        except ToolError as error:
            return f"Error: {error}", error.code
        except Refusal as error:
            return f"Error: {error}", "REFUSED"

    async def delegate(self, prompt: str) -> str:
        child = self.open_child()
        family = {"parentSessionId": self.session.id, "childSessionId": child.id}
        self.runtime.listener.notify("subagent.started", family)
        self.runtime.prompt(child, text_blocks(prompt), parent=self)
        await child.until_idle()
        self.runtime.sessions.pop(child.id).log.close()
        report = self.report_on(child)
        self.runtime.listener.notify("subagent.finished", family | report)
        answer = text_of(child.last_reply) or "(no answer)"
        if report["status"] == "error":
            cause = child.outcome.get("error", {}).get("message", report["stopReason"])
            raise ToolError("SUBAGENT_FAILED", f"the subagent did not finish: {cause}\n{answer}")
        return answer

    def open_child(self) -> Session:
        if self.depth == MAX_DEPTH or not self.budget.children:
            limits = f"{MAX_DEPTH} levels and {MAX_CHILDREN} subagents per prompt"
            raise ToolError("DELEGATION_LIMIT", f"delegation is limited to {limits}; do this task yourself")
        self.budget.children -= 1
        child = self.runtime.open(new_id(), self.session.route)
        child.log.flush()  # Once a child is announced it has to run, so refuse a full disk now.
        child.chosen_cwd = self.session.cwd
        return child

    def report_on(self, child: Session) -> Json:
        kind = child.outcome["kind"]
        succeeded = kind == "completed" or (kind == "max-tokens" and self.settings.max_tokens_as_success)
        report = {"provider": "spawn", "agentId": child.id, "status": "ok" if succeeded else "error"}
        last_message = {"lastAssistantMessage": child.last_reply} if child.last_reply else {}
        return {**report, "stopReason": kind, **last_message}
