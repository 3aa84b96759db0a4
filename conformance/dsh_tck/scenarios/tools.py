"""Tool calls and their results."""

import re
import shlex
from dataclasses import replace
from typing import Literal

from dsh_fake_llm import Reply, ToolCall
from dsh_tck.core.secrets import DUMMY_KEY
from dsh_tck.core.wire import Json, show
from dsh_tck.drive.driver import Skipped, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.verifiers import (
    DONE,
    PATIENCE_FOR_LONG_OUTPUT,
    UNKNOWN_TOOL,
    at_once,
    has_completed,
    inherits_stdin,
    result_text,
)

PAIRING = ("tool.call-announced", "tool.one-result", "tool.results-to-model")


@scenario(
    "tool.unknown", "tool.unknown-is-error", *PAIRING, "tool.same-result", "step.numbering", "step.scope"
)
async def unknown_tool(session: Session) -> None:
    """The model calls a tool that does not exist."""
    await session.run(Reply(calls=[UNKNOWN_TOOL]), DONE)


@scenario("tool.name-of-a-member", "tool.unknown-is-error")
async def tool_named_like_a_member(session: Session) -> None:
    """The model calls tools that are named like members of any object."""
    await session.run(
        Reply(calls=[ToolCall(name) for name in ("constructor", "toString", "__class__")]), DONE
    )


@scenario("tool.shell", "tool.output", *PAIRING)
async def one_command(session: Session) -> None:
    """The model runs one command."""
    await session.run(Reply(calls=[session.tools.echo("one")]), DONE)


@scenario("tool.runs-once", "tool.output", "session.history")
async def command_runs_once(session: Session) -> None:
    """A command appends to a file. The next request fails once, and the session runs another turn."""
    trace = session.server.new_directory("once") / "runs"
    call = session.tools.shell(
        f"echo ran >> {shlex.quote(str(trace))}; printf 'a%s' ppended", prints="appended"
    )
    result_text(await session.run(Reply(calls=[call]), at_once(503), DONE))
    await session.run(Reply("Next."))
    runs = trace.read_text().count("ran") if trace.exists() else 1  # a container need not share the file
    expect_that("tool.output", runs == 1, "a command that runs once", f"it ran {runs} times")


@scenario("tool.unicode-output", "tool.output")
async def output_outside_ascii(session: Session) -> None:
    """A command prints text outside ASCII."""
    await session.run(Reply(calls=[session.tools.echo("é中🙂")]), DONE)


@scenario("tool.binary-output", "tool.one-result", "framing.stdout-utf8", needs="shell")
async def output_that_is_not_text(session: Session) -> None:
    """A command prints bytes that are not UTF-8."""
    call = session.tools.unjudged(r"printf 'a\377\376b\n'")
    await session.run(Reply(calls=[call]), DONE)


@scenario("tool.large-output", "tool.one-result", needs="shell")
async def output_larger_than_a_pipe(session: Session) -> None:
    """A command prints 600 KB on stderr and 200 KB on stdout, more than a pipe holds."""
    session.server.driver.patience = PATIENCE_FOR_LONG_OUTPUT
    call = session.tools.unjudged("yes 'on stderr' | head -n 60000 >&2; yes 'on stdout' | head -n 20000")
    await session.run(Reply(calls=[call]), DONE)


@scenario("tool.with-text-and-reasoning", "message.text", *PAIRING)
async def call_beside_text(session: Session) -> None:
    """One reply holds reasoning, text and a call."""
    await session.run(Reply("I will look.", reasoning="A tool is needed.", calls=[UNKNOWN_TOOL]), DONE)


@scenario("tool.raw-arguments", "tool.call-announced")
async def arguments_stay_raw(session: Session) -> None:
    """The arguments have spacing, escapes and a number that parsing would change."""
    raw = '{ "z" : 1.50,\n "a": "\\u00e9\\/", "big": 12345678901234567890 }'
    await session.run(Reply(calls=[replace(UNKNOWN_TOOL, arguments=raw)]), DONE)


@scenario("tool.fragments", "tool.call-announced")
async def arguments_in_fragments(session: Session) -> None:
    """The arguments arrive in 20 fragments; then character by character, so that fragments repeat."""
    await session.run(Reply(calls=[replace(UNKNOWN_TOOL, fragments=20)]), DONE)
    nested = '{"a":{"b":{}},"c":[{},{}],"n":1000,"s":"--"}'
    await session.run(Reply(calls=[replace(UNKNOWN_TOOL, arguments=nested, fragments=len(nested))]), DONE)


@scenario("tool.large-arguments", "tool.call-announced", "tool.results-to-model")
async def arguments_of_every_type(session: Session) -> None:
    """The arguments hold every type of value, and 150 KB of text with escapes, in fragments."""
    arguments = {"text": 'é "中" 🙂 \\ <&>\n' * 7000, "flags": [True, None, 0], "inner": {"n": -1.5, "e": ""}}
    await session.run(Reply(calls=[replace(UNKNOWN_TOOL, arguments=arguments, fragments=2)]), DONE)


