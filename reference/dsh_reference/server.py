"""The SDK server: JSON-RPC 2.0 on stdio.

Invariants:
- Only requests and unreadable lines are answered, each exactly once.
- Every method but `session/wait` is handled without waiting, so requests take effect in the order
  in which they arrive, and first prompts cannot race.
- Once an exit is requested, no request but `shutdown` is accepted.
"""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import Any

from dsh_reference import params as check
from dsh_reference.agent import Runtime
from dsh_reference.session import Session
from dsh_reference.settings import Route, Settings
from dsh_reference.stdio import MAX_LINE_BYTES, Exit, Stdout, read_lines
from dsh_reference.values import Json, Refusal, decode, encode

SERVER_INFO = {"name": "deepseek-harness-sdk-runtime", "version": "0.0.1"}
SIGNAL_CODES = {signal.SIGTERM: 0, signal.SIGHUP: 129, signal.SIGINT: 130}
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
INTERNAL_ERROR = -32603
# A client that falls behind first holds up the model's streams, and much later its own requests.
BACKLOG_THAT_PAUSES_STREAMS = 2**20
BACKLOG_THAT_PAUSES_REQUESTS = 64 * 2**20

RequestId = str | int | float | None


class Server:
    def __init__(self, settings: Settings) -> None:
        self.revision = settings.revision
        self.exit = Exit(SIGNAL_CODES)
        self.stdout = Stdout(self.exit, code_if_broken=0)
        self.runtime = Runtime(settings, self)
        self.route: Route | None = None
        self.waiting: dict[str, list[RequestId]] = {}
        # A handler returns its result, or the session whose `idle` the answer has to wait for.
        self.methods: dict[str, Callable[[Any], Json | Session]] = {
            "initialize": self.initialize,
            "session/prompt": self.prompt,
            "shutdown": self.shutdown,
        }
        if self.revision.session_control:
            self.methods |= {
                "session/resume": self.resume,
                "session/wait": self.wait,
                "session/working-directory/get": self.get_directory,
                "session/working-directory/set": self.set_directory,
            }

    async def serve(self) -> int:
        reader = asyncio.create_task(self.read_requests())
        reader.add_done_callback(lambda _: self.exit.request(0))
        code = await self.exit.code
        await self.runtime.stop()
        for session_id in list(self.waiting):
            self.release_waiters(session_id)
        await self.stdout.flush_before_exit()
        if not reader.cancel():
            reader.result()  # Only the end of stdin is a clean exit; a failure to read is not.
        return code

    async def read_requests(self) -> None:
        async for line in read_lines():
            self.handle_line(line)
            await self.stdout.drain(BACKLOG_THAT_PAUSES_REQUESTS)

    def handle_line(self, line: bytes) -> None:
        if len(line) > MAX_LINE_BYTES:
            return self.send_error(None, INVALID_REQUEST, f"a frame may be at most {MAX_LINE_BYTES:,} bytes")
        if not line.strip():
            return None
        try:
            frame = decode(line.decode())
        except ValueError as error:
            return self.send_error(None, PARSE_ERROR, f"the line is not JSON: {error}")
        return self.handle_frame(frame)

    def handle_frame(self, frame: Any) -> None:
        match frame:
            case {"method": str(method), "id": request_id} if type(request_id) in (str, int, float):
                self.handle_request(request_id, method, frame.get("params"))
            case {"method": str()} if "id" not in frame:
                pass  # The protocol has no notification from the client.
            case {"result": _} | {"error": _}:
                pass  # A stray response.
            case _:
                self.send_error(None, INVALID_REQUEST, "a request is an object with a method and an id")

    def handle_request(self, request_id: RequestId, method: str, params: Any) -> None:
        if method not in self.methods:
            message = f"unknown DeepSeek Harness SDK runtime method: {method}"
            return self.send_error(request_id, METHOD_NOT_FOUND, message)
        if self.exit.code.done() and method != "shutdown":
            return self.send_error(request_id, INTERNAL_ERROR, "the server is shutting down")
        try:
            result = self.methods[method](params)
        except check.InvalidParams as error:
            return self.send_error(request_id, INVALID_PARAMS, f"{method}: {error}")
        except (Refusal, OSError) as error:
            return self.send_error(request_id, INTERNAL_ERROR, f"{method}: {error}")
        if isinstance(result, Session):
            return self.waiting.setdefault(result.id, []).append(request_id)
        return self.send_result(request_id, result)

    def initialize(self, params: Any) -> Json:
        self.route = check.route(params, self.revision)
        return {"serverInfo": SERVER_INFO}

    def prompt(self, params: Any) -> Json:
        session_id, blocks = check.session_id(params), check.content_blocks(params)
        return {"messageId": self.runtime.prompt(self.open_session(session_id), blocks)}

    def shutdown(self, params: Any) -> Json:
        self.exit.request(0)
        return {}

    def resume(self, params: Any) -> Json:
        self.runtime.resume(check.session_id(params), self.current_route())
        return {}

    def wait(self, params: Any) -> Json | Session:
        if not (session := self.runtime.sessions.get(session_id := check.session_id(params))):
            raise Refusal(f"no session {session_id!r} is open")
        return session if session.driver else {}

    def get_directory(self, params: Any) -> Json:
        return {"cwd": self.open_session(check.session_id(params)).cwd}

    def set_directory(self, params: Any) -> Json:
        path = check.string(params, "path")
        session = self.open_session(check.session_id(params))
        session.change_directory(path)
        return {"cwd": session.cwd}

    def open_session(self, session_id: str) -> Session:
        was_open = session_id in self.runtime.sessions
        session = self.runtime.open(session_id, self.current_route())
        if not was_open:
            session.drop_queue()  # Only `session/resume` revives one.
        return session

    def current_route(self) -> Route:
        if not self.route and self.revision.strict_handshake:
            raise Refusal("the server is not initialized; send initialize first")
        return self.route or Route(os.path.abspath(os.environ.get("DSH_CWD", ".")))

    def release_waiters(self, session_id: str) -> None:
        for request_id in self.waiting.pop(session_id, ()):
            self.send_result(request_id, {})

    def send_result(self, request_id: RequestId, result: Json) -> None:
        self.send({"id": request_id, "result": result})

    def send_error(self, request_id: RequestId, code: int, message: str) -> None:
        self.send({"id": request_id, "error": {"code": code, "message": message}})

    def send(self, frame: Json) -> None:
        self.stdout.write_line(encode({"jsonrpc": "2.0", **frame}))

    def notify(self, method: str, params: Json) -> None:
        self.send({"method": method, "params": params})
        if method == "session.status" and params["status"] == "idle":
            self.release_waiters(params["sessionId"])

    def on_event(self, session_id: str, event: Json, encoded: str) -> None:
        """The hot path: reuses the text that was made for the log."""
        params = f'{{"sessionId":{encode(session_id)},"event":{encoded}}}'
        self.stdout.write_line(f'{{"jsonrpc":"2.0","method":"session.event","params":{params}}}')

    async def keep_pace(self) -> None:
        await self.stdout.drain(BACKLOG_THAT_PAUSES_STREAMS)
