import asyncio
import itertools
import os
import unicodedata
from collections import Counter

from dsh_reference.values import Refusal, text_blocks
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, delay, drop
from tests.verdicts.tampering.hooks import (
    after_turn,
    before_attempt,
    before_turn,
    on_emit,
    on_load,
    prompt_text,
)
from tests.verdicts.tampering.incoming import always, on_request
from tests.verdicts.tampering.model import earlier_turns, model_messages, model_request
from tests.verdicts.tampering.overrides import after, before, wrap


def trim(message):
    for block in message["content"]:
        block["text"] = block["text"].strip()


def on_prompt(action, when=always):
    return on_request("session/prompt", action, when)


def session_ids(convert):
    def apply(line):
        if isinstance(session_id := line.params.get("sessionId"), str):
            line.params["sessionId"] = convert(session_id)

    return on_request("*", apply)


def queue_without_running(when):
    """An idle session for which `when` holds takes the prompt and stays idle."""

    def prompt(original, runtime, session, *rest, **options):
        if session.driver or not when(session):
            return original(runtime, session, *rest, **options)
        session.driver = "taken for running"
        try:
            return original(runtime, session, *rest, **options)
        finally:
            session.driver = None

    return wrap("agent.Runtime.prompt", prompt)


def go_idle_for_a_moment(turn):
    turn.runtime.report_status(turn.session, "idle")
    turn.runtime.report_status(turn.session, "running")


def has_failed(turn):
    return turn.session.outcome["kind"] == "error"


def refuse_if_running(runtime, session, *_, **__):
    if session.driver:
        raise Refusal("busy")


server("is-busy-during-a-turn", "prompt.accepted", before("agent.Runtime.prompt", refuse_if_running))
server("answers-after-the-turn", "prompt.returns-at-once", delay("result session/prompt", until="turn/end"))


def number_by_session():
    counts = Counter()

    def number(session, target, message):
        if target == "next-turn":
            counts[session.id] += 1
            message["id"] = f"m{counts[session.id]}"

    return before("session.Session.enqueue", number)


server("numbers-messages-by-session", "prompt.unique-id", number_by_session())
server("sends-no-receipt", "prompt.receipt", drop("receipt, claim"))
server(
    "sends-no-receipt-for-queued-prompts",
    "prompt.receipt",
    drop("receipt", lambda f: f.seen["running"] > f.seen["idle"]),
)
server(
    "sends-a-receipt-with-another-id",
    "prompt.receipt",
    change("receipt", lambda f: f.data["inserted"][0].update(id=f"other-{f.count}")),
)
server(
    "sends-the-receipt-after-turn-start",
    "prompt.receipt-before-turn",
    delay("receipt", "turn/start", lambda f: f.turn == f.seen["turn/end"]),
)
server(
    "sends-the-receipt-after-the-answer",
    "prompt.receipt-before-turn",
    delay("receipt", "step/end", lambda f: f.turn == 0),
)
server("never-claims", "prompt.claim", drop("claim"))
server(
    "sits-on-the-fortieth-prompt", "prompt.runs", queue_without_running(lambda session: session.turn == 39)
)
server(
    "trims-the-receipt", "prompt.verbatim-receipt", change("receipt", lambda f: trim(f.data["inserted"][0]))
)
server("trims-the-user-message", "prompt.verbatim-event", change("user/message", lambda f: trim(f.data)))
server("sends-no-user-message", "prompt.verbatim-event", drop("user/message"))
server("sends-the-first-block-only", "prompt.verbatim-model", prompt_text(lambda texts: "".join(texts[:1])))
server(
    "normalises-unicode",
    "prompt.verbatim-model",
    model_messages("user", lambda m: m.update(content=unicodedata.normalize("NFC", m["content"]))),
)


def claim_the_newest(claim, session, target):
    newest = session.inbox[target][-1]
    claim(session, target)
    return newest


def remove_the_newest(session, data):
    if not data["inserted"]:
        data["start"] = len(session.inbox[data["target"]]) - 1


server(
    "runs-the-newest-first",
    "prompt.fifo",
    wrap("session.Session.claim", claim_the_newest),
    on_emit("agent/inbox/spliced", remove_the_newest),
)


def take_the_queue(in_first_step):
    def run_step(original, turn, prompts):
        session = turn.session
        if (session.step == 0) == in_first_step:
            prompts = prompts + [session.claim("next-turn") for _ in list(session.inbox["next-turn"])]
        return original(turn, prompts)

    return wrap("agent.Turn.run_step", run_step)


server("merges-queued-prompts", "prompt.turn-each", take_the_queue(in_first_step=True))
server("steers-with-queued-prompts", "prompt.turn-each", take_the_queue(in_first_step=False))


def go_idle_before_the_next(turn):
    if turn.session.inbox["next-turn"] and not has_failed(turn):
        go_idle_for_a_moment(turn)


server("goes-idle-between-turns", "prompt.no-idle-between", after_turn(go_idle_before_the_next))


def strand_the_queue():
    """Hides the queue until the session has gone idle."""
    hidden = {}

    def hide(turn):
        if has_failed(turn):
            inbox = turn.session.inbox
            hidden[turn.session], inbox["next-turn"] = inbox["next-turn"], []

    def restore(_, runtime, session, parent):
        session.inbox["next-turn"] += hidden.pop(session, [])

    return after_turn(hide), after("agent.Runtime.drive", restore)


server("strands-the-queue-after-an-error", "prompt.queue-after-error", strand_the_queue())
server(
    "invents-a-session-id",
    "prompt.missing-params",
    on_prompt(lambda line: line.params.setdefault("sessionId", "default")),
)
server(
    "dies-on-odd-blocks",
    "prompt.survives-malformed",
    before("params.text_block", lambda block, place: block is None and os._exit(1)),
)
server(
    "hangs-on-odd-blocks",
    "prompt.survives-malformed prompt.refuses-malformed",
    on_prompt(
        lambda line: line.answer({"messageId": "never"}), lambda line: line.params.get("contentBlocks") == []
    ),
)


