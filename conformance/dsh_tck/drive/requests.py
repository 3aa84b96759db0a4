"""Sends a server requests, and waits for their responses."""

from collections.abc import Callable, Sequence

from dsh_spec import Spec
from dsh_tck.core import transcript as seen
from dsh_tck.core import wire
from dsh_tck.core.errors import KitError, UsageError
from dsh_tck.core.wire import Json
from dsh_tck.drive.context import Facts
from dsh_tck.drive.driver import Driver
from dsh_tck.drive.tools import Tools
from dsh_tck.judge.rules.rpc import Call, Id

UNKNOWN_METHOD = "tck/no-such-method"
ABSENT: Json = object()

Delivery = Callable[[bytes], Sequence[bytes]]
"""Turns a frame, without its line feed, into the writes that carry it."""


class Requests:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.tools = driver, Tools(driver.context)
        driver.round_trip = self._start_round_trip

    @property
    def spec(self) -> Spec:
        return self.driver.judge.spec

    @property
    def facts(self) -> Facts:
        return self.driver.context.facts

    def stimulus(self, requirement: str | None, what: str = "", *, excuse: str | None = None) -> None:
        """What follows is unusual. The judge lays a fault on this requirement, unless it shows without it.

        `excuse` is for a SHOULD under which even wrong frames break no MUST.
        """
        self.driver.record(seen.Stimulus(requirement, what, excuse))

    def write(self, *pieces: bytes) -> None:
        """Writes raw lines."""
        self.driver.program.write(self.driver.scenario, *pieces)

    def request(
        self,
        method: str,
        params: Json = ABSENT,
        *,
        request_id: Id | None = None,
        malformed: bool = False,
        via: Delivery | None = None,
    ) -> Call:
        """Sends a request. Its params are held against the schema, unless they are meant to be malformed."""
        request_id = f"r{self.driver.program.next_number()}" if request_id is None else request_id
        frame = {"jsonrpc": "2.0", "id": request_id, "method": method}
        if params is not ABSENT:
            frame["params"] = params
        if not malformed and (faults := self.spec.violations(f"params/{method}", frame.get("params", {}))):
            where = f"params.{'.'.join(map(str, faults[0].path))} of {method}"
            problem = f"the kit sends {where} as {faults[0].actual}, but the spec wants {faults[0].expected}"
            raise UsageError(problem) if self.spec.folder else KitError(problem)
        line = wire.encode(frame)
        self.write(*(via(line) if via else [line + b"\n"]))
        return next(reversed(self.driver.judge.calls.values()))

    async def started(self, call: Call) -> None:
        """Waits for the first sign of life, so that no fixed time limit includes the start."""
        await self.driver.wait(seen.ForResponse(call.at, "start"))

    async def answered(self, call: Call) -> Call:
        await self.started(call)
        await self.driver.wait(seen.ForResponse(call.at))
        return call

    async def call(self, method: str, params: Json = ABSENT, *, malformed: bool = False) -> Call:
        return await self.answered(self.request(method, params, malformed=malformed))

    def _start_round_trip(self) -> seen.Wait | None:
        if not self.facts.answers_unknown_methods or "prompt.returns-at-once" in self.driver.not_waited_for:
            return None
        return seen.ForResponse(self.request(UNKNOWN_METHOD).at)

    async def round_trip(self) -> None:
        """Gives the server its chance to do what it should not."""
        if wait := self._start_round_trip():
            await self.driver.wait(wait)
