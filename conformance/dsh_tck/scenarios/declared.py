"""A method that a spec folder adds has no scenario of its own, so its schemas' examples exercise it."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import dsh_spec
from dsh_fake_llm import Reply
from dsh_spec import Requirement, Spec
from dsh_tck.core.wire import Json, member, show, string
from dsh_tck.drive.driver import Untested, exercised, expect_that
from dsh_tck.drive.requests import UNKNOWN_METHOD
from dsh_tck.drive.server import Server
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.scenarios.malformed import malformed_params
from dsh_tck.scenarios.registry import OF_A_METHOD, Scenario
from dsh_tck.scenarios.verifiers import expect_refused

METHOD_NOT_FOUND = -32601


def added_methods(spec: Spec) -> list[str]:
    if spec.folder is None:
        return []
    has_control = "resume.continues" in spec.requirements  # or the suite leaves session control out
    return sorted(spec.methods - dsh_spec.load(dsh_spec.revisions()[-1 if has_control else 0]).methods)


def requirement_of(method: str, spec: Spec) -> Requirement:
    return Requirement(
        OF_A_METHOD + method,
        "MUST",
        "wrong",
        "method",
        "Methods that the spec folder adds",
        f"The server accepts `{method}` with valid params, and refuses params that its schema rejects.",
        "The spec folder declares the method, so clients call it.",
        "",
        "",
        (spec.revision,),
        None,
    )


def scenarios_of(spec: Spec, called_by_files: Collection[str] = ()) -> Iterator[Scenario]:
    for method in added_methods(spec):
        body = partial(_exercise, method=method, is_called_by_a_file=method in called_by_files)
        summary = f"Calls {method} with the examples of its schema, and with params that it rejects."
        yield Scenario(OF_A_METHOD + method, summary, (OF_A_METHOD + method,), body)


async def _exercise(server: Server, *, method: str, is_called_by_a_file: bool) -> None:
    spec, requirement = server.spec, OF_A_METHOD + method
    schema = spec.schema(f"params/{method}")
    examples = [e for e in schema.get("examples") or [{}] if not spec.violations(f"params/{method}", e)]
    server.stimulus(None, excuse=requirement)  # so it answers for a result that does not fit
    calls = [await _call_with_its_session(server, method, example) for example in examples]
    probe = calls[0] if calls else await server.call(method, {}, malformed=True)
    if await _is_unknown(server, probe):
        expect_that(requirement, False, f"a server that has {method}", show(probe.error), probe.answered_at)
        return
    for call in calls:
        if call.accepted:  # or a refusal would show nothing
            await _expect_refusals(server, call, schema.get("invalidExamples", ()))
    await server.prove_alive()
    if f"result/{method}" not in spec.schema_names:
        raise Untested(f"its result has no schema; add schemas/result/{method}.json")
    if calls and all(call.accepted for call in calls):
        exercised(requirement)
    elif not is_called_by_a_file:
        raise Untested(_why_untested(method, calls))


def _why_untested(method: str, calls: Sequence[Call]) -> str:
    advice = f"add a scenario file with `call: {method}`, or valid `examples` to schemas/params/{method}.json"
    if not calls:
        return f"the kit knows no params for {method}; {advice}"
    refused = next(call for call in calls if call.refused)
    reason = f"its example {show(refused.params, 80)} gets the error {show(refused.error, 120)}"
    return f"{reason}; if it needs more than a session with one turn, {advice}"


async def _call_with_its_session(server: Server, method: str, params: Json) -> Call:
    """Most methods need their session to exist, and one that makes a session needs it not to."""
    call, session = await server.call(method, params), string(member(params, "sessionId"))
    if call.refused and session is not None and session not in server.driver.program.state.sessions:
        await server.session(session, "stored").run(Reply("The session is open."))
        return await server.call(method, params)
    return call


async def _is_unknown(server: Server, call: Call) -> bool:
    """Official releases give every error one code, so it is also held against that for an unknown method."""
    if not call.refused or member(call.error, "code") == METHOD_NOT_FOUND:
        return call.refused
    if not server.facts.answers_unknown_methods:
        return False
    unknown = show((await server.call(UNKNOWN_METHOD)).error)
    return UNKNOWN_METHOD in unknown and unknown.replace(UNKNOWN_METHOD, call.method) == show(call.error)


async def _expect_refusals(server: Server, valid: Call, invalid_examples: Collection[Json]) -> None:
    spec, method = server.spec, valid.method
    derived = malformed_params(spec, method, valid.params) if isinstance(valid.params, dict) else ()
    for params in (*invalid_examples, *(case.params for case in derived)):
        if isinstance(params, dict) and spec.violations(f"params/{method}", params):
            call = await server.call(method, params, malformed=True)
            expect_refused(OF_A_METHOD + method, call, f"{method} with {show(params, 120)}")
