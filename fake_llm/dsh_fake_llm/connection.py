"""One HTTP connection: h11 over a non-blocking socket.

It waits on the socket through anyio rather than wrapping it in a stream, because closing a stream sends
a FIN first, and a reset must be the first thing that the peer sees.
"""

import socket
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import anyio
import anyio.lowlevel
import h11

from dsh_fake_llm.request import InvalidRequest
from dsh_fake_llm.response import REASONS

MAX_BODY_BYTES = 64 << 20
MAX_BUFFERED_BYTES = 96 << 20
_READ_BYTES = 1 << 16
_BODILESS_STATUSES = (204, 304)


class HungUp(Exception):
    """The client has gone."""


@dataclass
class Buffered:
    """The bytes of unfinished bodies, over all connections."""

    size: int = 0


class Connection:
    def __init__(self, client: socket.socket, buffered: Buffered) -> None:
        self._socket = client
        self._buffered = buffered
        self._http = h11.Connection(h11.SERVER)
        self._unsent = b""
        self._is_head = False
        self._has_body = True

    async def read_head(self) -> h11.Request:
        event = await self._next_event()
        if not isinstance(event, h11.Request):
            raise HungUp
        self._is_head = event.method == b"HEAD"
        return event

    async def read_body(self) -> bytearray:
        if self._http.they_are_waiting_for_100_continue:
            await self._write(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
        body = bytearray()
        problem = None
        try:
            # A body that is refused is still read to its end, or the client would not see the refusal.
            while isinstance(event := await self._next_event(), h11.Data):
                if problem := problem or self._refuse(len(body), len(event.data)):
                    self._buffered.size -= len(body)
                    body.clear()
                else:
                    self._buffered.size += len(event.data)
                    body += event.data
        finally:
            self._buffered.size -= len(body)
        if problem:
            raise problem
        return body

    def start_response(self, status: int, headers: Mapping[str, str]) -> None:
        """The head goes out with the first write. The fake frames the body itself, whatever a script says."""
        fields = [
            (name.encode(), value.strip().encode())
            for name, value in headers.items()
            if name not in ("content-length", "transfer-encoding")
        ]
        response = h11.Response(status_code=status, headers=fields, reason=REASONS.get(status, ""))
        self._unsent = self._http.send(response)
        self._has_body = not self._is_head and status not in _BODILESS_STATUSES

    async def send(self, writes: Iterable[list[bytes]], end: bool) -> None:
        """The end shares the last write, so that a client that leaves at the terminator has not hung up."""
        is_chunked = (self._http.their_http_version or b"") >= b"1.1"
        for count, chunks in enumerate(writes if self._has_body else ()):
            if count:
                await self._write(self._unsent)
                await anyio.lowlevel.checkpoint()
            # Framed here: an h11 event for each chunk would cost more than all the rest.
            framed = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks] if is_chunked else chunks
            self._unsent += b"".join(framed)
        await self._write(self._unsent + (self._http.send(h11.EndOfMessage()) if end else b""))

    async def until_hung_up(self) -> None:
        """Keeps what the client pipelines meanwhile. One that floods a held connection is dropped."""
        received = 0
        try:
            while received <= _READ_BYTES and (data := await self._read()):
                received += len(data)
                self._http.receive_data(data)
        except HungUp:
            return

    def reset_on_close(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def next_cycle(self) -> bool:
        """Whether the connection can take another request."""
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            self._is_head = False
            return True
        return False

    def _refuse(self, size: int, more: int) -> InvalidRequest | None:
        if size + more > MAX_BODY_BYTES:
            return InvalidRequest(f"the body is larger than {MAX_BODY_BYTES >> 20} MiB", 413)
        if self._buffered.size + more > MAX_BUFFERED_BYTES:
            return InvalidRequest(f"more than {MAX_BUFFERED_BYTES >> 20} MiB of requests are arriving", 503)
        return None

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = await self._read()
                if not data:
                    raise HungUp
                self._http.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise InvalidRequest(f"bad HTTP: {error!s:.200}", error.error_status_hint) from None
        return event

    async def _read(self) -> bytes:
        while True:
            await anyio.wait_readable(self._socket)
            try:
                return self._socket.recv(_READ_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                raise HungUp from None

    async def _write(self, data: bytes) -> None:
        self._unsent = b""
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)
            except OSError:
                raise HungUp from None
