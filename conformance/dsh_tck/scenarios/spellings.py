"""One reply, spelt in each way that endpoints do. The oracle expects the same turn of all."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from dsh_fake_llm import SPELLINGS, Reply, ToolCall, Usage
from dsh_tck.drive.server import Server
from dsh_tck.scenarios.model_faults import PARTIAL, RECOVERED
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import UNKNOWN_TOOL

ANSWER = Reply(["Spelt ", "thus."], reasoning=["Thought ", "thus."], usage=Usage(100, 7, cached_tokens=900))
CALLS = [ToolCall(f"tck_no_tool_{n}", {"number": n, "pad": "x" * 20}, fragments=3) for n in range(2)]
SPECIAL_CALLS = {
    "no-call-index": CALLS[:1],
    "object-arguments": [ToolCall("tck_no_tool", "{}")],  # every server turns this one into the same text
}


def an_answer(spelling: str) -> list[Reply]:
    return [replace(ANSWER, spelling=[spelling])]


def calls_and_an_answer(spelling: str) -> list[Reply]:
    calls = SPECIAL_CALLS.get(spelling, CALLS)
    return [Reply("Calling.", calls=calls, spelling=[spelling]), *an_answer(spelling)]


def a_whole_call(spelling: str) -> list[Reply]:
    return [Reply("Calling.", calls=[UNKNOWN_TOOL], spelling=[spelling]), *an_answer(spelling)]


async def read_each(
    server: Server,
    requirement: str,
    script: Callable[[str], list[Reply]],
    spellings: Sequence[str],
    may_spoil_events: Collection[str] = (),
) -> None:
    """Each in a session of its own, with a length stop too, after a twin that is spelt plainly."""
    twin = await server.session().run(*(replace(reply, spelling=()) for reply in script(spellings[0])))
    apis = {exchange.request.api for exchange in twin.exchanges}
    for spelling in (name for name in spellings if apis.intersection(SPELLINGS[name])):
        excuse = requirement if spelling in may_spoil_events else None
        server.stimulus(requirement, f"a stream with the spelling {spelling}", excuse=excuse)
        session = server.session()
        await session.run(*script(spelling))
        await session.run(replace(ANSWER, text="Cut o", length=True, spelling=[spelling]))


@scenario("model.sse-syntax")
async def sse_syntax(server: Server) -> None:
    """The stream has a BOM, no space after a colon, data on two lines, and further fields."""
    await read_each(server, "model.sse-syntax", an_answer, ["bom", "no-space", "data-lines", "sse-fields"])


@scenario("model.usage-forms", "model.chunk-forms")
async def usage_forms(server: Server) -> None:
    """Usage comes after the finish, in every chunk, and with cached tokens as OpenAI counts them."""
    await read_each(server, "model.chunk-forms", an_answer, ["late-usage", "running-usage", "openai-cache"])


@scenario("model.chunk-forms")
async def chunk_forms(server: Server) -> None:
    """The stream has empty events, nulls, everything in one event, and many blocks."""
    spellings = ["empty-events", "nulls", "packed", "many-blocks", "stop-sequence"]
    await read_each(server, "model.chunk-forms", a_whole_call, spellings)


@scenario("model.call-forms")
async def call_forms(server: Server) -> None:
    """Calls come with their heads alone, counted from 1, with no index, and before the text."""
    spellings = ["call-head-first", "calls-from-one", "no-call-index", "text-after-calls"]
    await read_each(server, "model.call-forms", calls_and_an_answer, spellings)


@scenario("model.calls-before-stop")
async def calls_end_with_stop(server: Server) -> None:
    """A reply holds calls, and finishes as an answer does."""
    await read_each(server, "model.calls-before-stop", calls_and_an_answer, ["calls-with-stop"])


@scenario("model.gateway-forms", process="exclusive")
async def gateway_forms(server: Server) -> None:
    """The stream has the forms of gateways and local engines. No official release reads them all."""
    spellings = ["reasoning-member", "content-parts", "calls-at-zero", "empty-data", "unknown-blocks"]
    spellings += ["reasoning-twice", "name-in-pieces", "finish-twice", "not-streamed"]
    spellings += ["arguments-twice", "object-arguments", "empty-call", "rising-index", "braces-first"]
    await read_each(server, "model.gateway-forms", calls_and_an_answer, spellings, ["object-arguments"])


@scenario("model.error-event-forms", "model.error-event", seconds=1)
async def error_forms(server: Server) -> None:
    """An error event stands inside a choice, and then has no `error` member around it."""
    for spelling in ("error-in-choice", "bare-error"):
        server.stimulus("model.error-event", f"a stream with the spelling {spelling}")
        await server.session().run(Reply(PARTIAL, fault="error-event", spelling=[spelling]), RECOVERED)
