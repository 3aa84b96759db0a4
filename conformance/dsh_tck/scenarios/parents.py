"""What a parent's model learns of its children, in the foreground or from the background."""

from dsh_fake_llm import Gate, Reply
from dsh_tck.core.prompt import Delegation
from dsh_tck.core.transcript import ForSession, ForSign
from dsh_tck.core.wire import clip, show
from dsh_tck.drive.driver import Untested, exercised, expect_that
from dsh_tck.drive.server import Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, REFUSAL, UNKNOWN_TOOL, let_time_pass, was_told

TURNS_FOR_A_NOTICE = 3
THOUGHT = "A private thought."
LOOKING = Reply("First I look.", calls=[UNKNOWN_TOOL])
ANSWERS = [
    Reply(["The first child ", "says 4711."], THOUGHT, spelling=["many-blocks"]),
    Reply("The second says $& " + "much and " * 500 + "no more."),
    Reply("The third is cut o", length=True),
]


async def expect_answers(session: Session, answers: list[str]) -> None:
    """A notice may come later, and may join an answer's blocks with a line feed."""
    for count in range(TURNS_FOR_A_NOTICE):
        prompt = await session.run(Reply(f"Anything new, {count}?"))
        if all(was_told(prompt, answer[-10:]) for answer in answers):
            break
    if not prompt.is_sound or not prompt.exchanges:
        raise Untested("the parent's next turn went wrong")
    messages = prompt.exchanges[-1].request.messages
    for answer in answers:
        holders = [m for m in messages if answer[:15] in m.text and answer[-10:] in m.text]
        results = [clip(m.text, 60) for m in messages if m.role == "tool"]
        actual = f"{len(holders)} times, beside the results {show(results)}"
        expected = f"{show(answer, 60)} once in the parent's history"
        expect_that("subagent.answer-to-parent", len(holders) == 1, expected, actual)
    is_apart = not was_told(prompt, THOUGHT)
    expect_that("subagent.answer-to-parent", is_apart, "the child's text alone", "its reasoning too")


@scenario("subagent.answer-to-parent")
async def parent_learns_the_answers(session: Session) -> None:
    """Three children take two steps each. The parent's model has to get what each said last."""
    children = [session.tools.delegate(LOOKING, answer) for answer in ANSWERS]
    prompt = await session.run(Reply(calls=children), DONE)
    ran = [session.server.child_of(child) for child in children]
    answers = [child.delivered[1].reply.full_text for child in ran if child.delivered[1:] and child.is_sound]
    if not answers or not prompt.is_sound:
        raise Untested("the children did not get as far as an answer")
    await expect_answers(session, answers)
    for call, child in zip(prompt.issued_calls(), ran, strict=False):
        own = child.prompt.replies[-1].full_text
        text = call.use.result.text if call.use and call.use.result else ""
        foreign = [answer for answer in answers if answer != own and answer[:15] in text]
        expect_that(
            "subagent.answer-to-parent", not foreign, "each answer in the result of its own call", show(text)
        )


@scenario("subagent.failure-to-parent")
async def parent_learns_of_a_failure(session: Session) -> None:
    """A child speaks and then fails."""
    call = session.tools.delegate(LOOKING, REFUSAL)
    prompt = await session.run(Reply(calls=[call]), DONE)
    result = prompt.turn.tools[0].result if prompt.turn and prompt.turn.tools else None
    child = session.server.child_of(call)
    has_failed = any(exchange.reply.fails for exchange in child.exchanges)
    if result is None or not has_failed or (child.turn is not None and child.turn.outcome != "error"):
        raise Untested("the child did not fail as it should")
    if result.is_error:
        exercised("subagent.failure-to-parent")
        return
    for count in range(TURNS_FOR_A_NOTICE):
        if not session.observed.inbox.has_notices:
            await session.run(Reply(f"Anything new, {count}?"))
    is_noticed = session.observed.inbox.has_notices
    actual = f"only the result {show(result.text)}"
    expect_that("subagent.failure-to-parent", is_noticed, "isError true, or a notice", actual, result.at)


async def has_gone_on(session: Session, child_is_held: Gate, parent_is_held: Gate) -> bool:
    """Whether the parent has reached its next step while its child still runs."""
    await session.reached(child_is_held)
    await let_time_pass(1, unless=parent_is_held)
    return parent_is_held.is_reached


async def let_it_finish(session: Session, child: Delegation, gate: Gate) -> None:
    state, family = session.server.child_of(child), session.server.driver.program.state.rules.family

    def has_finished() -> bool:
        announced = family.children.get(state.session or "")
        if announced is None:  # its frames do not show here
            return state.reply_state == "sent"
        return announced.finished_at is not None

    gate.open()
    await session.server.driver.wait(ForSign("subagent.finished", "the child to finish"), has_finished)
    await session.server.round_trip()


async def expect_woken(session: Session, prompt: PromptState, answer: str) -> None:
    def is_awake() -> bool:
        has_heard = any(answer in m.text for each in prompt.requests for m in each.request.messages)
        return has_heard or len(session.observed.turns) > 1

    wait = ForSign("subagent.wakes-parent", "a step or turn of the parent for the notice", session=session.id)
    await session.server.driver.wait(wait, is_awake)
    await session.server.driver.wait(ForSession(session.id, until_idle=True))


@scenario(
    "subagent.ends-while-the-parent-{}",
    "subagent.wakes-parent",
    seconds=1,
    each={"is-idle": "idle", "answers": "answering", "calls": "calling"},
)
async def child_ends_meanwhile(session: Session, state: str) -> None:
    """If children run in the background, one ends while its parent {}."""
    childs_gate, parents_gate = Gate(), Gate()
    child = session.tools.delegate(Reply("The late answer.", hold=childs_gate))
    calls = [UNKNOWN_TOOL] if state == "calling" else []
    second_step = Reply("Going on.", calls=calls, hold=parents_gate, hold_after=1)
    prompt = await session.send(Reply(calls=[child]), second_step, *([DONE] if calls else []))
    if await has_gone_on(session, childs_gate, parents_gate):
        if state == "idle":
            parents_gate.open()
            await session.until(lambda: session.observed.lifecycle.status == "idle", "going idle")
        await let_it_finish(session, child, childs_gate)
        parents_gate.open()
        await expect_woken(session, prompt, "The late answer.")
    exercised("subagent.wakes-parent")
    await session.settled()


@scenario(
    "subagent.ends-during-a-command", "subagent.runs", "model.results-follow-calls", needs="shell", seconds=1
)
async def child_ends_between_call_and_result(session: Session) -> None:
    """If children run in the background, two end while a command of their parent runs."""
    childs_gate, parents_gate, command = Gate(), Gate(), session.server.held_command()
    answers = ["One late answer: alpha.", "Another late answer: omega."]
    children = [session.tools.delegate(Reply(answer, hold=childs_gate)) for answer in answers]
    await session.send(Reply(calls=children), Reply(calls=[command.call], hold=parents_gate), DONE)
    is_in_the_background = await has_gone_on(session, childs_gate, parents_gate)
    parents_gate.open()
    if not is_in_the_background:
        childs_gate.open()
    await session.until(lambda: command.is_running, "running the command")
    states = [session.server.child_of(child) for child in children]
    for child, state in zip(children, states, strict=True):
        if is_in_the_background and state.exchanges:
            await let_it_finish(session, child, childs_gate)
    command.release()
    await session.settled()
    await expect_answers(
        session, [e.reply.full_text for state in states if state.is_sound for e in state.delivered]
    )
