"""Servers that behave as badly as they can: from their first byte, or once the preflight has trusted them."""

import random

from tests.verdicts.servers import server
from tests.verdicts.tampering import always, change, insert

FRAME = '{"jsonrpc":"2.0","method":"session.event","params":{"sessionId":"s%d","event":{"type":"x","seq":0,"time":1800000000000,"data":{}}}}'
SLEEP = "time.sleep(600)"
DETACH = "if not os.fork(): os.setsid(); time.sleep(600); os._exit(0)"
WRONG_VALUES = (None, True, -1, 1.5, 10**30, "", "\ud83d\x1b[2J", [], [None], {}, {"type": []})

# What each does, and the requirement under which it is reported.
MISBEHAVIOUR = {
    "says-nothing": (SLEEP, None),
    "ignores-sigterm": (f"signal.signal(signal.SIGTERM, signal.SIG_IGN); {SLEEP}", None),
    "writes-one-endless-line": ("while True: os.write(1, b'x' * 65536)", "framing.bounded-output"),
    "floods-frames": (f"while True: os.write(1, (b'{FRAME}\\n' % 0) * 500)", "framing.bounded-output"),
    "floods-sessions": (f"for n in range(10**9): os.write(1, b'{FRAME}\\n' % n)", "framing.bounded-output"),
    "floods-requests": (
        'while True: os.write(1, b\'{"jsonrpc":"2.0","id":1,"method":"ask"}\\n\' * 500)',
        "framing.bounded-output",
    ),
    "floods-large-lines": (
        "while True: os.write(1, b'[' + b'{},' * 2**20 + b'0]\\n')",
        "framing.bounded-output",
    ),
    "floods-stderr": ("while True: os.write(2, b'x' * 65536)", None),
    "writes-binary": (f"os.write(1, bytes(range(256)) * 99); {SLEEP}", "framing.stdout-utf8"),
    "writes-nan": (f'os.write(1, b\'{{"jsonrpc":"2.0","id":NaN}}\\n\'); {SLEEP}', "framing.stdout-json"),
    "repeats-keys": (
        f'os.write(1, b\'{{"id":"a","id":"b","result":1,"result":2}}\\n\'); {SLEEP}',
        "rpc.envelope",
    ),
    "nests-deeply": (
        f"os.write(1, b'{{\"a\":' * 100_000 + b'1' + b'}}' * 100_000 + b'\\n'); {SLEEP}",
        "framing.stdout-json",
    ),
    "closes-stdout": (f"os.close(1); {SLEEP}", "rpc.stays-alive"),
    "leaves-a-child-on-the-pipes": (f"{DETACH}\nos._exit(0)", "rpc.stays-alive"),
    "dies-in-mid-frame": (
        'os.write(1, b\'{"jsonrpc":"2.0","me\'); os.kill(os.getpid(), 9)',
        "rpc.stays-alive",
    ),
}

for name, (code, requirement) in MISBEHAVIOUR.items():
    server(f"{name}-at-once", requirement or "rpc.answered", insert("server", "reader = asyncio.", code))
    later = "if method == 'session/prompt' and any(s.turn for s in self.runtime.sessions.values()):\n    "
    tamper = insert("server", "if method not in self.methods:", later + code.replace("\n", "\n    "))
    server(f"{name}-later", requirement or "rpc.answered", tamper)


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
