import itertools
import json
import os
import re

from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, drop, has_code, notification, replace, succeed, twice
from tests.verdicts.tampering.hooks import before_turn
from tests.verdicts.tampering.incoming import (
    BLANK,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    NOT_JSON,
    NOT_UTF8,
    PARSE_ERROR,
    Line,
    on_line,
    on_request,
)
from tests.verdicts.tampering.model import model_events, model_request
from tests.verdicts.tampering.overrides import after, before
from tests.verdicts.tampering.process import raw_stdin, raw_stdout, when_ready


def die(line):
    os._exit(1)


server("logs-on-stdout", "framing.stdout-json", when_ready(lambda: os.write(1, b"ready\n")))
server("logs-after-a-tool", "framing.stdout-json", replace("tool/result", lambda f: [f, "tool done"]))
server("says-goodbye", "framing.stdout-json", after("server.Server.serve", lambda *_: os.write(1, b"bye\n")))
server("writes-blank-lines", "framing.stdout-json", replace("idle", lambda f: [f, ""], lambda f: f.turn == 3))
server(
    "writes-nan",
    "framing.stdout-json",
    replace("idle", lambda f: [f, notification("cost", usd=float("nan"))]),
)
server(
    "writes-latin-1",
    "framing.stdout-utf8",
    raw_stdout(lambda data: [data.replace(b"is not known", b"n\xe9ant")]),
)


def omit_the_last_line_feed():
    """The answer to `shutdown` is the last line, provided that a second one gets none."""
    earlier_shutdowns = itertools.count()
    return (
        raw_stdout(lambda data: [re.sub(rb'("result": ?\{\}\})\n', rb"\1", data)]),
        on_request("shutdown", Line.ignore, lambda _: next(earlier_shutdowns)),
    )


server("omits-the-last-line-feed", "framing.stdout-newline", omit_the_last_line_feed())


async def flood_if_cut_off(kind, turn, prompts):
    while kind == "max-tokens":
        turn.session.emit("tick", {})
        await turn.runtime.listener.keep_pace()


server("floods-after-a-length-stop", "framing.bounded-output", after("agent.Turn.run_step", flood_if_cut_off))


def keep_the_first_line(data):
    pieces = data.split(b"\n")
    del pieces[1:-1]
    return b"\n".join(pieces)


server("reads-one-frame-a-write", "framing.joined-frames", raw_stdin(keep_the_first_line))
server(
    "decodes-each-read",
    "framing.split-frames",
    raw_stdin(lambda data: data if len(data) > 4000 else data.decode(errors="replace").encode()),
)


def end_at_a_short_read():
    """Takes a short read for a whole frame, and drops the rest of its line."""
    is_dropping = False

    def convert(data):
        nonlocal is_dropping
        is_short = len(data) < 8 and b"\r" not in data
        if is_dropping:
            _, line_feed, data = data.partition(b"\n")
            is_dropping = not line_feed
        if is_short and data and not data.endswith(b"\n"):
            is_dropping = True
            return data + b"\n"
        return data

    return raw_stdin(convert)


server("takes-a-read-for-a-frame", "framing.split-frames", end_at_a_short_read())
server(
    "chokes-on-cr",
    "framing.crlf",
    on_line(Line.ignore, lambda line: line.raw is not BLANK and line.data.endswith(b"\r")),
)
server(
    "ends-at-a-blank-line",
    "framing.blank-lines",
    before("server.Server.handle_line", lambda server, data: data.strip() or server.exit.request(0)),
)


def refuse_a_long_line(line):
    if len(line.data) > 2**16:
        line.members.clear()  # so long a line is not parsed, and its id is not known
        line.refuse(INVALID_REQUEST, "a frame may be at most 65,536 bytes")


