"""The record of requests and replies, kept within a memory budget."""

import time
from dataclasses import dataclass, field
from typing import Literal

from dsh_fake_llm.pool import Pool, footprint
from dsh_fake_llm.request import Request, read_head
from dsh_fake_llm.script import Reply, Script, ToolCall

MAX_RECORD_BYTES = 96 << 20
_EXCHANGE_BYTES = 1024  # the objects of one exchange, apart from what it shares with others
_REFERENCE_BYTES = 16  # a shared message is listed in `messages` and in `body`

Kind = Literal["scripted", "follow-up", "side", "unmatched", "ambiguous", "invalid", "unsupported"]
State = Literal["open", "held", "sent", "hung-up"]


@dataclass(eq=False)
class Exchange:
    request: Request
    kind: Kind
    reply: Reply
    script: Script | None = None
    """Also set on a side request that holds or quotes its prompt."""
    step: int = 1
    attempt: int = 1
    calls: tuple[ToolCall, ...] = ()
    """As issued: ids set, arguments as raw JSON text."""
    problem: str = ""
    shape: int = 0
    """Equal for requests of one script that have the same shape. 0 without a script."""
    doubt: str = ""
    """A guess that a strict fake made to answer it, and how to settle the guess."""
    state: State = "open"
    time: float = field(default_factory=time.monotonic)
    ended: float | None = None
    is_forgotten: bool = False
    """The record outgrew its budget: of `request`, only `api` and `path` are left."""


class Record:
    """Exchanges in two generations of half the budget each. The older one is forgotten as a whole."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.forgotten = 0
        self.pool = Pool()
        self._older_count = 0
        self._older_bytes = 0

    def add(self, exchange: Exchange) -> None:
        request = exchange.request
        self.exchanges.append(exchange)
        if exchange.script and exchange.kind != "side":
            exchange.script.exchanges.append(exchange)
        self.pool.size += _EXCHANGE_BYTES + _REFERENCE_BYTES * len(request.messages)
        self.pool.size += footprint([request.path, request.headers])
        self.make_room(0)
        if self.pool.size > MAX_RECORD_BYTES // 2:
            self._forget_older()
            self._older_count, self._older_bytes = len(self.exchanges), self.pool.size
            self.pool = Pool()

    def make_room(self, incoming: int) -> None:
        """Before a body is parsed, so that a huge one does not come on top of a full record."""
        if self._older_count and self._older_bytes + self.pool.size + incoming > MAX_RECORD_BYTES:
            self._forget_older()

    def _forget_older(self) -> None:
        older = set(self.exchanges[: self._older_count])
        for exchange in older:  # a gate or a caller may still refer to it
            exchange.request = read_head(exchange.request.path, {})
            exchange.is_forgotten = True
        for script in {exchange.script for exchange in older if exchange.script}:
            script.exchanges[:] = [exchange for exchange in script.exchanges if exchange not in older]
        del self.exchanges[: self._older_count]
        self.forgotten += self._older_count
        self._older_count = self._older_bytes = 0