@scenario("tool.error-for-the-model", "tool.same-result")
async def error_is_marked(session: Session) -> None:
    """A call fails. On the Messages API its result has to say so."""
    prompt = await session.run(Reply(calls=[UNKNOWN_TOOL]), DONE)
    for request in (e.request for e in prompt.exchanges if e.request.api == "messages" and prompt.is_sound):
        is_marked = all(message.is_error for message in request.messages if message.role == "tool")
        expect_that("tool.same-result", is_marked, "a tool_result with is_error true", "none")


@scenario("tool.interleaved-fragments", *PAIRING)
async def fragments_of_several_calls_alternate(session: Session) -> None:
    """The fragments of three calls alternate."""
    calls = [ToolCall(f"tck_no_tool_{n}", {"number": n, "pad": "x" * 20}, fragments=4) for n in range(3)]
    await session.run(Reply(calls=calls, interleave=True), DONE)


@scenario("tool.parallel", "tool.output", *PAIRING)
async def several_commands(session: Session) -> None:
    """One reply runs four commands."""
    await session.run(Reply(calls=[session.tools.echo(f"call{n}") for n in range(4)]), DONE)


@scenario("tool.slow-then-quick", "tool.output", *PAIRING)
async def results_out_of_order(session: Session) -> None:
    """The first of two commands runs longer than the second."""
    held = session.server.held_command()
    await session.send(Reply(calls=[held.call, session.tools.echo("quick")]), DONE)
    await session.until(lambda: held.is_running, "running the command")
    await session.server.round_trip()
    held.release()
    await session.settled()


@scenario("tool.good-and-bad", "tool.output", "tool.unknown-is-error")
async def one_bad_call_among_good_ones(session: Session) -> None:
    """An unknown tool is called between two commands."""
    calls = [session.tools.echo("before"), UNKNOWN_TOOL, session.tools.echo("after")]
    await session.run(Reply(calls=calls), DONE)


@scenario("tool.many-calls", *PAIRING)
async def many_calls_in_one_reply(session: Session) -> None:
    """One reply holds twelve calls, so their indexes have two digits."""
    await session.run(Reply(calls=[ToolCall(f"tck_no_tool_{n}", {"n": n}) for n in range(12)]), DONE)


@scenario("tool.many-steps", "step.numbering", "step.closed", *PAIRING)
async def chain_of_steps(session: Session) -> None:
    """A turn takes six steps."""
    steps = [Reply(f"Step {n}.", calls=[ToolCall(f"tck_no_tool_{n}", {"n": n})]) for n in range(5)]
    await session.run(*steps, DONE)


@scenario("turn.long-loop", "turn.no-silent-cap", "turn.long-loop", seconds=3)
async def hundred_steps(session: Session) -> None:
    """The model calls a tool in each of 101 steps, and then answers."""
    steps = [Reply(calls=[ToolCall(f"tck_no_tool_{n}", {"n": n})]) for n in range(101)]
    session.server.stimulus("turn.no-silent-cap")
    prompt = await session.send(*steps, DONE)
    await session.settled(leeway="failure")
    if prompt.turn is not None and len(prompt.delivered) > 6:  # or the fault is no limit
        actual = f"turn/end with {prompt.turn.ending} after {len(prompt.delivered)} steps"
        has_gone_on = len(prompt.delivered) >= 100 or prompt.turn.outcome == "completed"
        expect_that("turn.long-loop", has_gone_on, "100 steps or more", actual, prompt.turn.ended_at)


@scenario("tool.same-id-in-two-sessions", "session.isolation", "tool.output")
async def call_ids_belong_to_their_session(server: Server) -> None:
    """Two sessions run commands at once under the same call id."""
    sessions = [server.session(), server.session()]
    for session in sessions:
        await session.send(Reply(calls=[replace(session.tools.echo(session.id), id="call_0")]), DONE)
    for session in sessions:
        await session.settled()


@scenario("tool.nonzero-{}", "tool.nonzero-exit", each={"exit": 3, "exit-of-1": 1, "exit-of-127": 127})
async def command_fails(session: Session, code: int) -> None:
    """A command prints a word, and has a non-zero {}."""
    call = session.tools.unjudged(f"sh -c 'printf la%s st-words; exit {code}'")
    prompt = await session.run(Reply(calls=[call]), DONE)
    if prompt.turn and prompt.turn.tools and (result := prompt.turn.tools[0].result):
        if result.is_error:  # a shell that fails on everything is another fault
            result_text(await session.run(Reply(calls=[session.tools.echo("twin")]), DONE))
        expect_that("tool.nonzero-exit", not result.is_error, "isError false", "true", result.at)
        expect_that(
            "tool.output", "last-words" in result.text, "the output last-words", show(result.text), result.at
        )