server("reads-64-kb-lines", "framing.large-frame", on_line(refuse_a_long_line))
server(
    "splits-stdin-on-u2028",
    "framing.unicode-separators",
    raw_stdin(lambda data: data.replace("\u2028".encode(), b"\n")),
)
server(
    "splits-the-stream-on-u2028",
    "framing.unicode-separators",
    model_events(lambda data, _: data.splitlines()[:1]),
)
server(
    "dies-on-bad-json",
    "framing.survives-not-json",
    on_line(die, lambda line: line.raw is NOT_JSON),
    drop("*", has_code(PARSE_ERROR)),
)
server("dies-on-null", "framing.survives-non-object", on_line(die, lambda line: line.raw is None))
server("dies-on-a-batch", "framing.survives-batch", on_line(die, lambda line: isinstance(line.raw, list)))
server(
    "dies-on-bad-utf8",
    "framing.survives-invalid-utf8",
    on_line(die, lambda line: line.raw is NOT_UTF8),
    drop("*", has_code(PARSE_ERROR)),
)
WEDGED_BY_A_SURROGATE = model_request(lambda body: json.dumps(body["messages"], ensure_ascii=False).encode())
server(
    "is-wedged-by-a-surrogate", "framing.survives-surrogate framing.carries-surrogate", WEDGED_BY_A_SURROGATE
)


def replace_surrogates(line):
    blocks = line.params.get("contentBlocks")
    for block in blocks if isinstance(blocks, list) else ():
        if isinstance(block, dict) and isinstance(block.get("text"), str):
            block["text"] = block["text"].encode(errors="replace").decode()


server("replaces-surrogates", "framing.carries-surrogate", on_request("session/prompt", replace_surrogates))

server(
    "dies-on-the-third-turn",
    "rpc.stays-alive",
    before_turn(lambda turn: turn.session.turn == 2 and os._exit(3)),
)
server("dies-in-a-grandchild", "rpc.stays-alive", before_turn(lambda turn: turn.depth == 2 and os._exit(3)))
server("omits-jsonrpc", "rpc.envelope", change("*", lambda f: f.raw.pop("jsonrpc")))
server(
    "sends-a-null-error-with-results",
    "rpc.envelope",
    change("result session/prompt", lambda f: f.raw.update(error=None)),
)
server(
    "sends-errors-as-strings",
    "rpc.envelope",
    change("*", lambda f: f.raw.update(error=f.error["message"]), lambda f: f.error),
)
server(
    "forgets-to-answer-the-fortieth-prompt",
    "rpc.answered",
    drop("result session/prompt", lambda f: f.seen["result session/prompt"] == 40),
)
server("answers-twice", "rpc.answered-once", twice("result session/prompt"))
server(
    "turns-ids-into-strings",
    "rpc.id-echo",
    change("*", lambda f: f.raw.update(id=str(f.raw["id"])), lambda f: "result" in f.raw),
)
server("takes-id-zero-for-none", "rpc.id-echo", on_request("*", Line.ignore, lambda line: line.id == 0))
server(
    "answers-notifications",
    "rpc.silent-on-notification",
    on_line(lambda line: line.refuse(METHOD_NOT_FOUND), lambda line: line.is_notification),
)
server(
    "answers-responses",
    "rpc.silent-on-response",
    on_line(lambda line: line.refuse(INVALID_REQUEST), lambda line: line.is_response),
)
server("accepts-any-method", "rpc.unknown-method", change("*", succeed, has_code(METHOD_NOT_FOUND)))
server("ignores-unknown-methods", "rpc.unknown-method", drop("*", has_code(METHOD_NOT_FOUND)))
server(
    "miscodes-unknown-methods",
    "rpc.unknown-method-code",
    change("*", lambda f: f.error.update(code=INTERNAL_ERROR), has_code(METHOD_NOT_FOUND)),
)
server(
    "miscodes-bad-params",
    "rpc.invalid-params-code",
    change("*", lambda f: f.error.update(code=INTERNAL_ERROR), has_code(INVALID_PARAMS)),
)
server(
    "has-no-version",
    "rpc.result-shape",
    change("result initialize", lambda f: f.raw["result"]["serverInfo"].pop("version")),
)
server(
    "calls-the-message-id-otherwise",
    "rpc.result-shape",
    change(
        "result session/prompt", lambda f: f.raw.update(result={"message_id": f.raw["result"]["messageId"]})
    ),
)


def undo_html_escapes(frame):
    frame.spelling = lambda raw: json.dumps(raw).replace("\\u003c", "<")


server("undoes-html-escapes", "framing.stdout-json", change("*", undo_html_escapes))
