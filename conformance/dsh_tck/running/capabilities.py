"""Holds a server to the tools and capabilities that the settings require of it."""

from collections.abc import Iterator, Sequence

from dsh_tck.config.settings import NESTED_SUBAGENT, tool_needed_for
from dsh_tck.config.setup import Setup
from dsh_tck.drive.context import RunContext
from dsh_tck.drive.tools import NO_NESTING, offers_the_named_tool, why_missing
from dsh_tck.judge.outcome import Outcome


def lacks(setup: Setup, context: RunContext, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if context.facts.offered is None:
        return  # no model request arrived, which is reported already
    required = setup.settings.capabilities
    needed = set(map(tool_needed_for, required))
    named = {capability: name for capability, name in setup.target.tools.items() if name}
    for capability in sorted({*named, *needed} - context.facts.tools.keys()):
        if capability in named and not offers_the_named_tool(capability, context):
            yield f"The settings name the {capability} tool {named[capability]}, which the server lacks."
        elif capability in named and capability in needed:
            yield f"The settings require the capability {capability}, but {why_missing(capability, context)}."
        elif capability in needed:
            yield (
                f"The settings require the capability {capability}, but the server offers no such tool."
                f" If it has an unusual name, set tools.{capability}."
            )
    if NESTED_SUBAGENT in required and any(outcome.reason == NO_NESTING for outcome in outcomes):
        yield f"The settings require the capability {NESTED_SUBAGENT}, but {NO_NESTING}."
