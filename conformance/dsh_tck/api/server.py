"""A server that synchronous code drives, with the rules applied to all that it does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dsh_fake_llm import Reply, Request, ToolCall
from dsh_tck.api.errors import ServerFault
from dsh_tck.api.llm import replies_of
from dsh_tck.api.options import Command, Word, options_of
from dsh_tck.api.session import DrivenSession
from dsh_tck.api.steps import Steps
from dsh_tck.config.setup import set_up
from dsh_tck.core.errors import UsageError
from dsh_tck.core.prompt import PLAIN_TEXT
from dsh_tck.core.transcript import Ended
from dsh_tck.core.wire import Frame, Json
from dsh_tck.drive.requests import ABSENT
from dsh_tck.drive.server import Server, Session
from dsh_tck.running.blocking import BlockingRunner, open_blocking_runner
from dsh_tck.running.play import playing
from dsh_tck.running.portal import entered
from dsh_tck.scenarios import Scenario
from dsh_tck.verdict.report import Report


class DrivenServer:
    """An initialized server with a fake LLM and a throwaway workspace. `start_server` makes one."""

    def __init__(self, steps: Steps, server: Server) -> None:
        self._steps, self._server = steps, server
        self._sessions: dict[str, Session] = {}
        self.revision, self.workspace = server.spec.revision, server.workspace

    def session(self, session_id: str | None = None) -> DrivenSession:
        """The session with this id; without one, a new session."""
        session = self._steps.take_at_once(lambda: self._server.session(session_id))
        return DrivenSession(self._steps, self._sessions.setdefault(session.id, session))

    def shell(self, command: str) -> ToolCall:
        """A call that fits the server's shell tool. A confined shell may refuse it."""
        fitted = self._steps.take_at_once(lambda: self._server.tools.shell(command))
        return ToolCall(fitted.name, fitted.arguments)

    def delegate(self, *replies: str | Reply) -> ToolCall:
        """A call that fits the server's subagent tool. The model answers the child with these replies."""
        return self._steps.take_at_once(lambda: self._server.tools.delegate(*replies_of(PLAIN_TEXT, replies)))

    def call(self, method: str, params: Json = ABSENT) -> Frame:
        """Sends any request, and returns the response frame."""
        return self._steps.take(lambda: self._server.call(method, params, malformed=True)).response or {}

    @property
    def model_requests(self) -> list[Request]:
        return [exchange.request for exchange in list(self._server.driver.program.llm.exchanges)]

    @property
    def report(self) -> Report:
        """What the rules have found so far, SHOULDs included. It is complete once the server has ended."""
        return self._steps.report()

    async def _finish(self) -> None:
        for session in self._sessions.values():
            if session.unsettled and not self._server.driver.program.state.rules.ledger.closing:
                await session.settled()


async def _by_the_caller(server: Server) -> None:
    """The steps come from another thread."""


@contextmanager
def driven(runner: BlockingRunner, name: str) -> Iterator[DrivenServer]:
    """`name` is the scenario's id in reports and in the baseline."""
    facts, first = runner.context.facts, runner.report(runner.preflight)
    if facts.unusable_because or facts.no_turns_because or first.objections:
        raise ServerFault(first)
    scenario = Scenario(name, "Driven from Python.", (), _by_the_caller)
    with entered(runner.portal, playing(runner.context, scenario)) as play:
        steps = Steps(runner, play)
        try:
            steps.take(play.start)
            handle = DrivenServer(steps, play.server)
            yield handle
            if steps.fault or steps.is_over:  # the caller has been told
                return
            steps.take(handle._finish)
        finally:
            steps.is_over = True
        runner.portal.call(play.end, Ended("pass"))
        runner.call(play.clean_up)
    if not (report := steps.report()).holds:
        raise ServerFault(report)


@contextmanager
def start_server(
    command: Command = (),
    *,
    env: Mapping[str, str] | None = None,
    revision: str | None = None,
    timeout: float | None = None,
    strict: bool | None = None,
    baseline: Word | None = None,
    name: str = "python",
) -> Iterator[DrivenServer]:
    """Starts a server. Leaving the block settles and ends it, and raises `ServerFault` if it broke a rule.

    What is not given comes from the settings. `name` is the scenario's id in reports and in the baseline.
    """
    __tracebackhide__ = True
    try:
        setup = set_up(options_of(command, env, revision, timeout, strict, baseline))
        with open_blocking_runner(setup) as runner, driven(runner, name) as server:
            yield server
    except UsageError as error:
        raise error.with_traceback(None) from None  # pytest prints the arguments of frames, secrets included
