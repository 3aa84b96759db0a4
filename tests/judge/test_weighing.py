"""Causes, company and statuses, with outcomes that are made up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dsh_spec
from dsh_tck.core.findings import Finding
from dsh_tck.judge.causes import blames_a_stimulus, weigh
from dsh_tck.judge.company import ONLY_IN_COMPANY
from dsh_tck.judge.outcome import DESELECTED, PREFLIGHT, SHARED_PROCESS, STOPPED, Outcome
from dsh_tck.verdict.statuses import requirement_results

REQUIREMENTS = dsh_spec.load("0.1.0").requirements
EVERYTHING = Outcome("everything", "", exercised=frozenset(REQUIREMENTS))
MUST_STIMULUS, SHOULD_STIMULUS, JOINED = "framing.crlf", "session.odd-id", "framing.joined-frames"


def found(requirement, **members):
    return Finding(requirement, "expected", "actual", 0, **members)


def outcome(name, *findings, **members):
    findings = [found(finding) if isinstance(finding, str) else finding for finding in findings]
    return Outcome(name, "", findings=findings, **members)


def stopped(name, *findings, **members):
    return outcome(name, *findings, status="untested", reason=STOPPED, **members)


def crash(**members):
    return found("rpc.stays-alive", symptom="fatal", **members)


def blame(*outcomes, controls=()):
    """For each scenario that has any, its findings and its consequences as `requirement < cause`."""
    return {
        o.id: {f.requirement for f in o.findings} | {f"{f.requirement} < {f.cause}" for f in o.consequences}
        for o in weigh(outcomes, REQUIREMENTS, controls)
        if o.findings or o.consequences
    }


def results(*outcomes, is_custom=False):
    weighed = weigh(outcomes, REQUIREMENTS)
    return {r.id: r for r in requirement_results(REQUIREMENTS, weighed, is_custom=is_custom)}


def not_passed(*outcomes):
    """Beside a scenario that exercises everything."""
    return {name: r.status for name, r in results(EVERYTHING, *outcomes).items() if r.status != "pass"}


# Stimuli


def test_a_stimulus_takes_the_blame_and_what_it_broke_is_untested():
    run = outcome("a", found("message.text", stimulus=MUST_STIMULUS))
    assert blame(run) == {"a": {MUST_STIMULUS, f"message.text < {MUST_STIMULUS}"}}
    assert blames_a_stimulus(*weigh([run], REQUIREMENTS)) == {"message.text"}
    assert not_passed(run) == {MUST_STIMULUS: "fail", "message.text": "untested"}
    assert MUST_STIMULUS in results(run)["message.text"].reason


def test_the_stimulus_of_a_should_is_an_exception_to_the_musts():
    run = stopped("a", crash(stimulus=SHOULD_STIMULUS), requirements=[SHOULD_STIMULUS, "rpc.stays-alive"])
    assert not_passed(run) == {SHOULD_STIMULUS: "fail"}
    assert [finding.level for finding in weigh([run], REQUIREMENTS)[0].findings] == ["SHOULD"]


def test_a_broken_should_is_not_made_a_must_by_a_stimulus():
    assert blame(outcome("a", found("prompt.claim", stimulus=MUST_STIMULUS))) == {"a": {"prompt.claim"}}


def test_a_refused_session_is_not_one_that_was_confused_with_another():
    run = outcome("a", found("prompt.accepted", stimulus="session.isolation"))
    assert blame(run) == {"a": {"prompt.accepted"}}


@pytest.mark.parametrize("stimulus", [MUST_STIMULUS, SHOULD_STIMULUS])
def test_a_fault_that_also_comes_plainly_is_not_laid_on_a_stimulus(stimulus):
    run, plain = outcome("a", found("message.text", stimulus=stimulus)), outcome("b", "message.text")
    assert blame(run, plain) == {"a": {"message.text"}, "b": {"message.text"}}
    assert blame(run, controls=[plain]) == {"a": {"message.text"}}


def test_another_fault_in_a_control_changes_nothing_and_is_not_reported():
    run = outcome("a", found("message.text", stimulus=MUST_STIMULUS))
    assert blame(run, controls=[outcome("b", "turn.numbering")]) == blame(run)


def test_a_requirement_of_another_revision_is_not_reported():
    assert blame(outcome("a", "resume.unknown")) == {}


# Causes


def test_a_consequence_names_the_root_of_its_causes():
    run = outcome("a", "message.streams-live", "message.deltas-add-up", "message.text", "session.isolation")
    following = ("message.streams-live", "message.deltas-add-up", "message.text")
    assert blame(run) == {"a": {"session.isolation", *(f"{name} < session.isolation" for name in following)}}
    assert not_passed(run) == {"session.isolation": "fail"} | dict.fromkeys(following, "untested")


def test_a_finding_explains_none_in_another_scenario():
    run = outcome("a", "message.text"), outcome("b", "message.deltas-add-up")
    assert not_passed(*run) == {"message.text": "fail", "message.deltas-add-up": "fail"}


def test_what_follows_from_a_stimulus_in_two_steps_names_the_stimulus():
    run = outcome("a", found("message.text", stimulus=MUST_STIMULUS), "message.deltas-add-up")
    assert f"message.deltas-add-up < {MUST_STIMULUS}" in blame(run)["a"]


def test_a_finding_of_the_clean_up_counts_only_if_no_scenario_shows_the_same():
    cleaning = outcome("a", found("shutdown.exit-code", incidental=True))
    assert blame(cleaning) == {"a": {"shutdown.exit-code"}}
    assert blame(cleaning, outcome("b", "shutdown.exit-code")) == {"b": {"shutdown.exit-code"}}


def test_a_finding_of_the_clean_up_does_not_clear_a_stimulus():
    run = outcome("a", crash(stimulus=MUST_STIMULUS)), outcome("b", crash(incidental=True))
    assert MUST_STIMULUS in blame(*run)["a"]


# Lost frames

GAP = found("event.seq-step", symptom="gap", session="s")
DAMAGED = found("framing.stdout-json", symptom="damaged-line")


@pytest.mark.parametrize("loss", [GAP, DAMAGED], ids=lambda loss: loss.symptom)
def test_a_lost_frame_explains_what_is_missing_but_not_what_is_wrong(loss):
    run = outcome("a", loss, found("step.closed", session="s"), found("event.shape", session="s"))
    assert blame(run) == {"a": {loss.requirement, f"step.closed < {loss.requirement}", "event.shape"}}
    assert not_passed(run)["step.closed"] == "untested"


def test_a_damaged_line_explains_the_gap_that_it_leaves():
    expected = {"framing.stdout-json", "event.seq-step < framing.stdout-json"}
    assert blame(outcome("a", GAP, DAMAGED)) == {"a": expected}


def test_a_gap_with_nothing_missing_in_its_session_is_a_miscount():
    run = outcome("a", GAP, found("step.closed", session="another"))
    assert blame(run) == {"a": {"event.seq-step", "step.closed"}}


def test_a_server_that_always_miscounts_has_lost_nothing():
    run = outcome(PREFLIGHT, GAP), outcome("a", GAP, found("step.closed", session="s"))
    assert blame(*run)["a"] == {"event.seq-step", "step.closed"}


def test_a_loss_explains_last_frames_that_are_missing_elsewhere_unless_they_always_are():
    run = outcome("a", DAMAGED), outcome("b", "status.idle-at-end")
    assert blame(*run)["b"] == {"status.idle-at-end < framing.stdout-json"}
    assert blame(outcome(PREFLIGHT, "status.idle-at-end"), *run)["b"] == {"status.idle-at-end"}


def test_a_loss_under_a_stimulus_explains_nothing_elsewhere():
    run = outcome("a", replace(DAMAGED, stimulus=MUST_STIMULUS)), outcome("b", "status.idle-at-end")
    assert blame(*run)["b"] == {"status.idle-at-end"}


def test_a_server_that_loses_joined_frames_is_told_so_once():
    run = stopped("a", found("rpc.answered", stimulus=JOINED)), stopped("b", "rpc.answered")
    following = f"rpc.answered < {JOINED}"
    assert blame(*run) == {"a": {JOINED, following}, "b": {following}}
    assert not_passed(*run) == {JOINED: "fail", "rpc.answered": "untested"}


def test_a_server_that_never_answers_is_not_told_of_joined_frames():
    run = stopped(PREFLIGHT, "rpc.answered"), stopped("a", found("rpc.answered", stimulus=JOINED))
    assert blame(*run) == {PREFLIGHT: {"rpc.answered"}, "a": {"rpc.answered"}}


# Company

HOST = outcome(SHARED_PROCESS, is_shared=True)


def test_what_comes_again_alone_needs_no_company():
    run = HOST, outcome("a", "message.text", is_shared=True), outcome("a", "message.text")
    [weighed] = weigh(run, REQUIREMENTS)
    assert [finding.needs_company for finding in weighed.findings] == [False]


def test_what_does_not_come_again_alone_still_fails_and_says_so():
    [weighed] = weigh([HOST, outcome("a", "message.text", is_shared=True), outcome("a")], REQUIREMENTS)
    [finding] = weighed.findings
    assert (weighed.status, finding.needs_company) == ("fail", True)
    assert finding.actual.endswith(ONLY_IN_COMPANY)


def test_what_was_exercised_in_company_counts():
    run = outcome("a", is_shared=True, exercised=frozenset({"prompt.fifo"})), outcome("a")
    assert results(*run)["prompt.fifo"].status == "pass"


def crash_in_company(*alone):
    hang = found("turn.closed", symptom="fatal")
    return HOST, stopped("a", crash(), is_shared=True), stopped("b", hang, is_shared=True), *alone


def test_bystanders_follow_from_the_scenario_that_also_crashes_alone():
    run = crash_in_company(stopped("a", crash()), outcome("b"))
    assert blame(*run) == {"a": {"rpc.stays-alive", "turn.closed < rpc.stays-alive"}}
    assert [o.status for o in weigh(run, REQUIREMENTS)] == ["fail", "pass"]


def test_a_crash_that_no_scenario_shows_alone_is_one_finding_of_the_shared_process():
    run = crash_in_company(outcome("a"), outcome("b"))
    assert blame(*run) == {SHARED_PROCESS: {"rpc.stays-alive", "turn.closed < rpc.stays-alive"}}


def test_bystanders_of_the_stimulus_of_a_should_break_no_must():
    run = crash_in_company(stopped("a", crash(stimulus=SHOULD_STIMULUS)), outcome("b"))
    assert not_passed(*run) == {SHOULD_STIMULUS: "fail"}


def test_a_bystander_does_not_clear_a_stimulus():
    run = HOST, stopped("a", crash(stimulus=MUST_STIMULUS)), stopped("b", crash(), is_shared=True)
    assert MUST_STIMULUS in blame(*run, outcome("b"))["a"]


# Statuses

FIFO = "prompt.fifo"


@pytest.mark.parametrize(
    ("outcomes", "status", "reason"),
    [
        ([outcome("a")], "untested", "nothing exercised it"),
        ([outcome("a", requirements=[FIFO])], "untested", "nothing exercised it"),
        ([outcome("a", exercised=frozenset({FIFO}))], "pass", ""),
        ([outcome("a", requirements=[FIFO], status="skip", reason="no tool")], "skip", "no tool"),
        ([outcome("a", requirements=[FIFO], status="skip", reason=DESELECTED)], "skip", DESELECTED),
        ([EVERYTHING, outcome("a", requirements=[FIFO], status="skip", reason="no tool")], "pass", ""),
        ([EVERYTHING, stopped("a", requirements=[FIFO])], "untested", STOPPED),
        ([EVERYTHING, stopped("a", crash(), requirements=[FIFO])], "untested", "another failure came first"),
        ([EVERYTHING, outcome("a", FIFO)], "fail", ""),
    ],
)
def test_a_requirement_passes_only_if_it_was_exercised_to_the_end(outcomes, status, reason):
    result = results(*outcomes)[FIFO]
    assert (result.status, result.reason) == (status, reason)


@pytest.mark.parametrize(("broken", "status"), [("turn.completed", "untested"), ("prompt.claim", "pass")])
def test_what_was_not_judged_is_untested_only_behind_a_broken_must(broken, status):
    assert results(EVERYTHING, outcome("a", broken, not_judged=frozenset({FIFO})))[FIFO].status == status


def test_a_plain_fault_leaves_its_stimulus_untested():
    run = outcome("a", found("step.closed", stimulus=MUST_STIMULUS))
    for plain in (outcome("b", "step.closed"), outcome(PREFLIGHT, "step.closed")):
        assert not_passed(run, plain) == {"step.closed": "fail", MUST_STIMULUS: "untested"}


def test_a_loss_in_another_scenario_explains_what_is_absent_and_nothing_that_is_wrong():
    cut = outcome("a", found("framing.stdout-json", symptom="damaged-line"))
    other = outcome("b", "message.text", found("turn.closed", symptom="fatal"))
    assert blame(cut, other)["b"] == {"message.text", "turn.closed < framing.stdout-json"}


def test_a_wedged_shared_process_is_not_laid_on_a_stimulus_that_passes_alone():
    hangs = {"a": SHOULD_STIMULUS, "b": None}
    shared = [
        stopped(n, found("turn.closed", symptom="fatal", stimulus=s), is_shared=True)
        for n, s in hangs.items()
    ]
    host = outcome(SHARED_PROCESS, is_shared=True)
    assert blame(host, *shared, outcome("a"), outcome("b")) == {SHARED_PROCESS: {"turn.closed"}}


def test_a_hang_under_a_should_does_not_explain_a_crash():
    hang = found("turn.closed", symptom="fatal", stimulus=SHOULD_STIMULUS)
    run = outcome(SHARED_PROCESS, crash(), is_shared=True), stopped("a", is_shared=True), stopped("a", hang)
    assert blame(*run) == {SHARED_PROCESS: {"rpc.stays-alive"}, "a": {SHOULD_STIMULUS}}


def test_a_warning_does_not_settle_a_doubt():
    doubtful = outcome(
        "a", "prompt.claim", requirements=[FIFO], status="untested", reason="why", is_in_doubt=True
    )
    result = results(EVERYTHING, doubtful)[FIFO]
    assert (result.status, result.reason, result.is_partly_tested) == ("untested", "why", False)


def test_what_a_control_breaks_does_not_pass():
    [weighed] = weigh([EVERYTHING], REQUIREMENTS, [outcome("control", FIFO)])
    assert weighed.exercised == EVERYTHING.exercised - {FIFO}


def test_scenarios_of_a_user_need_not_exercise_what_they_do_not_name():
    statuses = results(stopped("a", requirements=[FIFO]), is_custom=True)
    assert (statuses[FIFO].status, statuses["message.text"].status) == ("untested", "skip")


def test_the_scenario_that_shows_a_failure_most_plainly_is_first():
    run = [
        outcome("only-in-company", FIFO, is_shared=True, requirements=[FIFO]),
        outcome("only-in-company", requirements=[FIFO]),
        outcome("shared", FIFO, is_shared=True),
        outcome("alone", FIFO),
        outcome("meant", FIFO, requirements=[FIFO]),
    ]
    assert results(*run)[FIFO].failed_in == ["meant", "alone", "shared", "only-in-company"]


# Any run

FINDINGS = st.builds(
    lambda finding, stimulus, incidental: replace(finding, stimulus=stimulus, incidental=incidental),
    st.sampled_from(
        [
            *(GAP, DAMAGED, crash(), found("rpc.answered", symptom="fatal")),
            *map(found, ("step.closed", "message.text", "message.deltas-add-up", "prompt.claim")),
        ]
    ),
    st.sampled_from([None, None, MUST_STIMULUS, SHOULD_STIMULUS, JOINED]),
    st.sampled_from([False, False, False, True]),
)


@st.composite
def runs(draw):
    """As the runner makes them: a scenario has run alone, in company, or both."""
    places = [(PREFLIGHT, False), (SHARED_PROCESS, True), ("a", True), ("a", False), ("b", True)]
    run = []
    for name, is_shared in (*places, ("b", False), ("c", False), ("d", True)):
        findings = draw(st.lists(FINDINGS, max_size=2))
        make = stopped if any(finding.symptom == "fatal" for finding in findings) else outcome
        run.append(make(name, *findings, is_shared=is_shared))
    return run


@given(runs(), st.data())
def test_the_order_of_outcomes_changes_nothing(run, data):
    shuffled = data.draw(st.permutations(run))
    assert blame(*shuffled) == blame(*run)
    assert not_passed(*shuffled) == not_passed(*run)


@given(runs())
def test_a_finding_that_no_should_excuses_is_never_passed(run):
    run = [replace(o, findings=[f for f in o.findings if f.stimulus != SHOULD_STIMULUS]) for o in run]
    broken = {finding.requirement for o in run for finding in o.findings}
    assert broken <= not_passed(*run).keys()
