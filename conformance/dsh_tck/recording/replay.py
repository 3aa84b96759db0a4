"""Feeds a file to the rules, with `ledger.at` as the number of the line, and notes what it cannot show."""

from dataclasses import dataclass, field

from dsh_spec import Spec
from dsh_tck.core import wire
from dsh_tck.core.lines import Line
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.recording import layout
from dsh_tck.recording.capture_rules import CaptureRules
from dsh_tck.recording.long_rules import LongRules
from dsh_tck.recording.source import Source


@dataclass
class Replay:
    rules: LongRules
    gaps: list[str] = field(default_factory=list)
    """What the file leaves unjudged, each to follow its name."""


def replay(source: Source, spec: Spec, *, timeout: float, complete: bool) -> Replay:
    result = (
        _Recording(source, spec, timeout).replay(complete)
        if source.is_recording
        else _replay_capture(source, spec, complete)
    )
    result.rules.close()
    return result


class _Recording:
    def __init__(self, source: Source, spec: Spec, timeout: float) -> None:
        self._source, self._timeout = source, timeout
        self._rules = LongRules(spec, sees_client=True)
        self._has_ended = self._client_stopped_reading = False

    def replay(self, complete: bool) -> Replay:
        rules, feed, previous, unended = self._rules, self._rules.feed, b"", b""
        rules.ledger.at = 1
        for _, lines, unended in self._source.batches():  # noqa: B007
            for line in lines:
                parts = line.split(b" ", 2)
                if parts[0] == layout.FROM_SERVER and len(parts) == 3:
                    feed("stdout", parts[2])
                else:
                    self._feed(*self._source.entry(rules.ledger.at + 1, line), previous)
                previous = line
            rules.make_room()
        rules.finish(overdue=complete)
        is_cut = unended or not self._has_ended
        return Replay(rules, ["stops before the server's end, so the rest is not judged"] if is_cut else [])

    def _feed(self, time: float, entry: Line, previous: bytes) -> None:
        rules, ledger = self._rules, self._rules.ledger
        if len(entry.data) > wire.MAX_LINE_BYTES:
            raise self._source.too_long(ledger.at + 1)
        if entry.channel == "stdout-rest" and self._client_stopped_reading:
            ledger.at += 1
            return
        was_closing = ledger.closing
        call = rules.feed(entry.channel, entry.data)
        if isinstance(call, Call) and call.method == "session/prompt" and call.session is not None:
            rules.asked_at[call.session] = ledger.at
        elif entry.channel in ("action", "exit"):
            self._has_ended = self._has_ended or entry.channel == "exit"
            self._client_stopped_reading |= entry.data == layout.STDOUT_CLOSED
        if ledger.closing and not was_closing and previous:
            silence = time - self._source.entry(ledger.at - 1, previous)[0]
            if silence >= self._timeout:
                rules.finish(overdue=True)  # now, since what the server leaves open from here on is free


def _replay_capture(source: Source, spec: Spec, complete: bool) -> Replay:
    rules = CaptureRules(spec)
    ledger, feed, gaps = rules.ledger, rules.feed, []
    ledger.at = last_frame_at = 0
    for first, lines, unended in source.batches():
        if first == 1 and _starts_in_mid_line(lines):
            lines[0] = b""
            gaps.append("starts in the middle of a line, which is not judged")
        if type(wire.parse_or_none(unended)) is dict:  # editors drop the last line feed
            lines.append(unended)
        elif unended.strip():
            gaps.append("ends in the middle of a line, which is not judged")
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
