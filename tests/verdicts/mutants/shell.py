"""Commands whose results lose something, or that may do too much."""

import os
import re
import subprocess

from dsh_reference.tools import ToolError
from tests.verdicts.servers import server
from tests.verdicts.tampering.model import model_messages
from tests.verdicts.tampering.overrides import assign, returning, wrap
from tests.verdicts.tampering.process import commands

server("loses-stderr", "tool.stderr", commands(lambda: {"stderr": subprocess.DEVNULL}))
server(
    "hides-the-exit-code",
    "tool.exit-code",
    returning("shell.run_command", lambda text: re.sub(r"\n\[exit code: .*", "", text)),
)
server(
    "decodes-each-read-of-output",
    "tool.split-character",
    wrap(
        "shell.Output.data_received",
        lambda take, output, data: take(output, data.decode(errors="replace").encode()),
    ),
)
server("cuts-output-in-silence", "tool.long-output", returning("shell.Output.text", lambda text: text[:4096]))
server(
    "cuts-labelled-output-in-silence",
    "tool.long-output",
    returning("shell.Output.text", lambda text: f"stdout:\n{text[:4096]}"),
)
server("never-cuts-output", "tool.long-output", assign("shell.KEPT_BYTES_AT_EACH_END", 2**24))
server(
    "tells-the-model-no-cause",
    "tool.same-result",
    model_messages("tool", lambda m: m["content"].startswith("Error: ") and m.update(content="")),
)
server(
    "ignores-read-only",
    "tool.read-only",
    returning(
        "settings.read_settings", lambda settings: settings._replace(permission_mode="danger-full-access")
    ),
    revision="0.1.2",
)
server("kills-only-the-shell", "exit.no-tool-left", wrap("os.killpg", lambda _, *rest: os.kill(*rest)))
server("leaves-stdin-open", "tool.stdin-ends", commands(lambda: {"stdin": subprocess.PIPE}))
server("clears-the-environment", "tool.environment", commands(lambda: {"env": {}}))


async def wait_for_the_pipe(original, settings, command, cwd, workspace):
    return await original(settings, f"{command}\ncode=$?; wait; exit $code", cwd, workspace)


server("waits-for-background-jobs", "tool.background-job", wrap("shell.run_command", wait_for_the_pipe))


def die_unless_started(start_process, *arguments):
    try:
        return start_process(*arguments)
    except ToolError:
        os._exit(1)


server(
    "dies-when-a-command-cannot-start", "tool.cannot-start", wrap("shell.start_process", die_unless_started)
)


def forbid_writing(settings):
    is_confined = settings.permission_mode == "workspace-write"
    return settings._replace(permission_mode="read-only") if is_confined else settings


server(
    "writes-nothing-in-the-workspace",
    "tool.workspace-write",
    returning("settings.read_settings", forbid_writing),
    revision="0.1.2",
)
