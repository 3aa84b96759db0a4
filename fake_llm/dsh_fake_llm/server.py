"""The endpoint: accepts connections, binds each request, and plays its reply.

- Nothing that a client sends raises out of `serve`.
- `on_change` hears of an exchange before any byte of its reply is written, then of each change of state.
- Leaving `serve` changes no state: only a client can hang up.
"""

import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from dsh_fake_llm.binding import Binder, Binding, filler, refusal
from dsh_fake_llm.connection import Buffered, Connection, HungUp
from dsh_fake_llm.exchange import Exchange, Record, State
from dsh_fake_llm.request import (
    CHAT_PATH,
    COUNT_TOKENS_PATH,
    MESSAGES_PATH,
    InvalidRequest,
    affordable_size,
    read_body,
    read_head,
)
from dsh_fake_llm.response import Response, json_response, render
from dsh_fake_llm.script import Reply, Script, Status
from dsh_fake_llm.services import NotFound, Services, count_tokens
from dsh_fake_llm.shape import Shapes
from dsh_fake_llm.strict import StrictBinder

MAX_CONNECTIONS = 2048
_APIS = "POST /chat/completions or POST /v1/messages"
_RESETS = ("reset", "reset-before")
_ACCEPT_RETRY_SECONDS = 0.05


class FakeLLM:
    """A running endpoint. `serve` makes one."""

    def __init__(self, url: str, on_change: Callable[[Exchange], None] | None, binder: Binder) -> None:
        self.url = url
        self._on_change = on_change or (lambda exchange: None)
        self._binder = binder
        self._services = Services()
        self._record = Record()
        self._buffered = Buffered()
        self._clients: set[socket.socket] = set()
        self.exchanges = self._record.exchanges

    @property
    def forgotten(self) -> int:
        """How many of the oldest exchanges have been dropped to stay within the memory budget."""
        return self._record.forgotten

    @property
    def open_connections(self) -> int:
        return len(self._clients)

    def add(self, script: Script) -> Script:
        self._binder.add(script)
        return script

    def expect(self, shapes: Shapes) -> None:
        """Says what is known of the server's requests. Call it before the first one."""
        self._binder.known = shapes

    async def _accept(self, listener: socket.socket, tasks: TaskGroup) -> None:
        slots = anyio.Semaphore(MAX_CONNECTIONS, fast_acquire=True)
        while True:
            await slots.acquire()
            client = await _next_client(listener)
            self._clients.add(client)
            tasks.start_soon(self._converse, client, slots)

    async def _converse(self, client: socket.socket, slots: anyio.Semaphore) -> None:
        connection = Connection(client, self._buffered)
        with client, suppress(HungUp):
            await self._answer(connection)
            while connection.next_cycle():
                await self._answer(connection)
        self._clients.remove(client)
        slots.release()

    async def _answer(self, connection: Connection) -> None:
        binding, response = await self._receive(connection)
        exchange = binding.exchange
        self._record.add(exchange)
        self._on_change(exchange)
        try:
            await self._play(connection, exchange, response or render(exchange))
        except HungUp:
            self._change(exchange, "hung-up")
            raise
        binding.delivered()
        self._change(exchange, "sent")

    async def _receive(self, connection: Connection) -> tuple[Binding, Response | None]:
        request = read_head("", {})
        try:
            head = await connection.read_head()
            path = head.target.decode("latin-1").partition("?")[0].rstrip("/") or "/"
            request = read_head(
                path, {name.decode(): value.decode("latin-1") for name, value in head.headers}
            )
            content = await connection.read_body()
            if answer := self._services.answer(head.method.decode(), request, content):
                return filler(request, "side"), json_response(answer)
            if head.method != b"POST":
                raise InvalidRequest(f"expected {_APIS}, got {head.method.decode():.20} {path:.200}", 404)
            if not path.endswith((CHAT_PATH, MESSAGES_PATH, COUNT_TOKENS_PATH)):
                problem = f"this API is not one that the fake speaks: POST {path:.200}; use {_APIS}"
                return refusal(request, "unsupported", problem, 404), None
            self._record.make_room(affordable_size(content))
            request = read_body(request, content, self._record.pool)
        except InvalidRequest as error:
            return refusal(request, "invalid", str(error), error.status), None
        except NotFound as error:
            return Binding(Exchange(request, "side", Reply(fault=Status(404, f"fake LLM: {error}")))), None
        if path.endswith(COUNT_TOKENS_PATH):
            return filler(request, "side"), json_response(count_tokens(request))
        return self._binder.bind(request), None

    async def _play(self, connection: Connection, exchange: Exchange, response: Response) -> None:
        fault = exchange.reply.fault
        if response.writes_before_gate is None or fault == "reset-before":
            await self._hold(connection, exchange)
        if fault != "reset-before":
            connection.start_response(response.status, response.headers)
            if response.writes_before_gate is not None:
                await connection.send(response.writes_before_gate, end=False)
                await self._hold(connection, exchange)
            await connection.send(response.writes, end=fault != "reset")
        if fault in _RESETS:
            connection.reset_on_close()

    async def _hold(self, connection: Connection, exchange: Exchange) -> None:
        gate = exchange.reply.hold
        if gate is None:
            return
        gate.reach()
        if gate.is_open:
            return
        self._change(exchange, "held")
        has_left = False

        async def watch_client() -> None:
            nonlocal has_left
            await connection.until_hung_up()
            has_left = True
            waiting.cancel_scope.cancel()

        async with anyio.create_task_group() as waiting:
            waiting.start_soon(watch_client)
            await gate.opened()
            waiting.cancel_scope.cancel()
        if has_left:
            raise HungUp
        self._change(exchange, "open")

    def _change(self, exchange: Exchange, state: State) -> None:
        exchange.state = state
        if state in ("sent", "hung-up"):
            exchange.ended = time.monotonic()
        self._on_change(exchange)


async def _next_client(listener: socket.socket) -> socket.socket:
    while True:
        await anyio.wait_readable(listener)
        try:
            client, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            continue
        except OSError:  # out of descriptors: the client waits in the backlog until one is closed
            await anyio.sleep(_ACCEPT_RETRY_SECONDS)
            continue
        client.setblocking(False)
        with suppress(OSError):  # macOS refuses options on a socket that is already reset
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return client


@asynccontextmanager
async def serve(
    on_change: Callable[[Exchange], None] | None = None, port: int = 0, *, is_strict: bool = False
) -> AsyncIterator[FakeLLM]:
    """Serves on loopback until the block is left, which closes every connection at once.

    What the scripts lack gets an error from a strict fake, and filler from any other.
    """
    binder = StrictBinder() if is_strict else Binder()
    with socket.create_server(("127.0.0.1", port), backlog=MAX_CONNECTIONS) as listener:
        listener.setblocking(False)
        fake = FakeLLM(f"http://127.0.0.1:{listener.getsockname()[1]}", on_change, binder)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(fake._accept, listener, tasks)
                yield fake
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            error = group.exceptions[0]
        else:
            return
        finally:
            for client in fake._clients:  # a task that is cancelled before it starts closes nothing
                client.close()
        raise error  # as the block raised it, so that callers need no `except*`
