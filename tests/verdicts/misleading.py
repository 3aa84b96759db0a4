"""Servers whose faults are easy to lay on the wrong requirement. See test_blame.py."""

import json
import re
import threading

from tests.verdicts import side_requests
from tests.verdicts.mutants import prompts, transport  # noqa: F401
from tests.verdicts.servers import SERVERS, server
from tests.verdicts.tampering.frames import change, drop, replace
from tests.verdicts.tampering.incoming import METHOD_NOT_FOUND, on_request
from tests.verdicts.tampering.model import model_deltas, model_request, model_response, model_stream
from tests.verdicts.tampering.overrides import wrap
from tests.verdicts.tampering.process import raw_stdin, raw_stdout

server(
    "drops-a-response-and-joined-frames",
    "framing.joined-frames",
    drop("result session/prompt", lambda f: f.count == 40),
    SERVERS["reads-one-frame-a-write"].tampers,
)


def exclaim(frame):
    for block in frame.data["message"]["content"]:
        if block["type"] == "text":
            block["text"] += "!"


server("exclaims", "message.text", change("assistant/message", exclaim))
server("forgets-to-reason", "message.reasoning", model_deltas(lambda d, _: d.pop("reasoning_content", None)))

UNPARSED = bytearray()


async def through_one_buffer(chunks):
    async for chunk in chunks:
        UNPARSED.extend(chunk)
        ends = [match.end() for match in re.finditer(rb"\r?\n\r?\n", UNPARSED)]
        if ends:
            events = bytes(UNPARSED[: ends[-1]])
            del UNPARSED[: ends[-1]]
            yield events


server("shares-one-stream-buffer", "turn.completed", model_stream(through_one_buffer))


def unless_backed_up(write_line, stdout, line):
    if stdout._backlog < 30_000:
        write_line(stdout, line)


server("drops-frames-when-backed-up", "event.seq-step", wrap("stdio.Stdout.write_line", unless_backed_up))
server("loses-the-end-of-long-writes", "framing.stdout-json", raw_stdout(lambda data: [data[:65536]]))


def around_idle(template):
    def write(write_line, stdout, line):
        for text in template if '"idle"' in line else ["{}"]:
            write_line(stdout, text.replace("{}", line))

    return wrap("stdio.Stdout.write_line", write)


server("colours-idle", "framing.stdout-json", around_idle(["\x1b[0m{}"]))
server("logs-idle-first", "framing.stdout-json", around_idle(["sending {}", "{}"]))
server("logs-idle-afterwards", "framing.stdout-json", around_idle(["{}", "sent {}"]))

SILENCED = set()


def lose_the_turn(frame):
    """As when writing the text raises: the turn's task dies, and its `finally` says idle."""
    if "\\ud83d" in ascii(frame.data):
        SILENCED.add(frame.session)
    return [] if frame.session in SILENCED else [frame]


server("chokes-on-a-surrogate-in-a-reply", "framing.survives-surrogate", replace("event", lose_the_turn))
server(
    "refuses-proto",
    "prompt.accepted",
    on_request(
        "session/prompt", lambda line: line.refuse(), lambda line: "__proto__" in line.params.values()
    ),
)


def to_the_responses_api(original, client, method, url, **options):
    return original(client, method, str(url).replace("/chat/completions", "/responses"), **options)


def speaks_responses():
    import httpx

    original = httpx.AsyncClient.build_request
    httpx.AsyncClient.build_request = lambda *args, **rest: to_the_responses_api(original, *args, **rest)


server("calls-the-responses-api", "", speaks_responses)

for name, method in {
    "wait": "session/wait",
    "resume": "session/resume",
    "set": "session/working-directory/set",
}.items():
    refusal = on_request(method, lambda line: line.refuse(METHOD_NOT_FOUND))
    server(f"has-no-{name}", "", refusal, revision="0.2.1")
server(
    "refuses-every-cap",
    "initialize.accepted",
    on_request("initialize", lambda line: line.refuse(-32602), lambda line: "maxTokens" in line.params),
)


def stop_reading(data):
    if len(data) > 60_000:
        threading.Event().wait()
    return data


server("stops-reading-at-a-large-frame", "framing.large-frame", raw_stdin(stop_reading))
server(
    "labels-only-children-that-have-no-tools",
    "",
    side_requests.children_without_tools,
    side_requests.side_request(
        lambda prompt, real: side_requests.bare(prompt, real) | {"model": "a-small-model"},
        when=side_requests.is_child,
    ),
)


def with_other_arguments(body):
    """Offers the shell with two required texts, of which the second is the command."""
    texts = {name: {"type": "string"} for name in ("folder", "line")}
    body["tools"][0]["function"]["parameters"] = {"properties": texts, "required": list(texts)}


def read_the_line(original, settings, call):
    arguments = json.loads(call["arguments"])
    return original(settings, call | {"arguments": json.dumps({"command": arguments["line"]})})


server(
    "names-its-arguments-otherwise",
    "",
    model_request(with_other_arguments),
    wrap("tools.parse_arguments", read_the_line),
)

FAILED = []
server(
    "strands-queues-and-fails-for-ever",
    "prompt.queue-after-error",
    SERVERS["strands-the-queue-after-an-error"].tampers,
    model_response(
        lambda response: setattr(response, "status_code", 400 if FAILED else response.status_code)
    ),
    change("turn/end", FAILED.append, lambda f: f.outcome == "error"),
)