def make_a_block_of_a_string(line):
    if isinstance(text := line.params.get("contentBlocks"), str):
        line.params["contentBlocks"] = text_blocks(text)


server("takes-a-string-for-blocks", "prompt.refuses-malformed", on_prompt(make_a_block_of_a_string))


def leave_out_images(content_blocks, params):
    blocks = params.get("contentBlocks")
    if not isinstance(blocks, list) or not blocks:
        return content_blocks(params)
    kept = [block for block in blocks if not (isinstance(block, dict) and block.get("type") == "image")]
    return content_blocks(params | {"contentBlocks": kept}) if kept else []


server("drops-images", "prompt.image", wrap("params.content_blocks", leave_out_images), revision="0.1.2")


def forget_a_starting_session(runtime, session_id, route):
    old = runtime.sessions.get(session_id)
    if old and old.driver and not old.turn:
        del runtime.sessions[session_id]
        # The old session holds the lock on its log, so the new one needs another folder.
        runtime.settings = runtime.settings._replace(session_root=f"{runtime.settings.session_root}x")


server(
    "creates-a-session-for-each-racing-prompt",
    "session.created-once",
    before("agent.Runtime.open", forget_a_starting_session),
)
server("forgets-earlier-turns", "session.history", earlier_turns(lambda messages: []))
server(
    "forgets-its-own-answers",
    "session.history",
    earlier_turns(lambda messages: [m for m in messages if m["role"] != "assistant" or "tool_calls" in m]),
)


def forget_the_oldest(turn):
    if len(turn.session.history) > 40:
        del turn.session.history[:2]


server("keeps-twenty-messages", "session.history", before_turn(forget_the_oldest))


def repeat_a_later_prompt(body):
    *earlier, last = body["messages"]
    if last["role"] == "user" and any(message["role"] == "user" for message in earlier):
        body["messages"].append(last)


server("repeats-the-prompt", "session.history", model_request(repeat_a_later_prompt))


def borrow_from_the_first_session(choose):
    """Each later session that is no child starts with `choose(history)`."""
    sessions = []

    def borrow(turn):
        if turn.session.turn == 0 and not turn.depth:
            sessions.append(turn.session)
            turn.session.history += choose(sessions[0].history)

    return before_turn(borrow)


server(
    "starts-from-another-sessions-history",
    "session.isolation",
    borrow_from_the_first_session(lambda history: history[:2] if len(history) > 1 else []),
)
server("confuses-similar-ids", "session.isolation", session_ids(lambda name: name.replace("a_b", "a.b")))
server("ignores-case", "session.case-sensitive", session_ids(str.lower))


def one_turn_at_a_time():
    lock = asyncio.Lock()

    async def run(original, turn):
        if turn.depth:
            return await original(turn)
        async with lock:
            return await original(turn)

    return wrap("agent.Turn.run", run)


server("runs-one-turn-at-a-time", "session.concurrent", one_turn_at_a_time())
server(
    "hangs-on-a-stored-id",
    "session.stored-id",
    on_load(lambda session: setattr(session, "was_stored", session.turn > 0)),
    queue_without_running(lambda session: session.was_stored),
)
server(
    "puts-the-id-into-a-header",
    "session.unicode-id",
    before_attempt(lambda session: session.id.encode("latin-1")),
)


def fail_on_a_long_id(session):
    assert len(session.id) < 256


server("names-files-after-ids", "session.odd-id", before_attempt(fail_on_a_long_id))


def idle_before_a_late_prompt():
    late = set()

    def note(session, target, message):
        if target == "next-turn" and session.turn_open and session.step > 1:
            late.add(session)

    def go_idle(turn):
        if turn.session in late:
            late.remove(turn.session)
            go_idle_for_a_moment(turn)

    return before("session.Session.enqueue", note), after_turn(go_idle)


server(
    "goes-idle-before-a-prompt-queued-in-a-later-step", "prompt.no-idle-between", idle_before_a_late_prompt()
)


def add_an_empty_turn(turn):
    session = turn.session
    if has_failed(turn) and not turn.depth and not session.inbox["next-turn"]:
        session.emit("turn/start", {"turn": session.turn + 1})
        session.end_turn({"kind": "completed"})


server("adds-a-turn-after-a-failure", "prompt.turn-each", after_turn(add_an_empty_turn))
server(
    "drops-blank-blocks",
    "prompt.verbatim-model",
    prompt_text(lambda texts: "".join(filter(str.strip, texts))),
)


def repeat_answers(messages):
    """An answer is an assistant's message that ends its turn."""
    repeated = []
    for message, following in itertools.pairwise([*messages, {"role": "user"}]):
        repeated.append(message)
        if message["role"] == "assistant" and following["role"] == "user":
            repeated.append(message)
    return repeated


server("repeats-its-answers", "session.history", earlier_turns(repeat_answers))


def earlier_content(role, convert):
    def apply(message):
        return message | {"content": convert(message["content"])} if message["role"] == role else message

    return earlier_turns(lambda messages: [apply(message) for message in messages])


server("shortens-earlier-prompts", "session.history", earlier_content("user", lambda text: text[:60]))
server("blanks-earlier-results", "session.history", earlier_content("tool", lambda text: "-"))


def first_answer(history):
    return [entry for entry in history if '"assistant"' in entry and "tool_calls" not in entry][:1]


server("shares-an-answer", "session.isolation", borrow_from_the_first_session(first_answer))
