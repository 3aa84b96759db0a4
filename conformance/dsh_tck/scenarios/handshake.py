"""The `initialize` request."""

import re

from dsh_fake_llm import Reply
from dsh_tck.core.wire import Json, member, show
from dsh_tck.drive.driver import Skipped, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server
from dsh_tck.scenarios.malformed import Malformed, malformed_params
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import (
    INVALID_PARAMS,
    UNKNOWN_TOOL,
    at_once,
    expect_code,
    expect_directory,
    expect_directory_of_a_child,
    expect_refused,
    must_accept,
)

SERVER_NAME = "deepseek-harness-sdk-runtime"
MAX_SAFE_INTEGER = 2**53 - 1
NOBODY = 'provider "tck-nobody"'
CONFIGURATION = re.compile(r"^--config|\.(ya?ml|toml|json)$")


async def refuse_each(server: Server, requirement: str, name: str, valid: Json, accepting: str) -> None:
    """Stops at the first that is accepted, since what follows a second `initialize` is unspecified.

    `accepting` is the requirement under which the member's `valid` value has to be accepted.
    """
    for case in cases_for(server, name):
        server.stimulus(requirement)
        call = await server.call("initialize", case.params, malformed=True)
        if not expect_refused(requirement, call, str(case)):
            return
        expect_code("rpc.invalid-params-code", call, INVALID_PARAMS, str(case))
    server.stimulus("initialize.after-refusal")
    twin = await server.call("initialize", server.initialize_params(**{name: valid}))
    if twin.refused:
        await server.initialize()  # if this is refused too, the member is not the cause
    must_accept(accepting, twin, f"{name} {show(valid)}")
    await server.prove_alive()


async def initialize_after_refusal(server: Server, **changes: Json) -> None:
    server.stimulus("initialize.after-refusal")
    await server.initialize(**changes)
    await server.prove_alive()


def cases_for(server: Server, *members: str) -> list[Malformed]:
    cases = malformed_params(server.spec, "initialize", server.initialize_params())
    return [case for case in cases if case.member in members]


@scenario("initialize.server-name", "initialize.server-name", "initialize.accepted", "rpc.result-shape")
async def server_name(server: Server) -> None:
    """Reads the name in the result of `initialize`."""
    call = server.driver.program.state.rules.handshake
    if call is not None and isinstance(name := member(call.result, "serverInfo", "name"), str):
        expect_that(
            "initialize.server-name", name == SERVER_NAME, show(SERVER_NAME), show(name), call.answered_at
        )


@scenario(
    "initialize.any-model", "initialize.any-model", "initialize.model-forwarded", process="uninitialized"
)
async def unheard_of_model(server: Server) -> None:
    """Names a model that no catalogue has."""
    server.stimulus("initialize.any-model")
    await server.initialize(model="Some-Org/unheard of:模型-7")
    server.stimulus(None)
    await server.session().run(Reply(calls=[UNKNOWN_TOOL]), Reply("From that model."))


@scenario("initialize.unknown-members", process="uninitialized")
async def unknown_members(server: Server) -> None:
    """Adds members that the protocol does not have."""
    server.stimulus("initialize.unknown-members")
    await server.initialize(clientInfo={"name": "dsh-tck"}, laterOption=[1, None])
    await server.prove_alive()


@scenario("initialize.max-tokens-forwarded", process="uninitialized")
async def max_tokens_reaches_the_model(server: Server) -> None:
    """Sets `maxTokens`, and runs two steps, a retry, a second turn and a second session."""
    await server.initialize(maxTokens=200_001)
    session = server.session()
    await session.run(Reply(calls=[UNKNOWN_TOOL]), Reply("Capped."))
    await session.run(at_once(503), Reply("Still capped."))
    await server.prove_alive()


@scenario(
    "initialize.unknown-provider",
    "initialize.unknown-provider",
    "initialize.after-refusal",
    process="uninitialized",
)
async def unknown_provider(server: Server) -> None:
    """Names a provider that does not exist, with settings that must not stick, and then a real one."""
    server.stimulus("initialize.unknown-provider")
    params = server.initialize_params(provider="tck-nobody", model="refused-model", maxTokens=77)
    if expect_refused("initialize.unknown-provider", await server.call("initialize", params), NOBODY):
        await initialize_after_refusal(server)
        has_stuck = any(each.request.max_tokens == 77 for each in server.driver.program.state.arrivals)
        expected, actual = "nothing of the refused initialize", "its maxTokens in a model request"
        expect_that("initialize.after-refusal", not has_stuck, expected, actual)


