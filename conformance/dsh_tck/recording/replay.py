"""Feeds a file to the rules, with `ledger.at` as the number of the line, and notes what it cannot show."""

from collections import deque
from dataclasses import dataclass, field

from dsh_spec import Spec
from dsh_tck.core import wire
from dsh_tck.core.lines import STDIN_CLOSED, Line
from dsh_tck.drive.server import SHUTDOWN_SECONDS
from dsh_tck.judge.rules.damaged import is_no_frame
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.recording import layout
from dsh_tck.recording.capture_rules import CaptureRules
from dsh_tck.recording.log_rules import LogRules
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.open_ends import judge_open_turns, judge_stalled_turns
from dsh_tck.recording.source import Source

REQUIREMENT_OF_ACTION = {
    STDIN_CLOSED: "exit.on-eof",
    b"SIGTERM": "exit.on-sigterm",
    b"SIGINT": "exit.on-sigint",
}
TORN = "ends in the middle of a line, which is not judged"
PAUSE_SECONDS = 1
"""Under `--complete`, a client that pauses this long has given the server time to answer."""


@dataclass
class Replay:
    rules: LongRules
    gaps: list[str] = field(default_factory=list)
    """What the file leaves unjudged, each to follow its name."""


def replay(source: Source, spec: Spec, *, timeout: float, complete: bool) -> Replay:
    if source.is_recording:
        result = _Recording(source, spec, timeout, complete).replay()
    elif source.log is not None:
        result = _replay_log(source, LogRules(spec, source.name, source.log.session), complete)
    else:
        result = _replay_capture(source, spec, complete)
    result.rules.close()
    return result


class _Clock:
    """Knows the last line that is at least a timeout old."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self.waited = timeout, -1
        self._steps: deque[tuple[float, int]] = deque()
        """The recent times, each with the first line that has it."""

    def advance(self, time: float, at: int) -> None:
        steps = self._steps
        if not steps or time > steps[-1][0]:
            steps.append((time, at))
        while len(steps) > 1 and time - steps[0][0] >= self._timeout:
            steps.popleft()
            self.waited = steps[0][1] - 1


class _Recording:
    def __init__(self, source: Source, spec: Spec, timeout: float, complete: bool) -> None:
        self._source, self._timeout, self._complete = source, timeout, complete
        self._rules, self._clock = LongRules(spec, sees_client=True), _Clock(timeout)
        self._has_acted = self._client_stopped_reading = False
        self._ending: tuple[float, int, Call | bytes] | None = None
        """When, where and how the client first asked the server to end."""
        self._had_time = -1
        """The line before the client's last lines in a row. The server may drop those if they end it."""
        self._row_ends = 0.0

    def replay(self) -> Replay:
        rules, feed, stamp, unended = self._rules, self._rules.feed, b"", b""
        rules.ledger.at = self._source.header_line
        for _, lines, unended in self._source.batches():  # noqa: B007
            for line in lines:
                parts = line.split(b" ", 2)
                if parts[0] == layout.FROM_SERVER and len(parts) == 3 and parts[1] == stamp:
                    feed("stdout", parts[2])
                elif line.strip():
                    self._feed(*self._source.entry(rules.ledger.at + 1, line))
                    stamp = parts[1] if parts[0] == layout.FROM_SERVER else b""
                else:
                    rules.ledger.at += 1
            rules.make_room()
        self._finish()
        is_cut = unended.strip() or rules.exit_code is None
        return Replay(rules, ["stops before the server's end, so the rest is not judged"] if is_cut else [])

    def _feed(self, time: float, entry: Line) -> None:
        rules, ledger = self._rules, self._rules.ledger
        if len(entry.data) > wire.MAX_LINE_BYTES:
            raise self._source.too_long(ledger.at + 1)
        self._clock.advance(time, ledger.at + 1)
        if entry.channel == "stdout-rest" and self._client_stopped_reading:
            ledger.at += 1
            return
        was_closing = ledger.closing
        if not was_closing:
            self._had_time = ledger.at if time >= self._row_ends else self._had_time
            self._row_ends = time if entry.channel == "stdout" else time + PAUSE_SECONDS
        call = rules.feed(entry.channel, entry.data)
        if isinstance(call, Call) and call.method == "session/prompt" and call.session is not None:
            rules.asked_at[call.session] = ledger.at
        if ledger.closing and not was_closing:
            self._ending = time, ledger.at, call if isinstance(call, Call) else entry.data
            self._judge_waits(self._clock.waited)  # now, since what is left open from here on is free
        elif entry.channel == "action":
            self._judge_ending(time)
        self._has_acted |= entry.channel == "action"
        self._client_stopped_reading |= entry == ("action", layout.STDOUT_CLOSED)

    def _judge_waits(self, waited: int) -> None:
        if waited >= 0:
            self._rules.finish(waited)
            judge_stalled_turns(self._rules, waited, complete=self._complete)

    def _judge_ending(self, now: float) -> None:
        """The client has to try another way of ending the server."""
        assert self._ending is not None
        time, at, how = self._ending
        if now - time < max(self._timeout, SHUTDOWN_SECONDS) or self._rules.exit_code is not None:
            return
        requirement, expected = None, "the process to exit"
        if not isinstance(how, Call):
            requirement = REQUIREMENT_OF_ACTION.get(how)
        elif how.response is not None:
            requirement = "shutdown.exits"
        elif not how.shares_its_id:
            requirement, expected = "shutdown.answered", "the result {}"
        if requirement:
            self._rules.ledger.report(None, requirement, expected, f"none after {now - time:.0f} s", at)

    def _finish(self) -> None:
        rules, ledger = self._rules, self._rules.ledger
        if not ledger.closing and rules.exit_code is None:
            self._judge_waits(self._clock.waited)
        if self._complete and (ledger.closing or rules.exit_code is None):  # a crash explains an open turn
            judge_open_turns(rules, was_ended=ledger.closing)
        for call in rules.calls.pending.values() if self._complete and not self._has_acted else ():
            if call.method == "shutdown" and rules.exit_code is None:
                ledger.report(None, "shutdown.answered", "the result {}", "none", call.at)
        had_time = self._had_time if ledger.closing else ledger.at
        rules.finish(had_time if self._complete else -1)


