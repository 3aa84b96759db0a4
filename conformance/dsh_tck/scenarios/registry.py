"""How a scenario is declared."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from dsh_spec import Spec
from dsh_tck.judge.outcome import Outcome, Status

Process = Literal["shared", "exclusive", "uninitialized", "unstarted", "headless"]
LAST = -1
"""As `seconds`: it starts when the machine is least busy."""
OF_A_METHOD = "method."
"""Starts the id of the requirement, and of the scenario, for a method that a spec folder adds."""
Body = TypeVar("Body", bound=Callable[..., Awaitable[None]])


@dataclass(frozen=True)
class Scenario:
    id: str
    summary: str
    requirements: tuple[str, ...]
    """What it is there to test. Every scenario goes through all the rules as well."""
    body: Callable[[Any], Awaitable[None]]
    """Takes a `Server`, or a `Oneshot` if the process is headless."""
    process: Process = "exclusive"
    needs: frozenset[str] = frozenset()
    seconds: float = 0
    """How long it waits on a slow server, so that the longest start first."""
    unconfined: bool = False
    """Its shell commands are known to be harmless. Never true for a user's scenario."""
    runs_turns: bool = False
    """It is of no use against a server that cannot run a turn."""
    calls: frozenset[str] = frozenset()
    """The methods that a scenario file calls, and expects a result of."""

    @property
    def party(self) -> str:
        return "headless" if self.process == "headless" else "server"

    def unplayed(self, status: Status, reason: str) -> Outcome:
        return Outcome(self.id, self.summary, self.requirements, status, reason)

    def applies_to(self, spec: Spec) -> bool:
        return all(
            name in spec.requirements or name.startswith(OF_A_METHOD) for name in self.requirements[:1]
        )

    def needs_free_shell(self, spec: Spec) -> bool:
        return self.unconfined and "shell" in self.capabilities(spec)

    def capabilities(self, spec: Spec) -> set[str]:
        named = (spec.requirements.get(requirement) for requirement in self.requirements)
        return {
            *self.needs,
            *(requirement.needs for requirement in named if requirement and requirement.needs),
        }


REGISTRY: list[Scenario] = []


def scenario(
    scenario_id: str,
    *requirements: str,
    process: Process = "shared",
    needs: str = "",
    seconds: float = 0,
    each: Mapping[str, object] | None = None,
) -> Callable[[Body], Body]:
    """Registers a function whose first parameter is `session`, `server` or `command`.

    With no requirement given, the id is one. The scenario belongs to the revisions of its first
    requirement. `each` makes one scenario for each entry: its key fills the `{}` in the id, the
    requirements and the docstring, and its value is the function's second argument.
    """

    def register(function: Body) -> Body:
        takes_session = next(iter(inspect.signature(function).parameters)) == "session"

        def bind(*arguments: object) -> Callable[[Any], Awaitable[None]]:
            return lambda handle: function(handle.session() if takes_session else handle, *arguments)

        for key, arguments in {key: [value] for key, value in each.items()}.items() if each else [("{}", [])]:
            name, *named = (
                text.replace("{}", key) for text in (scenario_id, *(requirements or [scenario_id]))
            )
            summary = (function.__doc__ or "").replace("{}", key.replace("-", " "))
            declared = Scenario(
                name, summary, tuple(named), bind(*arguments), process, frozenset(needs.split())
            )
            REGISTRY.append(replace(declared, seconds=seconds, unconfined=True, runs_turns=takes_session))
        return function

    return register
