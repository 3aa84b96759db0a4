"""The requirements under which a file's own expectations are recorded."""

from collections.abc import Mapping

import dsh_spec
from dsh_spec import Requirement

ORDER = "scenario.order"
ANSWER = "scenario.answer"
TOOL_OFFERED = "scenario.tool-offered"
REPLY_USED = "scenario.reply-used"
RESPONSE = "scenario.response"
ASKED = "scenario.asked"


def _requirement(name: str, statement: str, why: str, right: str, wrong: str) -> Requirement:
    revisions = tuple(dsh_spec.revisions())
    return Requirement(
        name, "MUST", "wrong", "scenario", "Scenario files", statement, why, right, wrong, revisions, None
    )


REQUIREMENTS: Mapping[str, Requirement] = {
    requirement.id: requirement
    for requirement in (
        _requirement(
            ORDER,
            "A session's frames match the patterns of the scenario file.",
            "The file's author depends on this order.",
            "with_gaps: [tool/call, tool/result], and both occur in that order",
            "with_gaps: [tool/call, tool/result], and no tool/result follows",
        ),
        _requirement(
            ANSWER,
            "A turn has the answer, the outcome and the command output that the scenario file expects.",
            "They are what a client hands to its user.",
            "outcome: completed, and turn/end has that reason",
            "outcome: completed, and turn/end has the reason error",
        ),
        _requirement(
            TOOL_OFFERED,
            "The server offers each tool that the scenario file calls.",
            "A misspelt tool gives an error result and the turn goes on, so the file would pass and test"
            " nothing. If it is meant, add `allow: [unoffered-tools]`, or `needs` to skip the file.",
            "the file calls bash, and the model request offers bash",
            "the file calls bsah, and the model request offers bash",
        ),
        _requirement(
            REPLY_USED,
            "The server asks the model for each reply of the scenario file.",
            "A reply that is left over was never tested. If it is meant, add `allow: [unused-replies]`.",
            "a tool call, then a text: the server makes two requests",
            "a text, then another: the turn is over after the first",
        ),
        _requirement(
            RESPONSE,
            "A call gets the result or the error that the scenario file expects.",
            "The file's author depends on it.",
            "result: {ok: true}, and the result has that member",
            "result: {ok: true}, and the response is an error",
        ),
        _requirement(
            ASKED,
            "The server sends each request that the scenario file has an answer to.",
            "The server has acted without asking, or has asked something else.",
            "when_asked: approval/request, and the server sends it",
            "when_asked: approval/request, and the turn ends without it",
        ),
    )
}