def _replay_log(source: Source, rules: LogRules, complete: bool) -> Replay:
    for at, line in source.numbered_lines():
        rules.ledger.at = at - 1
        rules.feed("stdout", line)
    rules.finish_log(complete=complete)
    return Replay(rules, [TORN] if source.is_torn else [])


def _replay_capture(source: Source, spec: Spec, complete: bool) -> Replay:
    rules = CaptureRules(spec)
    ledger, feed, gaps = rules.ledger, rules.feed, []
    ledger.at = last_frame_at = 0
    for first, lines, unended in source.batches():
        if first == 1 and not complete and _starts_in_mid_line(lines):
            lines[0] = b""
            gaps.append("starts in the middle of a line, which is not judged")
        # Editors drop the last line feed. Only the start of a frame may be the work of a cut.
        if unended and (complete or is_no_frame(unended) or wire.parse_or_none(unended) is not None):
            lines.append(unended)
        elif unended.strip():
            gaps.append(TORN)
        for line in lines:
            if line and not line.isspace():
                feed("stdout", line)
                last_frame_at = ledger.at
            else:
                ledger.at += 1
        rules.make_room()
    rules.finish_capture(shut_down=rules.empty_result_at == last_frame_at, complete=complete)
    ledger.exercised.discard("framing.stdout-newline")
    if rules.unfollowed_frames:
        gaps.append(
            f"starts in mid-session, so the order of {rules.unfollowed_frames:,} frames is not judged"
        )
    if rules.receipts.missing and not ledger.has(None, "prompt.receipt"):
        gaps.append(
            f"lacks the receipt of {len(rules.receipts.missing):,} prompts, which a cut may have taken"
        )
        ledger.exercised.discard("prompt.receipt")
    return Replay(rules, gaps)


def _starts_in_mid_line(lines: list[bytes]) -> bool:
    """Tells the tail of a frame from a banner, which is the server's fault."""
    if not lines or not lines[0].endswith(b"}") or wire.parse_or_none(lines[0]) is not None:
        return False
    following = wire.parse_or_none(lines[1]) if lines[1:] else None
    return wire.member(following, "result", "serverInfo") is None
