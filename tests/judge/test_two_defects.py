"""With any two defects together, no requirement that either breaks alone is passed."""

import re
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dsh_tck.core.transcript_file import Transcript
from dsh_tck.judge.outcome import Outcome
from tests.judge.stored import PAIRS, Run, judged, parsed, spec_of, wrong_run
from tests.judge.tampers import defects_of, injected


def beside_everything(run, spec, party="server"):
    """The statuses, where the rest of the run is right and exercises every requirement."""
    rest = Outcome("the-rest", "", exercised=frozenset(spec.requirements))
    return Run.joined(run, Run([rest], [])).statuses(spec, party)


def with_status(status, statuses):
    return {name for name, its_status in statuses.items() if its_status == status}


# Two mutants


def as_one_server(first, second):
    """A run plays a scenario once in each way, so where both have played it, it shows the faults of both."""
    outcomes = {(outcome.id, outcome.is_shared): outcome for outcome in first.reported}
    for outcome in second.reported:
        if other := outcomes.get((outcome.id, outcome.is_shared)):
            outcome = replace(
                outcome if other.status == "pass" else other,
                findings=[*other.findings, *outcome.findings],
                not_judged=other.not_judged | outcome.not_judged,
            )
        outcomes[outcome.id, outcome.is_shared] = outcome
    return Run(list(outcomes.values()), first.controls + second.controls)


def passed_with_two_mutants(first, second):
    spec = spec_of(first.revision)
    run = as_one_server(wrong_run(first.requirement), wrong_run(second.requirement))
    return with_status("pass", beside_everything(run, spec, first.party)) & {
        first.requirement,
        second.requirement,
    }


@st.composite
def two_mutants(draw):
    first = draw(st.sampled_from(list(PAIRS.values())))
    known = spec_of(first.revision).requirements
    return first, draw(
        st.sampled_from([p for p in PAIRS.values() if p.party == first.party and p.requirement in known])
    )


@settings(max_examples=200)
@given(two_mutants())
def test_two_mutants_weighed_as_one_run(mutants):
    assert passed_with_two_mutants(*mutants) == set()


# Two defects in one transcript

RIGHT = [
    *(
        f"right/0.1.0-server/{scenario}"
        for scenario in (
            *("message.reasoning", "session.history", "queue.in-order", "initialize.max-tokens-forwarded"),
            *("tool.shell", "tool.unknown", "model.retry-reset-in-mid-stream", "subagent.one-child"),
        )
    ),
    "right/0.1.5-server/message.stream-adds-up",
]

REMOVES_EVIDENCE = {
    # A reply that fails or is cut off is no longer one that the frames or the history can be wrong about.
    r"reply (a truncated|another stop)": (
        r"turn\.(completed|max-tokens)|message\.|model\.|tool\.|session\.history|subagent\."
    ),
    # A turn that now ends with an error is right about a reply that failed.
    r"alter turn/end \S+reason\.kind": r"model\.failure-is-error",
    # Deltas are held against their message, and a claim and a receipt's text against the receipt and its id.
    r"(drop|cut|alter) assistant/message": r"message\.(deltas-add-up|stream-adds-up)",
    r"(drop|cut|alter) agent/inbox/spliced": r"prompt\.(claim|verbatim-receipt)",
    r"(drop|cut|alter) response": r"prompt\.(receipt|verbatim-receipt)",
    # A status is wrong only beside the other statuses.
    r"(drop|cut|alter|swap) .*session\.status": r"status\.(alternates|idle-at-end|running-before-turn)",
    # A gap shows only between two events.
    r"(drop|cut) \w+/|alter \w+/\S+ (method|params\.sessionId|params\.event\.seq)": r"event\.seq-step",
    # A session that nothing introduced is taken for a child only after a tool has run.
    r"(drop|cut|alter|swap) .*tool/result": r"subagent\.started-first",
}
"""For a second defect, the requirements that the transcript may then no longer show to be broken."""


