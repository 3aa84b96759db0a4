from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    change,
    drop,
    edit,
    insert,
    notification,
    replace,
    twice,
)

BAD_JSON = 'return self.send_error(None, PARSE_ERROR, f"the line is not JSON: {error}")'
NOT_A_REQUEST = 'self.send_error(None, INVALID_REQUEST, "a request is an object with a method and an id")'
SPLIT = 'pieces = data.split(b"\\n")'
DISPATCH = "if method not in self.methods:"

server(
    "logs-on-stdout", "framing.stdout-json", insert("server", "reader = asyncio.", 'os.write(1, b"ready\\n")')
)
server("logs-after-a-tool", "framing.stdout-json", replace("tool/result", lambda f: [f, "tool done"]))
server(
    "says-goodbye",
    "framing.stdout-json",
    insert("server", "if not reader.cancel():", 'os.write(1, b"bye\\n")'),
)
server("writes-blank-lines", "framing.stdout-json", replace("idle", lambda f: [f, ""], lambda f: f.turn == 3))
server(
    "writes-nan",
    "framing.stdout-json",
    replace("idle", lambda f: [f, notification("cost", usd=float("nan"))]),
)
server(
    "writes-latin-1",
    "framing.stdout-utf8",
    edit("stdio", "batch.encode()", 'batch.encode().replace(b"is not known", b"n\\xe9ant")'),
)
server(
    "omits-the-last-line-feed",
    "framing.stdout-newline",
    edit(
        "stdio",
        'self._lines += (line, "\\n")',
        'self._lines += (line, "" if line.endswith(\'"result":{}}\') else "\\n")',
    ),
    insert(
        "server",
        "if method not in self.methods:",
        'if method == "shutdown" and self.exit.code.done(): return',
    ),
)
server(
    "floods-after-a-length-stop",
    "framing.bounded-output",
    insert(
        "agent",
        "if reply.cut_off:",
        'while reply.cut_off: session.emit("tick", {}); await self.runtime.listener.keep_pace()',
    ),
)
server("reads-one-frame-a-write", "framing.joined-frames", edit("stdio", SPLIT, SPLIT + "; del pieces[1:-1]"))
server(
    "decodes-each-read",
    "framing.split-frames",
    edit(
        "stdio",
        SPLIT,
        'pieces = (data if len(data) > 4000 else data.decode(errors="replace").encode()).split(b"\\n")',
    ),
)
server(
    "takes-a-read-for-a-frame",
    "framing.split-frames",
    edit("stdio", "if ended or", "if ended or piece and len(data) < 8 and b'\\r' not in data or"),
)
server(
    "chokes-on-cr",
    "framing.crlf",
    insert("server", "try:\n            frame = decode", 'if line.endswith(b"\\r"): return'),
)
server(
    "ends-at-a-blank-line",
    "framing.blank-lines",
    edit(
        "server",
        "if not line.strip():\n            return None",
        "if not line.strip():\n            return self.exit.request(0)",
    ),
)
server(
    "reads-64-kb-lines",
    "framing.large-frame",
    edit("stdio", "MAX_LINE_BYTES = 32 * 2**20", "MAX_LINE_BYTES = 2**16"),
)
server(
    "splits-stdin-on-u2028",
    "framing.unicode-separators",
    edit("stdio", SPLIT, 'pieces = data.replace("\\u2028".encode(), b"\\n").split(b"\\n")'),
)
server(
    "splits-the-stream-on-u2028",
    "framing.unicode-separators",
    edit("model", "reply.feed(event.data)", "reply.feed(event.data.splitlines()[0])"),
)
server(
    "dies-on-bad-json",
    "framing.survives-not-json",
    edit("server", BAD_JSON, "isinstance(error, UnicodeError) or os._exit(1); return"),
)
server(
    "dies-on-null",
    "framing.survives-non-object",
    insert("server", "match frame:", "if frame is None: os._exit(1)"),
)
server(
    "dies-on-a-batch",
    "framing.survives-batch",
    insert("server", "match frame:", "if isinstance(frame, list): os._exit(1)"),
)
server(
    "dies-on-bad-utf8",
    "framing.survives-invalid-utf8",
    edit("server", BAD_JSON, "isinstance(error, UnicodeError) and os._exit(1); return"),
)
WEDGED_BY_A_SURROGATE = insert(
    "chat",
    "return f'{encode(options)",
    'json.dumps(json.loads(f"[{messages}]"), ensure_ascii=False).encode()',
)
server(
    "is-wedged-by-a-surrogate", "framing.survives-surrogate framing.carries-surrogate", WEDGED_BY_A_SURROGATE
)
server(
    "replaces-surrogates",
    "framing.carries-surrogate",
    edit(
        "params",
        'return {"type": "text", "text": text}',
        'return {"type": "text", "text": text.encode(errors="replace").decode()}',
    ),
)

server(
    "dies-on-the-third-turn",
    "rpc.stays-alive",
    insert("agent", 'prompt = self.session.claim("next-turn")', "if self.session.turn == 3: os._exit(3)"),
)
server(
    "dies-in-a-grandchild",
    "rpc.stays-alive",
    insert("agent", 'prompt = self.session.claim("next-turn")', "if self.depth == 2: os._exit(3)"),
)
server("omits-jsonrpc", "rpc.envelope", change("*", lambda f: f.raw.pop("jsonrpc")))
server(
    "sends-a-null-error-with-results",
    "rpc.envelope",
    change("result session/prompt", lambda f: f.raw.update(error=None)),
)
server(
    "sends-errors-as-strings",
    "rpc.envelope",
    edit("server", '"error": {"code": code, "message": message}', '"error": message'),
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
    edit("server", '{"id": request_id, "result": result}', '{"id": str(request_id), "result": result}'),
)
server("takes-id-zero-for-none", "rpc.id-echo", insert("server", DISPATCH, "if request_id == 0: return"))
server(
    "answers-notifications",
    "rpc.silent-on-notification",
    edit("server", "pass  # The protocol has no", 'self.send_error(None, -32601, "no")  #'),
)
server(
    "answers-responses",
    "rpc.silent-on-response",
    edit("server", "pass  # A stray", 'self.send_error(frame["id"], -32600, "no")  #'),
)
server(
    "accepts-any-method",
    "rpc.unknown-method",
    insert("server", DISPATCH, "if method not in self.methods: return self.send_result(request_id, {})"),
)
server(
    "ignores-unknown-methods",
    "rpc.unknown-method",
    insert("server", DISPATCH, "if method not in self.methods: return"),
)
server(
    "miscodes-unknown-methods",
    "rpc.unknown-method-code",
    edit("server", "request_id, METHOD_NOT_FOUND", "request_id, INTERNAL_ERROR"),
)
server(
    "miscodes-bad-params",
    "rpc.invalid-params-code",
    edit("server", "request_id, INVALID_PARAMS", "request_id, INTERNAL_ERROR"),
)
server("has-no-version", "rpc.result-shape", edit("server", ', "version": "0.0.1"', ""))
server(
    "calls-the-message-id-otherwise", "rpc.result-shape", edit("server", '{"messageId":', '{"message_id":')
)