@scenario(
    "initialize.bad-max-tokens",
    "initialize.bad-max-tokens",
    "rpc.invalid-params-code",
    process="uninitialized",
)
async def bad_max_tokens(server: Server) -> None:
    """Sends each kind of `maxTokens` that the schema rejects."""
    await refuse_each(server, "initialize.bad-max-tokens", "maxTokens", 4321, "initialize.accepted")


@scenario("initialize.any-max-tokens", process="uninitialized")
async def largest_max_tokens(server: Server) -> None:
    """Sends the largest `maxTokens` that the schema allows."""
    largest = member(server.spec.schema("params/initialize"), "properties", "maxTokens", "maximum")
    server.stimulus("initialize.any-max-tokens", excuse="initialize.any-max-tokens")
    await server.initialize(maxTokens=largest or MAX_SAFE_INTEGER)


@scenario("initialize.no-params", process="uninitialized")
async def no_params(server: Server) -> None:
    """Sends `initialize` with no params, and then with the smallest `maxTokens`."""
    server.stimulus("initialize.no-params")
    call = await server.call("initialize", malformed=True)
    if expect_refused("initialize.no-params", call, "initialize with no params"):
        await initialize_after_refusal(server, maxTokens=1)


@scenario("initialize.malformed-members", "rpc.answered", "rpc.stays-alive", process="uninitialized")
async def malformed_members(server: Server) -> None:
    """Sends a `cwd` and a `provider` that the schema rejects. The server is free to accept one."""
    for case in cases_for(server, "cwd", "provider"):
        if (await server.call("initialize", case.params, malformed=True)).accepted:
            return
    await initialize_after_refusal(server)


@scenario("initialize.cwd", process="uninitialized")
async def tools_run_in_cwd(server: Server) -> None:
    """Names a directory with odd characters, and has the model ask where it is, in a child too."""
    directory = server.new_directory("my 'project' é")
    await server.initialize(cwd=str(directory))
    await expect_directory("initialize.cwd", server.session(), directory)
    if "subagent" in server.facts.tools:
        await expect_directory_of_a_child("initialize.cwd", server.session(), directory)


@scenario("initialize.guard", process="uninitialized")
async def prompt_before_initialize(server: Server) -> None:
    """Sends a prompt before any `initialize`, and another after a refused one."""
    params = {"sessionId": "early", "contentBlocks": [{"type": "text", "text": "Too early."}]}
    server.stimulus("initialize.guard")
    if not expect_refused("initialize.guard", await server.call("session/prompt", params), "an early prompt"):
        return
    server.stimulus(None)
    if (await server.call("initialize", server.initialize_params(provider="tck-nobody"))).refused:
        server.stimulus("initialize.guard")
        call = await server.call("session/prompt", params)
        if expect_refused("initialize.guard", call, "a prompt after a refused initialize"):
            await initialize_after_refusal(server)


@scenario("initialize.bad-reasoning-effort", process="uninitialized")
async def bad_reasoning_effort(server: Server) -> None:
    """Sends each kind of `reasoningEffort` that the schema rejects."""
    await refuse_each(
        server, "initialize.bad-reasoning-effort", "reasoningEffort", "high", "initialize.reasoning-effort"
    )


@scenario("initialize.reasoning-effort", process="uninitialized")
async def reasoning_effort(server: Server) -> None:
    """Sets `reasoningEffort` to `max`."""
    server.stimulus("initialize.reasoning-effort")
    await server.initialize(reasoningEffort="max")
    await server.prove_alive()


@scenario("launch.official-arguments", process="unstarted")
async def started_by_the_official_client(server: Server) -> None:
    """Adds `--profile sdk` to the command, unless the setting `official-client` is false."""
    target = server.driver.context.target
    has_a_profile = any(word.partition("=")[0] == "--profile" for word in target.command)
    if not target.official_client:
        raise Skipped("official-client is false")
    if not has_a_profile and any(map(CONFIGURATION.search, target.command[1:])):
        raise Skipped("the command names a configuration, which no official client does")
    server.stimulus("launch.official-arguments", excuse="launch.official-arguments")
    await server.launch(Launch(arguments=() if has_a_profile else ("--profile", "sdk")))
    await server.initialize()
    await server.prove_alive()