@cache
def defects_in(name):
    _, [(entries, _)] = parsed(name)
    return defects_of(entries)


def judged_with(name, *defects):
    spec, [(entries, _)] = parsed(name)
    preflight = judged(name.rpartition("/")[0] + "/preflight")
    run = Run.of(spec, [Transcript(injected(entries, *defects))])
    return beside_everything(Run.joined(preflight, run), spec)


def still_shown(requirements, second):
    what = f"{second.kind} {second.detail}"
    gone = [pattern for defect, pattern in REMOVES_EVIDENCE.items() if re.match(defect, what)]
    return {name for name in requirements if not any(re.match(pattern, name) for pattern in gone)}


def passed_with_two_defects(name, first, second):
    broken = still_shown(with_status("fail", judged_with(name, first)), second)
    broken |= still_shown(with_status("fail", judged_with(name, second)), first)
    return broken & with_status("pass", judged_with(name, first, second))


@st.composite
def two_defects(draw):
    name = draw(st.sampled_from(RIGHT))
    by_kind = st.sampled_from(list(defects_in(name).values())).flatmap(st.sampled_from)
    first, second = draw(by_kind), draw(by_kind)
    assume(not first.edits.keys() & second.edits.keys())  # else one would overwrite the other
    return name, first, second


@settings(max_examples=200)
@given(two_defects())
def test_two_defects_in_one_transcript(case):
    assert passed_with_two_defects(*case) == set()


def last(name, description):
    defects = [defect for of_a_kind in defects_in(name).values() for defect in of_a_kind]
    return [defect for defect in defects if f"{defect.kind} {defect.detail}" == description][-1]


TEXT = "alter assistant/message params.event.data.message.content.{}.text"
ENDING = "alter turn/end params.event.data.reason.kind"


@pytest.mark.parametrize(
    ("scenario", "hidden", "defect", "in_front"),
    [
        ("session.history", "message.text", "reply another text", ENDING),
        ("session.history", "message.text", "reply another text", "repeat user/message"),
        ("message.reasoning", "message.text", TEXT.format(1), "reply another reasoning"),
        ("tool.shell", "turn.completed", ENDING, "drop tool/call"),
        ("tool.shell", "tool.results-to-model", "request no tool", "drop tool/result"),
        ("message.reasoning", "step.closed", "alter step/end params.event.type", "drop turn/end"),
    ],
)
def test_a_defect_behind_another_leaves_its_requirement_untested(scenario, hidden, defect, in_front):
    name = f"right/0.1.0-server/{scenario}"
    defect, in_front = last(name, defect), last(name, in_front)
    assert judged_with(name, defect)[hidden] == "fail"
    assert judged_with(name, defect, in_front)[hidden] == "untested"


def test_a_finding_leaves_passed_what_still_holds_behind_it():
    name = "right/0.1.0-server/tool.shell"
    statuses = judged_with(name, last(name, "reply another stop"))
    assert with_status("fail", statuses) == {"turn.max-tokens"}
    assert with_status("untested", statuses) == {"message.chunks-agree"}  # the finish chunk is wrong too


def test_a_broken_should_leaves_nothing_untested():
    for pair in PAIRS.values():
        spec = spec_of(pair.revision)
        statuses = beside_everything(wrong_run(pair.requirement), spec, pair.party)
        if all(spec.requirements[name].level == "SHOULD" for name in with_status("fail", statuses)):
            assert with_status("untested", statuses) == set(), pair


@pytest.mark.parametrize(
    ("stimulus", "symptom"),
    [("resume.continues", "session.history"), ("tool.repeated-ids", "tool.one-result")],
)
def test_a_general_fault_does_not_pass_a_stimulus_that_has_the_same_symptom(stimulus, symptom):
    assert passed_with_two_mutants(PAIRS[stimulus], PAIRS[symptom]) == set()
