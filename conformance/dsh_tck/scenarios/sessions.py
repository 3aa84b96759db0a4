"""Sessions: their history, their separation, and their ids."""

from dsh_fake_llm import Gate, Reply, Status
from dsh_tck.drive.driver import Untested, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import DONE, REFUSAL, UNKNOWN_TOOL, hold_tool, hold_turn, let_time_pass


@scenario("session.history", "session.history", "turn.numbering", "event.seq-step", "status.alternates")
async def history_goes_to_the_model(session: Session) -> None:
    """Runs three turns."""
    for answer in ("First answer.", "Second answer.", "Third answer."):
        await session.run(Reply(answer))


@scenario("session.history-with-tools", "session.history", "step.numbering", "model.valid-history")
async def history_holds_tool_steps(session: Session) -> None:
    """Runs two turns with tool calls, and then a plain one."""
    await session.run(Reply("Let me look.", calls=[UNKNOWN_TOOL]), Reply("First answer."))
    await session.run(Reply(calls=[UNKNOWN_TOOL, UNKNOWN_TOOL]), Reply("Second answer."))
    await session.run(Reply("Third answer."))


@scenario("session.history-with-reasoning", "session.history", "message.reasoning")
async def reasoning_stays_in_its_turn(session: Session) -> None:
    """Runs turns with and without reasoning, in turns."""
    await session.run(Reply("First answer.", reasoning="First thought."))
    await session.run(Reply("Second answer."))
    await session.run(Reply("Third answer.", reasoning="Third thought."))


@scenario("session.history-exact")
async def replies_go_back_as_they_came(session: Session) -> None:
    """Runs a turn with reasoning, one with a call and one that stops for length, and then another."""
    earlier = [
        await session.run(Reply("First answer.", reasoning="First thought.")),
        await session.run(Reply("Looking.", "Second thought.", [UNKNOWN_TOOL]), Reply("Second answer.")),
        await session.run(Reply("Cut o", length=True)),
    ]
    last = await session.run(Reply("Last answer."))
    if not all(prompt.is_sound for prompt in (*earlier, last)) or not last.exchanges:
        raise Untested("a turn went wrong")
    said = [m.text for m in last.exchanges[0].request.messages if m.role == "assistant" and m.text]
    expect("session.history-exact", said, [e.reply.full_text for prompt in earlier for e in prompt.delivered])


@scenario("session.many-turns", "session.history", "turn.numbering", "status.idle-after-turn-end", seconds=3)
async def many_turns(session: Session) -> None:
    """Runs 50 turns, which shows a fault that strikes only now and then."""
    for n in range(50):
        await session.run(Reply([f"Answer {n}", "."]))


@scenario("session.alternating", "session.isolation", "event.seq-start", "prompt.unique-id")
async def two_sessions_in_turns(server: Server) -> None:
    """Runs turns in two sessions, in turns."""
    sessions = [server.session(), server.session()]
    for n in range(3):
        for session in sessions:
            await session.run(Reply(f"Answer {n} for {session.id}."))


# These hold one turn until another has run. In a shared process, a cap on concurrency would deadlock them.
@scenario("session.concurrent", process="exclusive")
async def one_proceeds_while_another_waits(server: Server) -> None:
    """Runs a whole turn in one session while the model holds the reply of another."""
    waiting = server.session()
    await hold_turn(waiting)
    server.stimulus("session.concurrent")
    await server.session().run(Reply("Not held up."))
    server.stimulus(None)
    await waiting.settled()


@scenario("session.concurrent-with-a-tool", "session.concurrent", process="exclusive", needs="shell")
async def one_proceeds_while_another_runs_a_tool(server: Server) -> None:
    """Runs a turn with a command in one session while a shell command of another runs."""
    waiting = server.session()
    command = await hold_tool(waiting)
    server.stimulus("session.concurrent")
    await server.session().run(Reply(calls=[server.tools.echo("meanwhile")]), Reply("Not held up."))
    server.stimulus(None)
    command.release()
    await waiting.settled()


@scenario("session.concurrent-with-a-child", "session.concurrent", process="exclusive", needs="subagent")
async def one_delegates_while_anothers_child_waits(server: Server) -> None:
    """Runs a child of one session while the model holds the reply of another's child."""
    waiting, gate = server.session(), Gate()
    await waiting.send(Reply(calls=[server.tools.delegate(Reply("Held.", hold=gate))]), DONE)
    await waiting.reached(gate)
    server.stimulus("session.concurrent")
    await server.session().run(Reply(calls=[server.tools.delegate(Reply("Not held up."))]), DONE)
    server.stimulus(None)
    await waiting.settled()


