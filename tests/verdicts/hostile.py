"""Servers that behave as badly as they can: from their first byte, or once the preflight has trusted them."""

import os
import random
import signal
import time

from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change
from tests.verdicts.tampering.incoming import always
from tests.verdicts.tampering.overrides import before
from tests.verdicts.tampering.process import when_ready

FRAME = (
    b'{"jsonrpc":"2.0","method":"session.event","params":{"sessionId":"s%d",'
    b'"event":{"type":"x","seq":0,"time":1800000000000,"data":{}}}}\n'
)
WRONG_VALUES = (None, True, -1, 1.5, 10**30, "", "\ud83d\x1b[2J", [], [None], {}, {"type": []})


def sleep():
    time.sleep(600)


def ignore_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sleep()


def flood(data, fd=1):
    while True:
        os.write(fd, data)


def flood_sessions():
    for number in range(10**9):
        os.write(1, FRAME % number)


def write_and_sleep(data):
    os.write(1, data)
    sleep()


def close_stdout():
    os.close(1)
    sleep()


def leave_a_child():
    if not os.fork():
        os.setsid()
        sleep()
    os._exit(0)


def die_in_mid_frame():
    os.write(1, b'{"jsonrpc":"2.0","me')
    os.kill(os.getpid(), signal.SIGKILL)


# What each does, and the requirement under which it is reported.
MISBEHAVIOUR = {
    "says-nothing": (sleep, "rpc.answered"),
    "ignores-sigterm": (ignore_sigterm, "rpc.answered"),
    "writes-one-endless-line": (lambda: flood(b"x" * 65536), "framing.bounded-output"),
    "floods-frames": (lambda: flood(FRAME % 0 * 500), "framing.bounded-output"),
    "floods-sessions": (flood_sessions, "framing.bounded-output"),
    "floods-requests": (
        lambda: flood(b'{"jsonrpc":"2.0","id":1,"method":"ask"}\n' * 500),
        "framing.bounded-output",
    ),
    "floods-large-lines": (lambda: flood(b"[" + b"{}," * 2**20 + b"0]\n"), "framing.bounded-output"),
    "floods-stderr": (lambda: flood(b"x" * 65536, fd=2), "rpc.answered"),
    "writes-binary": (lambda: write_and_sleep(bytes(range(256)) * 99), "framing.stdout-utf8"),
    "writes-nan": (lambda: write_and_sleep(b'{"jsonrpc":"2.0","id":NaN}\n'), "framing.stdout-json"),
    "repeats-keys": (lambda: write_and_sleep(b'{"id":"a","id":"b","result":1,"result":2}\n'), "rpc.envelope"),
    "nests-deeply": (
        lambda: write_and_sleep(b'{"a":' * 100_000 + b"1" + b"}" * 100_000 + b"\n"),
        "framing.stdout-json",
    ),
    "closes-stdout": (close_stdout, "rpc.stays-alive"),
    "leaves-a-child-on-the-pipes": (leave_a_child, "rpc.stays-alive"),
    "dies-in-mid-frame": (die_in_mid_frame, "rpc.stays-alive"),
}


def after_a_turn(action):
    """Calls `action()` at the first prompt that comes when some session has started a turn."""

    def apply(server, request_id, method, params):
        if method == "session/prompt" and any(session.turn for session in server.runtime.sessions.values()):
            action()

    return before("server.Server.handle_request", apply)


for name, (action, requirement) in MISBEHAVIOUR.items():
    server(f"{name}-at-once", requirement, when_ready(action))
    server(f"{name}-later", requirement, after_a_turn(action))


def spoil(frame, chance=random.Random(1)):  # noqa: B008
    """Gives one member, at any depth, a value of another type."""
    holder = frame.raw
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or chance.random() < 0.15:
            break
        holder = holder[key]
    if key != "sessionId" and holder is not frame.raw:  # a frame that goes astray only costs a timeout
        holder[key] = chance.choice(WRONG_VALUES)


SPOILERS = {"always": always, "after-the-preflight": lambda f: not f.is_first_session and f.count % 3 == 0}
for name, when in SPOILERS.items():
    server(f"mistypes-members-{name}", "event.shape", change("*", spoil, when))
