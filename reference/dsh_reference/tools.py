"""The tools as the model sees them, and the check of its arguments."""

from dsh_reference.settings import Settings
from dsh_reference.values import Json, decode


class ToolError(Exception):
    """Becomes an `isError` result. The turn goes on."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _tool(name: str, purpose: str, required: list[str], **strings: str) -> Json:
    properties = {key: {"type": "string", "description": text} for key, text in strings.items()}
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": purpose, "parameters": parameters}


BASH = _tool(
    "bash",
    "Runs one shell command with no input, and gives back what it printed. Nothing carries over to the "
    "next call: not variables, not the directory, not background processes. Calls in one reply run together.",
    required=["command"],
    command="The bash source to run.",
    description="A few words on what it is for.",
)
SUBAGENT = _tool(
    "subagent",
    "Hands a task to another agent, waits, and gives back its answer. It has your tools and your files, "
    "but knows nothing of this conversation.",
    required=["description", "prompt"],
    description="A few words that name the task.",
    prompt="The task, with everything needed to do it.",
)


def offered(settings: Settings) -> list[Json]:
    return [BASH, SUBAGENT] if settings.offers_subagents else [BASH]


def parse_arguments(settings: Settings, call: Json) -> Json:
    schemas = {tool["name"]: tool["parameters"] for tool in offered(settings)}
    if not (schema := schemas.get(call["name"])):
        raise ToolError("UNKNOWN_TOOL", f"there is no tool {call['name']!r}, only {' and '.join(schemas)}")
    try:
        arguments = decode(call["arguments"])
    except ValueError as error:
        raise ToolError("INVALID_ARGS", f"the arguments are not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("INVALID_ARGS", "the arguments must be a JSON object")
    for name in schema["required"]:
        if not isinstance(arguments.get(name), str):
            raise ToolError("INVALID_ARGS", f"the argument {name!r} is required and must be a string")
    return arguments
