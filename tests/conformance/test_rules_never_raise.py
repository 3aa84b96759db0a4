"""No transcript makes a rule raise: real ones are shuffled, cut and spoiled."""

import functools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dsh_spec
from dsh_fake_llm import Reply
from dsh_tck.config.settings import Settings
from dsh_tck.config.setup import Options, Setup
from dsh_tck.config.target import Target
from dsh_tck.core import wire
from dsh_tck.core.lines import Line
from dsh_tck.core.secrets import Masker
from dsh_tck.judge import detection, timeline
from dsh_tck.judge.rules import Rules
from dsh_tck.running.blocking import open_blocking_runner
from dsh_tck.running.play import playing
from dsh_tck.scenarios import Scenario
from dsh_tck.scenarios.verifiers import REFUSAL, UNKNOWN_TOOL
from tests.kit import REFERENCE

WORDS = [
    "",
    "s2",
    "r3",
    "idle",
    "running",
    "turn/end",
    "tool/result",
    "session.event",
    "user",
    "error",
    "\ud83d",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**20) | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "id", "kind"]), inner)
    ),
    max_leaves=4,
)
OTHER_ENTRIES = st.sampled_from(
    [("action", b"SIGTERM"), ("action", b"stdin closed"), ("exit", b"-9")]
) | st.tuples(st.sampled_from(["stdin", "stdout", "stdout-rest"]), st.binary(max_size=8))


async def eventful(server):
    session = server.session()
    child = session.tools.delegate(Reply(calls=[UNKNOWN_TOOL]), Reply("Child.", reasoning="Hm."))
    await session.send(Reply(["a", "b"], calls=[child, UNKNOWN_TOOL]), Reply("Done."))
    await session.send(REFUSAL)
    await session.settled()


@functools.cache
def real_transcript(revision):
    async def record():
        async with playing(runner.context, Scenario("eventful", "", (), eventful)) as play:
            await play.steps()
            await play.clean_up()
        assert not play.outcome().findings
        return [entry.what for entry in play.judge.entries if isinstance(entry.what, Line)]

    target = Target((*REFERENCE, "--revision", revision))
    setup = Setup(Options(), Settings(target), target, dsh_spec.load(revision), strict=False, baseline=None)
    with open_blocking_runner(setup) as runner:
        return runner.call(record)


def spoiled(data, line):
    root = holder = wire.parse_or_none(line)
    while isinstance(holder, dict | list) and holder:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 5)) == 0:
            if data.draw(st.booleans()):
                holder[key] = data.draw(VALUES)
            else:
                del holder[key]
            return json.dumps(root).encode()
        holder = holder[key]
    return line


@pytest.mark.parametrize("revision", ["0.1.0", "0.2.1"])
@settings(max_examples=150)
@given(data=st.data())
def test_no_transcript_makes_a_rule_raise(revision, data):
    entries = list(real_transcript(revision))
    places = st.integers(0, len(entries) - 1)
    for _ in range(data.draw(st.integers(1, 25))):
        here, there = data.draw(places), data.draw(places)
        match data.draw(st.sampled_from(["spoil", "spoil", "spoil", "swap", "copy", "other"])):
            case "spoil":
                entries[here] = entries[here][0], spoiled(data, entries[here][1])
            case "swap":
                entries[here], entries[there] = entries[there], entries[here]
            case "copy":
                entries[here] = entries[there]
            case _:
                entries[here] = data.draw(OTHER_ENTRIES)
    judge = Rules(dsh_spec.load(revision), sees_client=data.draw(st.booleans()), keep_turns=True)
    for at, (channel, line) in enumerate(entries):
        judge.feed(channel, line)
        detection.evidence_in(wire.parse_or_none(line))
        timeline.line_row(Line(channel, line), at, 0, 1, Masker({}))
    judge.finish(data.draw(st.sampled_from([-1, judge.ledger.at])))
    for finding in judge.ledger.findings:
        assert finding.requirement in dsh_spec.catalogue()
        assert 0 <= finding.at < len(entries)
