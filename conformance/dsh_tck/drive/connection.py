"""A launch that speaks the protocol: every entry goes through the judge, and on to the case it concerns."""

import itertools
from typing import TYPE_CHECKING

from dsh_spec import Spec
from dsh_tck.config.target import Target
from dsh_tck.core import wire
from dsh_tck.core.transcript import Channel
from dsh_tck.drive.launch import LINGER_SECONDS, Launch
from dsh_tck.drive.sandbox import Sandbox
from dsh_tck.judge.rules import Rules
from dsh_tck.judge.rules.rpc import Call
from dsh_tck.judge.rules.session import SessionRules

if TYPE_CHECKING:
    from dsh_tck.drive.case import Case
    from dsh_tck.drive.prompt import Prompt

SESSION_COST = 4 << 10
_ANSWER_TO_SERVER = {"code": -32601, "message": "the conformance kit has no methods"}


class Connection(Launch):
    def __init__(self, target: Target, sandbox: Sandbox, spec: Spec, run_id: str) -> None:
        self.judge = Rules(spec, keep_turns=True)
        super().__init__(target, sandbox, self.judge.ledger, run_id)
        self.subjects: list[object] = []
        """For each entry: the session id, call or script that it is about."""
        self.owners: dict[object, Case] = {}
        self.prompts: dict[str, Prompt] = {}
        """By marker."""
        self.answered: dict[str, set[str]] = {}
        """For each scripted text, the root sessions whose families are given it."""
        self.handshake: Call | None = None
        """The `initialize` that succeeded."""
        self.host: Case | None = None
        """In a shared process, the case that owns what no scenario does."""
        self._numbers = itertools.count(1)
        self._session_count = 0
        self._stirred: set[object] = set()

    @property
    def is_shared(self) -> bool:
        return self.host is not None

    def next_number(self) -> int:
        return next(self._numbers)

    def owner_of(self, subject: object) -> "Case | None":
        if isinstance(subject, str) and subject not in self.owners:
            subject = self.judge.family.root_of(subject)
        return self.owners.get(subject)

    def calls_since(self, index: int) -> list[Call]:
        return [subject for subject in self.subjects[index:] if isinstance(subject, Call)]

    def _judge(self, channel: Channel, data: bytes, about: object) -> None:
        subject = self.judge.feed(channel, data)
        about = subject.id if isinstance(subject, SessionRules) else subject or about
        self.subjects.append(about)
        if about is not None:  # a heartbeat or a log line is no sign of progress
            self._stirred.add(about)
            self.last_activity = self.entries[-1].time

    def _tell(self) -> None:
        self._answer_server_requests()
        self._budget -= SESSION_COST * (len(self.judge.sessions) - self._session_count)
        self._session_count = len(self.judge.sessions)
        owners = {self.owner_of(subject) for subject in self._stirred}
        self._stirred.clear()
        if self.is_gone or None in owners:
            super()._tell()
        for owner in filter(None, owners):
            owner.stir()

    def _answer_server_requests(self) -> None:
        requests, self.judge.server_requests = self.judge.server_requests, []
        for request in requests:
            key = request["id"] if isinstance(request["id"], str | int) else None
            echoed = None if key is None else self.judge.calls.pending.get(key)
            if echoed is not None and echoed.method == request["method"]:
                expected = f"a response to {echoed.method}"
                self.give_up("rpc.answered", expected, "the request itself: the command echoes its stdin")
            elif not self._told_to_end:
                answer = wire.encode({"jsonrpc": "2.0", "id": key, "error": _ANSWER_TO_SERVER})
                self.record("stdin", answer)  # not `write`, which would add to a flood's budget
                self._process.write([answer + b"\n"])

    async def _stdout_closed(self) -> None:
        await self.exit_within(4 * LINGER_SECONDS)
        if self._process.is_running and not self.ledger.closing:
            self.give_up("rpc.stays-alive", "stdout open until exit", "the process closed stdout and runs on")
            self._tell()

    def rejudge(self, spec: Spec) -> None:
        """Judges the finished transcript under another revision than the one that it was driven with."""
        if spec is not self.judge.spec:
            origins, earlier = self.judge.origins, self.ledger.findings
            self.judge = Rules(spec)
            self.judge.origins, self.ledger = origins, self.judge.ledger
            for entry in self.entries:
                self.judge.feed(entry.channel, entry.data)
            self.judge.finish()
            for finding in earlier:
                if finding.session is None:  # about the process, so the same in every revision
                    self.ledger.report(
                        None, finding.requirement, finding.expected, finding.actual, finding.at
                    )
