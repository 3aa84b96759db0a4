"""Delegation. Nothing here depends on whether children run in the foreground, or side by side."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.prompt import MARKER, InvalidCall, Prompt
from dsh_tck.drive.driver import Skipped, Untested, expect_that
from dsh_tck.drive.sandbox import Launch
from dsh_tck.drive.server import Server, Session
from dsh_tck.drive.tools import NO_NESTING
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL, at_once, queue

DONE = Reply("The parent is done.")
ANNOUNCED = ("subagent.started-first", "subagent.started-once", "subagent.parent")
FINISHED = ("subagent.finished", "subagent.finished-after-turn-end", "subagent.agent-id")
REPORTED = ("subagent.status", "subagent.stop-reason", "subagent.last-message")
CHILDREN = {
    "reasons": [Reply("The child's answer.", reasoning="The child's thought.")],
    "only-reasons": [Reply(reasoning="The child's thought.")],
    "takes-steps": [Reply("First I look.", calls=[UNKNOWN_TOOL]), Reply("Then I answer.")],
    "streams-long": [Reply([f"{n} " for n in range(300)])],
    "fails": [REFUSAL],
    "fails-after-speaking": [Reply("First I look.", calls=[UNKNOWN_TOOL]), REFUSAL],
    "breaks-off": [Reply("Doomed words", fault="truncate"), Reply("Recovered.")],
    "retries": [at_once(503), Reply("Recovered.")],
    "stops-for-length": [Reply("Cut o", length=True)],
}


@scenario("subagent.one-child", "subagent.runs", "subagent.shape", *ANNOUNCED, *FINISHED, *REPORTED)
async def one_child(session: Session) -> None:
    """The model delegates once."""
    await session.run(Reply(calls=[session.tools.delegate(Reply("The child's answer."))]), DONE)


@scenario("subagent.child-{}", *REPORTED, *FINISHED, each=CHILDREN)
async def kinds_of_child(session: Session, replies: Sequence[Reply]) -> None:
    """The model delegates to a child that {}."""
    await session.run(Reply(calls=[session.tools.delegate(*replies)]), DONE)


@scenario("subagent.fails-where-a-cap-is-success", "subagent.status", process="unstarted")
async def only_a_length_stop_is_forgiven(server: Server) -> None:
    """Sets `DSH_MAX_TOKENS_AS_SUCCESS`, and the model delegates to a child that fails."""
    await server.launch(Launch(max_tokens_as_success=True))
    await server.initialize()
    session = server.session()
    await session.run(Reply(calls=[session.tools.delegate(REFUSAL)]), DONE)


@scenario("subagent.prompt-verbatim", "subagent.runs")
async def childs_prompt_is_exact(session: Session) -> None:
    """The child's prompt has lines, markup, text outside ASCII, and what a template would expand."""
    text = f'Case {MARKER}:\n  <b>&</b> "é中" \\1 $$ $& $1 %s {{0}} {{{{x}}}} ' + "long " * 2000 + "end."
    await session.run(Reply(calls=[session.tools.delegation_to(Prompt.of([text], [Reply("Read.")]))]), DONE)


@scenario("subagent.no-prompt", "tool.invalid-arguments", needs="subagent")
async def delegation_lacks_its_prompt(session: Session) -> None:
    """The subagent tool is called with no arguments."""
    session.server.stimulus("tool.invalid-arguments")
    await session.run(Reply(calls=[InvalidCall(session.tools.delegate().name, {})]), DONE)


@scenario("subagent.child-runs-a-command", "subagent.runs", "tool.output")
async def child_uses_the_shell(session: Session) -> None:
    """The child runs a shell command."""
    child = session.tools.delegate(Reply(calls=[session.tools.echo("child")]), Reply("It ran."))
    await session.run(Reply(calls=[child]), DONE)


@scenario("subagent.slow-child", "subagent.finished-after-turn-end", "subagent.started-first")
async def child_is_held(session: Session) -> None:
    """The model holds the child's reply in mid-stream, which lets a parent go idle first."""
    gate = Gate()
    child = session.tools.delegate(Reply(["Slow ", "child."], hold=gate, hold_after=1))
    await session.send(Reply(calls=[child]), DONE)
    await session.reached(gate)
    await session.server.round_trip()
    await session.settled()


@scenario("subagent.parent-fails", *FINISHED, "model.failure-is-error")
async def parent_fails_after_delegating(session: Session) -> None:
    """The parent's second step is refused, which in the background happens while its child still runs."""
    gate = Gate()
    await session.send(Reply(calls=[session.tools.delegate(Reply("The child.", hold=gate))]), REFUSAL)
    await session.reached(gate)
    await session.server.round_trip()
    await session.settled()


@scenario("subagent.siblings", *ANNOUNCED, *FINISHED, *REPORTED)
async def several_children_at_once(session: Session) -> None:
    """One reply delegates three times."""
    children = [session.tools.delegate(Reply([f"Child {n} ", "answers."])) for n in range(3)]
    await session.run(Reply(calls=children), DONE)