@scenario("session.concurrent-with-a-back-off", "session.concurrent", process="exclusive")
async def one_proceeds_while_another_pauses(server: Server) -> None:
    """Runs a whole turn in one session while another waits out a `Retry-After` of 10 s."""
    pausing, pause = server.session(), Reply(fault=Status(503, "Overloaded.", {"Retry-After": "10"}))
    await pausing.run(Reply("Warmed up."))
    first = await pausing.send(pause, Reply("Never wanted.", hold=Gate()))
    await pausing.until(lambda: first.reply_state != "", "asking the model")
    await let_time_pass(0.1)
    server.stimulus("session.concurrent")
    other, arrivals = await server.session().run(Reply("Not held up.")), server.driver.program.state.arrivals
    for exchange in other.exchanges[:1]:
        has_waited = arrivals[exchange] - arrivals[first.exchanges[0]] >= 10
        expect_that("session.concurrent", not has_waited, "a model request during the pause", "one after it")
    server.stimulus(None)


@scenario("session.interleaved-streams", "session.concurrent", "session.isolation", process="exclusive")
async def streams_overlap(server: Server) -> None:
    """Holds three sessions in mid-stream, and lets them finish in reverse order."""
    sessions = [server.session() for _ in range(3)]
    for session in sessions:
        await hold_turn(session, Reply([f"{session.id} begins, ", f"{session.id} ends."], hold_after=1))
        server.stimulus("session.concurrent")
    server.stimulus(None)
    for session in reversed(sessions):
        await session.settled()


@scenario("session.many-at-once", "session.isolation", "event.seq-step", seconds=3)
async def many_sessions_at_once(server: Server) -> None:
    """Starts 30 sessions at once, each with a stream of its own."""
    sessions = [server.session() for _ in range(30)]
    for session in sessions:
        await session.send(Reply([f"{session.id}:{n} " for n in range(10)], chunk_per_event=True))
    for session in sessions:
        await session.settled()


@scenario("session.failure-stays-inside", "session.isolation", "model.failure-is-error")
async def failure_does_not_spread(server: Server) -> None:
    """Fails a turn in one session while another session's turn is under way."""
    failing, other = server.session(), server.session()
    await other.send(Reply(calls=[UNKNOWN_TOOL]), Reply("Unharmed."))
    await failing.run(REFUSAL)
    await other.settled()


@scenario("session.created-once", process="exclusive")
async def first_prompts_race(server: Server) -> None:
    """Sends the first three prompts of a session in one write, for three sessions."""
    server.stimulus("session.created-once")
    for session in [server.session() for _ in range(3)]:
        with server.one_write():
            for n in range(3):
                await session.send(Reply(f"Answer {n} for {session.id}."))
        await session.settled()


@scenario("session.case-sensitive", process="exclusive")
async def ids_differ_in_case(server: Server) -> None:
    """Uses two ids that differ only in case."""
    await server.session("twin").run(Reply("Lower case."))
    server.stimulus("session.case-sensitive")
    await server.session("TWIN").run(Reply("Upper case."))


@scenario("session.similar-ids", "session.isolation", process="exclusive")
async def ids_that_look_alike(server: Server) -> None:
    """Uses ids that a file name or an object key could confuse."""
    await server.session("a.b").run(Reply("For a.b."))
    for session_id in ("a_b", "a-b", "1", "01", "constructor", "__proto__"):
        server.stimulus("session.isolation", f'a prompt for the session "{session_id}"')
        await server.session(session_id).run(Reply(f"For {session_id}."))


@scenario("session.unicode-id", process="exclusive", seconds=16)
async def id_outside_latin_1(server: Server) -> None:
    """Uses a session id in Chinese."""
    server.stimulus("session.unicode-id", excuse="session.unicode-id")
    await server.session("会话").run(Reply("你好。"))


@scenario(
    "session.{}-id",
    "session.odd-id",
    process="exclusive",
    each={"empty": "", "long": "x" * 400, "path-like": "../up/one"},
)
async def odd_id(server: Server, session_id: str) -> None:
    """Uses an id that is {}, and then shuts the server down."""
    server.stimulus("session.odd-id", excuse="session.odd-id")
    session = server.session(session_id)
    await session.send(Reply("An odd name."))
    await session.settled(leeway="refusal")
    await server.prove_alive()
