"""Requests, responses and their ids."""

from collections.abc import Sequence

from dsh_fake_llm import Reply
from dsh_tck.core.wire import Json, show
from dsh_tck.drive.driver import Untested
from dsh_tck.drive.requests import ABSENT, UNKNOWN_METHOD
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.rules.rpc import Id
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import expect_code, expect_refused

METHOD_NOT_FOUND = -32601
IDS: dict[str, Sequence[Id]] = {
    "zero": [0],
    "integer": [7, -7, 2**53 - 1],
    "empty": [""],
    "non-ascii": ["请求-é-🙂", 'quote " and \\'],
    "numeric-string": ["12", 12],
}


@scenario("rpc.id-{}", "rpc.id-echo", each=IDS)
async def odd_ids(server: Server, ids: Sequence[Id]) -> None:
    """Sends valid prompts whose request ids are of the kind {}."""
    server.stimulus("rpc.id-echo")
    session = server.session()
    for request_id in ids:
        await session.send(Reply("Answered."), request_id=request_id)
        await session.settled()


@scenario("rpc.id-reused", "rpc.answered")
async def id_used_again(session: Session) -> None:
    """Uses a request id again after its request was answered."""
    for answer in ("One.", "Two."):
        await session.send(Reply(answer), request_id="again")
        await session.settled()


@scenario("rpc.many-pending", "rpc.answered", "rpc.answered-once", "rpc.envelope")
async def many_requests_at_once(server: Server) -> None:
    """Sends 100 requests without waiting for any."""
    if not server.facts.answers_unknown_methods:
        raise Untested("the server does not answer an unknown method")
    for call in [server.request(UNKNOWN_METHOD) for _ in range(100)]:
        await server.answered(call)


@scenario("rpc.unknown-method", "rpc.unknown-method", "rpc.unknown-method-code", process="uninitialized")
async def unknown_methods(server: Server) -> None:
    """Calls unknown methods before and after `initialize`, some named like members of any object."""

    async def is_refused(method: str, params: Json) -> None:
        server.stimulus("rpc.unknown-method")
        call = await server.call(method, params)
        if expect_refused("rpc.unknown-method", call, f"the method {show(method)}") and is_initialized:
            expect_code("rpc.unknown-method-code", call, METHOD_NOT_FOUND, f"the method {show(method)}")

    is_initialized = False
    await is_refused(UNKNOWN_METHOD, {})
    await server.initialize()
    is_initialized = True
    await is_refused(UNKNOWN_METHOD, ABSENT)
    for method in ("constructor", "__class__", "Shutdown", "session/prompt/more", "session.event"):
        await is_refused(method, {})
    await server.prove_alive()


@scenario("rpc.silent-on-notification", process="exclusive")
async def notifications_from_the_client(server: Server) -> None:
    """Sends notifications, with and without params."""
    server.stimulus("rpc.silent-on-notification")
    server.write(
        b'{"jsonrpc":"2.0","method":"tck/notice"}\n{"jsonrpc":"2.0","method":"initialized","params":{}}\n'
    )
    await server.prove_alive()


@scenario("rpc.silent-on-response", process="exclusive")
async def stray_responses(server: Server) -> None:
    """Sends a result and an error that answer nothing."""
    server.stimulus("rpc.silent-on-response")
    server.write(b'{"jsonrpc":"2.0","id":"stray","result":{}}\n')
    server.write(b'{"jsonrpc":"2.0","id":99,"error":{"code":-32603,"message":"stray"}}\n')
    await server.prove_alive()
