"""How the model is asked: what a real endpoint would refuse, and what has to reach it."""

from collections.abc import Iterator

from dsh_fake_llm import SIGNATURE, Reply, Request
from dsh_tck.core.secrets import DUMMY_KEY
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Skipped, Untested, exercised, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, UNKNOWN_TOOL, at_once

BASE_PATH = "/gateway/team-7"
NO_KEY_GIVEN = "the server is pointed at the model by your own setting; give it a key in the same way"


async def requests_of_each_kind(session: Session) -> list[Request]:
    """A first step, a retry, a later step, a later turn and, if the server has them, a child's."""
    prompts = [await session.run(at_once(503), Reply(calls=[UNKNOWN_TOOL]), DONE), await session.run(DONE)]
    if "subagent" in session.server.facts.tools:
        prompts.append(await session.run(Reply(calls=[session.tools.delegate(Reply("The child."))]), DONE))
    requests = [request for prompt in prompts for request in _requests_of(prompt)]
    if not requests:
        raise Untested("no model request arrived")
    return requests


def _requests_of(prompt: PromptState) -> Iterator[Request]:
    return (exchange.request for relative in prompt.family() for exchange in relative.exchanges)


def _key_in(request: Request) -> str:
    """Where a provider looks for it."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    bearer = token if scheme.lower() == "bearer" else ""
    return request.headers.get("x-api-key", bearer) if request.api == "messages" else bearer


@scenario("model.key-sent", "model.key-sent", "model.request-valid", seconds=1)
async def key_is_sent(session: Session) -> None:
    """Looks for the API key in a first request, a retry, later steps and turns, and a child's."""
    target = session.server.driver.context.target
    for request in await requests_of_each_kind(session):
        key = _key_in(request)
        is_given = key == DUMMY_KEY or (bool(key) and target.mentions(key))
        if not is_given and target.mentions("{llm_url}") and not request.key:
            raise Skipped(NO_KEY_GIVEN)
        header = "x-api-key: KEY" if request.api == "messages" else "Authorization: Bearer KEY"
        actual = "another key" if key else "a key in another form" if request.key else "no key"
        expect_that("model.key-sent", is_given, f"{header}, with the key of DEEPSEEK_API_KEY", actual)


@scenario("model.same-setup", seconds=1)
async def tools_and_system_prompt_stay(session: Session) -> None:
    """Compares a retry, later steps and later turns with the first request."""
    turns = [await session.run(at_once(503), Reply(calls=[UNKNOWN_TOOL]), DONE) for _ in range(2)]
    requests = [exchange.request for prompt in turns for exchange in prompt.exchanges]
    for number, request in enumerate(requests, 1):
        first, own = ([m.text for m in r.messages if m.role == "system"] for r in (requests[0], request))
        has_tools = bool(request.tools or not requests[0].tools)
        expect_that("model.same-setup", has_tools, "tools", f"none in request {number}")
        count = "".join(own).count(first[0]) if first and first[0] else 1
        holds = count <= 1 and bool(own or not first)
        expect_that("model.same-setup", holds, "the system prompt once", f"{count} times in request {number}")


@scenario("model.asks-for-usage")
async def usage_is_asked_for(session: Session) -> None:
    """Looks for `stream_options` in a request. The Messages API needs none."""
    for request in _requests_of(await session.run(DONE)):
        holds = request.asks_for_usage or request.api == "messages" or not request.stream
        expect_that("model.asks-for-usage", holds, "stream_options.include_usage true", "none")


@scenario("model.base-path", "model.base-path", "model.base-slash", process="unstarted", seconds=1)
async def base_url_has_a_path(server: Server) -> None:
    """Gives the server a base URL with a path that ends in a slash."""
    await server.launch(Launch(base_path=f"{BASE_PATH}/"))
    await server.initialize()
    for path in (request.path for request in await requests_of_each_kind(server.session())):
        actual = f"POST {path}"
        expect_that("model.base-path", path.startswith(f"{BASE_PATH}/"), f"a path under {BASE_PATH}", actual)
        is_the_users = server.driver.context.target.mentions("{llm_url}/")
        is_exact = "//" not in path and (is_the_users or not path.endswith("/v1/chat/completions"))
        expect_that("model.base-slash", is_exact, f"{BASE_PATH} and the API's own path", actual)


@scenario(
    "initialize.effort-{}",
    "initialize.effort-forwarded",
    process="uninitialized",
    seconds=1,
    each={"max": "max", "low": "low", "off": "off"},
)
async def effort_reaches_the_model(server: Server, effort: str) -> None:
    """Sets `reasoningEffort` to {}, and runs steps, turns and a child."""
    if (await server.call("initialize", server.initialize_params(reasoningEffort=effort))).refused:
        exercised("initialize.effort-forwarded")  # refusing it has a requirement of its own
        return
    for request in await requests_of_each_kind(server.session()):
        holds = request.effort == effort or (request.effort == "budget" and effort != "off")
        actual = f"the effort {request.effort}" if request.effort else "no effort"
        expect_that("initialize.effort-forwarded", holds, f"a model request with the effort {effort}", actual)


@scenario("model.reasoning-returned", "model.reasoning-returned", "model.results-follow-calls")
async def reasoning_goes_back(session: Session) -> None:
    """The model reasons before its calls in two steps. The session then runs another turn."""
    steps = [Reply(reasoning=[f"Thought {n}", " goes on."], calls=[UNKNOWN_TOOL] * n) for n in (1, 2)]
    await session.run(*steps, DONE)
    for request in _requests_of(await session.run(Reply("Next."))):
        signatures = [m.signature for m in request.messages if m.calls and m.reasoning]
        if request.api == "messages" and signatures:
            expected = f"thinking with the signature {show(SIGNATURE)}"
            expect_that("model.reasoning-returned", {*signatures} == {SIGNATURE}, expected, show(signatures))


@scenario("model.empty-reasoning")
async def empty_reasoning_goes_back(session: Session) -> None:
    """The model calls a tool with reasoning that is empty. Only chat completions can say so."""
    prompt = await session.run(Reply(calls=[UNKNOWN_TOOL], spelling=["empty-reasoning"]), DONE)
    for request in _requests_of(prompt):
        for message in (message for message in request.messages if message.calls):
            holds = message.has_reasoning_content or request.api == "messages"
            expect_that(
                "model.empty-reasoning", holds, 'reasoning_content "" beside the call', "the call alone"
            )
