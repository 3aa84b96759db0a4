"""Takes a transcript entry by entry, and gives each of its scenarios an outcome.

Invariants: the outcomes depend on the entries and the spec alone. The driver reads the state here to know
what to wait for, and reading it changes no outcome.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dsh_spec import Spec
from dsh_tck.core import transcript as seen
from dsh_tck.core.findings import Finding, Symptom
from dsh_tck.core.lines import Line
from dsh_tck.core.secrets import DUMMY_KEY, Masker
from dsh_tck.core.transcript import Entry, Wait
from dsh_tck.judge import oracle, timeline
from dsh_tck.judge.missing import Missing, missing, requirement_tested_by
from dsh_tck.judge.oracle import responses
from dsh_tck.judge.oracle.checker import Checker
from dsh_tck.judge.oracle.requests import doubt_about
from dsh_tck.judge.outcome import Outcome
from dsh_tck.judge.rules import Rules
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.rules.session import SessionRules
from dsh_tck.judge.scenario import ScenarioState
from dsh_tck.judge.state import ProcessState, PromptState, SessionState

_KEY = DUMMY_KEY.encode()


class Judge:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.entries: list[Entry] = []
        self.subjects: list[object] = []
        """For each entry: the session id, call or prompt that it is about."""
        self.processes: list[ProcessState] = []
        self.scenarios: dict[str, ScenarioState] = {}
        self.calls: dict[int, Call] = {}
        self._about_to_be_sent: PromptState | None = None

    @property
    def process(self) -> ProcessState:
        return self.processes[-1]

    def feed(self, entry: Entry) -> object:
        """Returns what the entry is about, if anything."""
        at, what = len(self.entries), entry.what
        self.entries.append(entry)
        if type(what) is Line:
            subject = self._line(what, at, entry.scenario)
        elif isinstance(what, seen.ModelRequest | seen.ModelReply):
            subject = self._model(what)
        else:
            subject = None
            if not self._of_the_process(entry, at):
                self._of_a_scenario(entry, at)
        self.subjects.append(subject)
        return subject

    def missing(self, wait: Wait, not_waited_for: Iterable[str] = ()) -> Missing | None:
        """The first thing that the wait still lacks."""
        lacks = missing(wait, self.process, self.calls)
        return next((m for m in lacks if not (m.is_optional and m.requirement in not_waited_for)), None)

    def _line(self, line: Line, at: int, scenario: str) -> object:
        process, (channel, data) = self.process, line
        if channel == "stdout":
            process.has_spoken = True
        elif channel == "exit":
            process.has_spoken = process.has_exited = True
        elif channel == "stderr":
            process.stderr = data
        if process.party == "headless":
            if channel in ("stdout", "stdout-rest"):
                process.stdout.append(data + b"\n" if channel == "stdout" else data)
            return None
        ledger = process.rules.ledger
        ledger.at = at - 1
        subject = process.rules.feed(channel, data)
        if _KEY in data and channel != "stdin":
            ledger.report(None, "model.key-secret", f"no API key on {channel}", "the key")
        if channel == "stdin" and isinstance(subject, Call):
            self.calls[at], process.owners[subject] = subject, scenario
            if self._about_to_be_sent and subject.method == "session/prompt":
                self._about_to_be_sent.call, self._about_to_be_sent = subject, None
        return subject.id if isinstance(subject, SessionRules) else subject

    def _model(self, what: seen.ModelRequest | seen.ModelReply) -> PromptState | None:
        process = self.process
        process.has_spoken = True
        request = what if isinstance(what, seen.ModelRequest) else self.entries[what.request].what
        assert isinstance(request, seen.ModelRequest)
        prompt = None if request.prompt is None else process.prompts[request.prompt]
        if what is request:
            process.arrivals[request] = self.entries[-1].time
            if prompt is not None:
                prompt.requests.append(request)
        if prompt is not None and request.kind == "scripted":
            prompt.reply_state = what.state if isinstance(what, seen.ModelReply) else ""
        return prompt

    def _of_the_process(self, entry: Entry, at: int) -> bool:
        match entry.what:
            case seen.ProcessStarted(party, is_shared):
                rules, number = Rules(self.spec, keep_turns=True), len(self.processes) + 1
                self.processes.append(ProcessState(number, at, party, is_shared, entry.scenario, rules))
            case seen.ProcessEnded():
                self.process.finish()
            case seen.StdoutClosed():
                actual = "the process closed stdout and runs on"
                self._report_fatal("rpc.stays-alive", "stdout open until exit", actual, at)
            case seen.Flooded(limit, output):
                is_server = self.process.party == "server"
                self._report_fatal(
                    "framing.bounded-output" if is_server else "headless.exits", limit, output, at
                )
            case seen.UndecodableStderr(text):
                if self._has_sent_only_utf8():  # a server may log what it could not read
                    self.process.rules.ledger.report(None, "framing.stderr-utf8", "UTF-8", text, at)
            case seen.Reading():
                pass
            case seen.Unwritten(first):
                self.process.unwritten_from = first
            case _:
                return False
        return True

    def _has_sent_only_utf8(self) -> bool:
        happenings = (entry.what for entry in self.entries[self.process.started_at :])
        sent = (what.data for what in happenings if isinstance(what, Line) and what.channel == "stdin")
        return all(data.decode(errors="replace").encode() == data for data in sent)

    def _report_fatal(self, requirement: str, expected: str, actual: str, at: int) -> None:
        self.process.rules.ledger.report(None, requirement, expected, actual, at, "fatal")

    def _of_a_scenario(self, entry: Entry, at: int) -> None:
        what, name = entry.what, entry.scenario
        if isinstance(what, seen.Began):
            self.scenarios[name] = ScenarioState(name, what, entry.time, entry.time)
            return
        scenario = self.scenarios[name]
        scenario.last_time = entry.time
        if isinstance(what, seen.Stimulus):
            scenario.apply(what, at)
        elif isinstance(what, seen.Ended):
            scenario.end(what)
        else:
            self._step(what, Checker(scenario, self.process, at))

    def _step(self, what: seen.Happening, checker: Checker) -> None:
        scenario, process, at = checker.scenario, checker.process, checker.now
        match what:
            case seen.CleaningUp():
                scenario.cleanup_from[process.number] = at
            case seen.SessionNamed():
                self._name_session(what, scenario.id)
            case seen.Scripted():
                prompt = process.add_prompt(what.prompt, what.session, scenario.id, is_delegated=False)
                process.sessions[what.session].unsettled.append(prompt)
                self._about_to_be_sent = prompt if what.is_sent else None
            case seen.Withdrawn():
                prompt = process.prompts[what.prompt]
                process.sessions[prompt.root].unsettled.remove(prompt)
            case seen.Settled():
                oracle.compare_session(checker, what)
            case seen.ExpectedHandshake():
                responses.compare_handshake(checker, self.calls[what.request])
            case seen.ExpectedResponse():
                responses.compare(checker, what, self.calls[what.request])
            case seen.Observation():
                checker.check(
                    what.requirement, what.holds, what.expected, what.actual, what.at, what.requirement
                )
            case seen.Waited():
                scenario.exercised.update(filter(None, [requirement_tested_by(what.wait)]))
            case seen.GaveUp():
                self._judge_hang(what, scenario, at)

    def _name_session(self, named: seen.SessionNamed, scenario: str) -> None:
        process = self.process
        process.rules.origins.setdefault(named.session, "new" if named.origin == "new" else "other")
        process.rules.session(named.session)
        process.owners[named.session] = scenario
        session = process.sessions.setdefault(named.session, SessionState())
        if named.origin == "resumed":
            earlier = (p.sessions.get(named.session) for p in reversed(self.processes[:-1]))
            session.history = list(next(filter(None, earlier), SessionState()).history)

    def _judge_hang(self, gave_up: seen.GaveUp, scenario: ScenarioState, at: int) -> None:
        process, lack = self.process, self.missing(gave_up.wait, gave_up.not_waited_for)
        if lack is None:  # under another revision than the one that it was driven with
            return
        session = gave_up.wait.session if isinstance(gave_up.wait, seen.ForSession) else None
        prompts = process.sessions[session].unsettled if session in process.sessions else []
        if doubts := [d for prompt in prompts for p in prompt.family() if (d := doubt_about(process, p))]:
            scenario.doubt = doubts[0]
            return
        at = at if lack.at is None else lack.at
        symptom: Symptom = "fatal" if gave_up.is_final else "missing"
        finding = Finding(
            lack.requirement, lack.expected, gave_up.how_long, at, lack.session, symptom, process.number
        )
        scenario.findings.append(scenario.under_stimulus(finding))

    def _findings(self, scenario: ScenarioState) -> Iterator[Finding]:
        yield from scenario.findings
        for process in self.processes:
            for finding in process.rules.ledger.findings:
                subject = self.subjects[finding.at] if finding.session is None else finding.session
                if not process.is_shared or (process.owner_of(subject) or process.host) == scenario.id:
                    yield scenario.in_frames(replace(finding, process=process.number), self.spec)

    def _with_implied_stimulus(self, finding: Finding) -> Finding:
        """A lone surrogate is a stimulus wherever a script has one, also in a user's own scenario."""
        process = self.processes[finding.process - 1]
        root = None if finding.session is None else process.rules.family.root_of(finding.session)
        session = None if root is None else process.sessions.get(root)
        if finding.stimulus is None and session is not None and session.has_surrogate:
            return replace(finding, stimulus="framing.survives-surrogate")
        return finding

    def outcome(self, scenario_id: str, masker: Masker) -> Outcome:
        """As far as the transcript goes. Some rules report only once the process has ended."""
        scenario = self.scenarios[scenario_id]
        first_of_each: dict[object, Finding] = {}
        for finding in sorted(self._findings(scenario), key=lambda finding: finding.at):
            finding = replace(self._with_implied_stimulus(finding), incidental=scenario.is_cleanup(finding))
            key = finding.requirement, finding.stimulus, finding.incidental, finding.symptom
            first_of_each.setdefault(key, finding)
        findings, all_rules = list(first_of_each.values()), [process.rules for process in self.processes]
        outputs = (self.processes[finding.process - 1].stderr for finding in findings)
        return Outcome(
            scenario.id,
            scenario.began.summary,
            scenario.began.requirements,
            *scenario.standing,
            seconds=scenario.last_time - scenario.first_time,
            findings=findings,
            timeline=timeline.excerpt(
                self.entries, self.subjects, self.processes, scenario.id, findings, masker
            ),
            stderr=next(filter(None, outputs), b"").decode(errors="replace"),
            exercised=frozenset(scenario.exercised.union(*(rules.ledger.exercised for rules in all_rules))),
            not_judged=frozenset(scenario.not_judged),
            undeclared=frozenset(name for rules in all_rules for name in rules.shapes.undeclared),
            events=frozenset(name for rules in all_rules for name in rules.shapes.events),
            is_in_doubt=scenario.doubt is not None,
            is_shared=any(process.is_shared for process in self.processes),
        )

    def outcomes(self, masker: Masker) -> list[Outcome]:
        """Of each scenario that came to its end or was stopped."""
        return [self.outcome(name, masker) for name, scenario in self.scenarios.items() if scenario.ended]


def judge_transcript(entries: Iterable[Entry], spec: Spec, masker: Masker) -> list[Outcome]:
    judge = Judge(spec)
    for entry in entries:
        judge.feed(entry)
    return judge.outcomes(masker)