@scenario("subagent.siblings-differ", *REPORTED, *FINISHED)
async def one_sibling_fails(session: Session) -> None:
    """Of two children of one reply, the first fails."""
    await session.run(
        Reply(calls=[session.tools.delegate(REFUSAL), session.tools.delegate(Reply("Fine."))]), DONE
    )


@scenario("subagent.one-after-another", *ANNOUNCED, *FINISHED)
async def children_in_two_steps(session: Session) -> None:
    """Two steps of a turn delegate once each."""
    await session.run(*(Reply(calls=[session.tools.delegate(Reply(f"Child {n}."))]) for n in range(2)), DONE)


@scenario("subagent.in-later-turns", *ANNOUNCED, *FINISHED, "session.history")
async def children_in_later_turns(session: Session) -> None:
    """The second and third turns delegate."""
    await session.run(Reply("No child yet."))
    for n in range(2):
        await session.run(Reply(calls=[session.tools.delegate(Reply(f"Child {n}."))]), Reply(f"Parent {n}."))


@scenario("subagent.same-call-id", "subagent.started-once")
async def call_id_comes_again(session: Session) -> None:
    """Two turns delegate under one call id, as local engines that count afresh make them."""
    for n in range(2):
        call = replace(session.tools.delegate(Reply(f"Child {n}.")), id="call_0")
        await session.send(Reply(calls=[call]), Reply(f"Parent {n}."))
        await session.settled(leeway="failure" if n else "none")


@scenario("subagent.many-in-turn", "subagent.runs", *REPORTED, seconds=2)
async def children_leave_nothing_behind(session: Session) -> None:
    """Twelve turns delegate, and all but every sixth child fails."""
    for n in range(1, 13):
        child = session.tools.delegate(REFUSAL if n % 6 else Reply(f"Child {n}."))
        await session.run(Reply(calls=[child]), Reply(f"Parent {n}."))


@scenario("subagent.two-families", "subagent.parent", "session.isolation")
async def two_parents_at_once(server: Server) -> None:
    """Two sessions delegate at the same time."""
    parents = [server.session(), server.session()]
    for parent in parents:
        await parent.send(Reply(calls=[parent.tools.delegate(Reply(f"Child of {parent.id}."))]), DONE)
    for parent in parents:
        await parent.settled()


@scenario("subagent.beside-a-command", "subagent.runs", "tool.output")
async def child_and_command_in_one_reply(session: Session) -> None:
    """One reply delegates and runs a command."""
    await session.run(
        Reply(calls=[session.tools.delegate(Reply("The child.")), session.tools.echo("own")]), DONE
    )


@scenario(
    "subagent.grandchild-{}",
    *ANNOUNCED,
    *FINISHED,
    *REPORTED,
    each={"completes": Reply("The grandchild."), "fails": REFUSAL},
)
async def nested(session: Session, reply: Reply) -> None:
    """The child delegates to a grandchild that {}."""
    grandchild = session.tools.delegate(reply)
    child = session.tools.delegate(Reply(calls=[grandchild]), Reply("The child."))
    await session.run(Reply(calls=[child]), DONE)
    if session.server.child_of(child).exchanges and not session.server.child_of(grandchild).requests:
        raise Skipped(NO_NESTING)


@scenario("subagent.bounded-depth", process="exclusive", seconds=2)
async def every_child_delegates(session: Session) -> None:
    """Each child delegates to another, for thirty levels."""
    deepest = call = session.tools.delegate(Reply("The deepest child."))
    for _ in range(29):
        call = session.tools.delegate(Reply(calls=[call]), Reply("A child."))
    session.server.stimulus("subagent.bounded-depth", excuse="subagent.bounded-depth")
    await session.run(Reply(calls=[call]), DONE)
    has_run = bool(session.server.child_of(deepest).requests)
    expect_that("subagent.bounded-depth", not has_run, "a limit on nesting", "a child 30 levels deep")


@scenario("subagent.prompt-while-a-child-runs", "prompt.runs", "subagent.finished")
async def parent_is_prompted_meanwhile(session: Session) -> None:
    """The parent gets another prompt while the model holds the child's reply."""
    gate = Gate()
    await session.send(Reply(calls=[session.tools.delegate(Reply("The child.", hold=gate))]), DONE)
    await session.reached(gate)
    await queue(session, Reply("The second turn."))
    await session.settled()


@scenario(
    "subagent.inherits-the-route",
    "initialize.model-forwarded",
    "initialize.max-tokens-forwarded",
    process="uninitialized",
    needs="subagent",
)
async def child_gets_the_model_and_the_cap(server: Server) -> None:
    """Sets an unusual model and `maxTokens`, and delegates."""
    call = await server.call(
        "initialize", server.initialize_params(model="model-for-children", maxTokens=1234)
    )
    if call.refused:
        raise Untested("initialize was refused")
    await server.session().run(Reply(calls=[server.tools.delegate(Reply("The child."))]), DONE)
