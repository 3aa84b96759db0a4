"""Makes up correct traffic of revision 0.1.0, of any length, as (mark, frame) pairs."""

import json
from collections import Counter

TIME = 1767225600000


def request(number, method, **params):
    return ">", {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def result(number, **members):
    return "<", {"jsonrpc": "2.0", "id": number, "result": members}


def notification(method, **params):
    return "<", {"jsonrpc": "2.0", "method": method, "params": params}


def session_traffic(sessions, deltas=2):
    """A handshake, one turn for each of `sessions`, and a shutdown."""
    yield request(0, "initialize", cwd="/", provider="deepseek-official", model="m")
    yield result(0, serverInfo={"name": "deepseek-harness-sdk-runtime", "version": "0.0.1"})
    seqs, turns = Counter(), Counter()
    for number, session in enumerate(sessions, 1):
        turns[session] += 1
        yield from _turn(number, session, turns[session], seqs, deltas)
    yield request(-1, "shutdown")
    yield result(-1)


def _turn(number, session, turn, seqs, deltas):
    def event(kind, data, **members):
        seqs[session] += 1
        body = {"type": kind, "seq": seqs[session] - 1, "time": TIME + number, "data": data, **members}
        return notification("session.event", sessionId=session, event=body)

    blocks, step = [{"type": "text", "text": f"Prompt {number}"}], {"turn": turn, "step": 1}
    prompt = {"id": f"{number:036}", "role": "user", "content": blocks, "source": {"kind": "user"}}
    answer = {
        "id": f"answer-{number}",
        "role": "assistant",
        "content": [{"type": "text", "text": "word " * deltas}],
        "source": {"kind": "model", "provider": "deepseek-official", "model": "m"},
    }
    splice = {"target": "next-turn", "start": 0}
    yield request(number, "session/prompt", sessionId=session, contentBlocks=blocks)
    yield event("agent/inbox/spliced", splice | {"inserted": [prompt]})
    yield notification("session.status", sessionId=session, status="running")
    yield result(number, messageId=prompt["id"])
    yield event("turn/start", {"turn": turn})
    yield event("agent/inbox/spliced", splice | {"removedCount": 1, "inserted": []})
    yield event("step/start", step)
    yield event("user/message", prompt, surfaceOp="append")
    for _ in range(deltas):
        yield event("assistant/chunk", step | {"chunk": {"type": "text-delta", "index": 0, "text": "word "}})
    yield event("assistant/message", step | {"message": answer}, surfaceOp="append")
    yield event("step/end", step)
    yield event("turn/end", {"turn": turn, "reason": {"kind": "completed"}})
    yield notification("session.status", sessionId=session, status="idle")


def _encoded(frame):
    return json.dumps(frame, separators=(",", ":")).encode()


def recording_lines(traffic):
    yield b"dsh-tck recording 1\n"
    for mark, frame in traffic:
        yield b"%b 0.100 %b\n" % (mark.encode(), _encoded(frame))
    yield b"= 0.200 0\n"


def capture_lines(traffic):
    return (_encoded(frame) + b"\n" for mark, frame in traffic if mark == "<")
