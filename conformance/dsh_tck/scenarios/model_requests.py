"""How the model is asked: what a real endpoint would refuse, and what has to reach it."""

from collections.abc import Iterator

from dsh_fake_llm import SIGNATURE, Reply, Request
from dsh_tck.core.secrets import DUMMY_KEY
from dsh_tck.core.wire import show
from dsh_tck.drive.driver import Skipped, Untested, exercised, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.prompts import IMAGE
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, UNKNOWN_TOOL, at_once, has_completed

BASE_PATH = "/gateway/team-7"
VISION_MODELS = ("deepseek-flash", "deepseek-v4-flash-vision-exp")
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
        expect_that("model.base-slash", "//" not in path, "a path with no double slash", actual)


@scenario(
    "initialize.effort-{}",
    "initialize.effort-forwarded",
    process="uninitialized",
    seconds=1,
    each={"max": "max", "off": "off"},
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


async def images_sent_to(server: Server, model: str) -> list[int]:
    """How many each request held, in the image's turn and the next. Empty if the server would not take it."""
    if (await server.call("initialize", server.initialize_params(model=model))).refused:
        raise Untested("initialize was refused")
    session = server.session()
    server.stimulus("prompt.image")
    first = await session.send(Reply("A red dot."), more_blocks=[IMAGE])
    await session.settled(leeway="failure")
    prompts = [first, await session.run(DONE)] if has_completed(first) else []
    return [sum(m.images for m in request.messages) for prompt in prompts for request in _requests_of(prompt)]


@scenario("prompt.image-to-model", process="uninitialized")
async def image_reaches_the_model(server: Server) -> None:
    """Sends an image, and runs another turn. A server has to know one of two models as taking images."""
    counts = await images_sent_to(server, VISION_MODELS[0])
    if counts and not any(counts):
        await server.restart()
        counts = await images_sent_to(server, VISION_MODELS[1])
    expected = f"one image in each request for {' or '.join(VISION_MODELS)}"
    expect_that("prompt.image-to-model", all(count == 1 for count in counts), expected, show(counts))