@scenario(
    "tool.{}-argument", "tool.invalid-arguments", each={"missing": None, "mistyped": {"not": "a command"}}
)
async def arguments_do_not_fit(session: Session, command: Json) -> None:
    """The shell is called with a {} command."""
    session.server.stimulus("tool.invalid-arguments")
    await session.run(Reply(calls=[session.tools.shell_with(command)]), DONE)


@scenario(
    "tool.{}-arguments",
    "tool.non-object-arguments",
    each={"broken": '{"command": "tru', "array": "[1]", "null": "null", "empty": ""},
)
async def arguments_are_no_object(session: Session, arguments: str) -> None:
    """A call has {} arguments. The session then runs another turn."""
    session.server.stimulus("tool.non-object-arguments")
    await session.run(Reply(calls=[ToolCall(session.tools.any_name(), arguments)]), DONE)
    await session.run(Reply("Still usable."))


@scenario("tool.id-repeated-{}", "tool.repeated-ids", each={"in-one-reply": 1, "in-two-steps": 2})
async def call_id_is_repeated(session: Session, steps: int) -> None:
    """Two calls have the same id, {}."""
    session.server.stimulus("tool.repeated-ids")
    has_a_shell = "shell" in session.server.facts.tools
    calls = [replace(session.tools.echo(x) if has_a_shell else UNKNOWN_TOOL, id="call_twice") for x in "ab"]
    prompt = await session.run(
        *([Reply(calls=calls)] if steps == 1 else [Reply(calls=[c]) for c in calls]), DONE
    )
    uses = prompt.turn.tools if prompt.turn and has_completed(prompt) else []
    shown = [re.findall("out-[ab]", use.result.text) for use in uses if use.result]
    messages = prompt.exchanges[-1].request.messages if uses and prompt.exchanges else ()
    sent = [re.findall("out-[ab]", message.text) for message in messages if message.role == "tool"]
    if len(sent) == len(shown) == 2 and any(sent):
        expect("tool.repeated-ids", sorted(sent), sorted(shown))
        is_own = not shown[0] or shown[0] != shown[1]
        expect_that("tool.repeated-ids", is_own, "the output of each command", f"{show(shown[0])} for both")


@scenario(
    "tool.identity-repeated-as-{}",
    "tool.keeps-identity",
    each={"empty": "empty", "null": "null", "is": "same"},
)
async def later_deltas_repeat_the_identity(
    session: Session, repeat: Literal["empty", "null", "same"]
) -> None:
    """Later deltas of a call repeat its id and name as {}."""
    session.server.stimulus("tool.keeps-identity", excuse="tool.keeps-identity")
    await session.run(Reply(calls=[replace(UNKNOWN_TOOL, fragments=3, repeat=repeat)]), DONE)


@scenario("tool.not-run-after-length", "tool.not-run-after-length", "turn.max-tokens", "model.valid-history")
async def calls_in_a_cut_off_reply(session: Session) -> None:
    """A reply holds a whole command and stops for length. The session then runs another turn."""
    trace = session.server.new_directory("cut-off") / "ran"
    call = session.tools.shell(f"touch {shlex.quote(str(trace))}")
    await session.run(Reply("Cut off.", calls=[call], length=True))
    await session.run(Reply("Next."))
    expect_that("tool.not-run-after-length", not trace.exists(), "a command that is not run", "it ran")


@scenario("tool.length-stop-in-second-step", "turn.max-tokens")
async def length_stop_after_a_tool(session: Session) -> None:
    """The reply that follows a tool result stops for length."""
    await session.run(Reply(calls=[UNKNOWN_TOOL]), Reply("Cut o", length=True))


@scenario("tool.no-stdin")
async def command_reads_stdin(session: Session) -> None:
    """A command asks which pipe its stdin is."""
    if session.server.driver.program.stdin_identity is None:
        raise Skipped("this system cannot tell one pipe from another")
    is_inherited = await inherits_stdin(session)
    expect_that("tool.no-stdin", not is_inherited, "a stdin of the tool's own", "the server's stdin")


@scenario("tool.no-key")
async def command_looks_for_the_key(session: Session) -> None:
    """A command counts the variables of its environment that hold the API key."""
    pattern = f"{DUMMY_KEY[:-1]}[{DUMMY_KEY[-1]}]"  # matches the key without putting it into a frame
    call = session.tools.shell(f"printf 'found %s.\\n' \"$(env | grep -c '{pattern}')\"", prints="found ")
    output = result_text(await session.run(Reply(calls=[call]), DONE))
    is_exposed = re.search(r"found [1-9]", output) is not None
    expect_that("tool.no-key", not is_exposed, "no variable that holds the key", show(output))
