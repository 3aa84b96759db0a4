"""The fake LLM outside a run of the kit, for the tests of a client.

Around a command, this process becomes the command and a child serves the fake. So there is nothing
to relay: the process id, stdin, stdout, signals and exit status are the command's own.
"""

import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import anyio

from dsh_fake_llm import Exchange, Gate, Script, Shapes, reply_from_data, script_schema, serve
from dsh_tck.config.yaml_file import read_yaml
from dsh_tck.core.errors import UsageError, cannot_start
from dsh_tck.core.secrets import Masker
from dsh_tck.core.text import one_line
from dsh_tck.core.wire import member
from dsh_tck.drive.sandbox import model_environment

_PARENT_POLL_SECONDS = 0.05
_MAX_DOUBTS = 100


@dataclass(frozen=True)
class ScriptFile:
    scripts: Sequence[Script]
    side_texts: tuple[str, ...]


def load_scripts(path: Path) -> ScriptFile:
    document = read_yaml(path, script_schema())
    for index, script in enumerate(document.data["scripts"]):
        for position, reply in enumerate(script["replies"]):
            if member(reply, "hold"):
                cause = "nothing would open this gate: `hold` is for scenario files and the Python API"
                raise document.error(("scripts", index, "replies", position, "hold"), cause)
    scripts = [
        Script(
            script["prompt"],
            [reply_from_data(reply, Gate) for reply in script["replies"]],
            is_partial=script.get("partial", False),
        )
        for script in document.data["scripts"]
    ]
    return ScriptFile(scripts, tuple(document.data.get("side_requests", ())))


def _tell(message: str) -> None:
    masker = Masker({}, sys.argv, inherited=os.environ)  # the message quotes a prompt
    with suppress(OSError):  # a client may have closed the command's stderr
        print(one_line(f"dsh-tck llm: {masker.text(message)}"), file=sys.stderr)


class _Endpoint:
    def __init__(self, file: ScriptFile, port: int) -> None:
        self._file, self._port = file, port
        self._doubts: set[str] = set()
        self.had_problem = False

    def _report(self, exchange: Exchange) -> None:
        if exchange.problem and exchange.state == "open":
            self.had_problem = True
            _tell(f"{exchange.kind} request: {exchange.problem}")
        if exchange.doubt and exchange.doubt not in self._doubts and len(self._doubts) < _MAX_DOUBTS:
            self._doubts.add(exchange.doubt)
            _tell(f"note: {exchange.doubt}")

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        try:
            async with serve(self._report, self._port, is_strict=True) as fake:
                fake.expect(Shapes(side_texts=self._file.side_texts))
                for script in self._file.scripts:
                    fake.add(script)
                yield fake.url
        except OSError as error:
            raise UsageError(f"cannot serve on port {self._port}: {os.strerror(error.errno or 0)}") from None


def serve_until_signal(file: ScriptFile, port: int) -> bool:
    """Prints the URL once it answers. Returns whether every request was understood."""
    endpoint = _Endpoint(file, port)

    async def run() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with endpoint.serving() as url:
                print(url, flush=True)
                await anext(signals)

    anyio.run(run)
    return not endpoint.had_problem


def _serve_for(parent: int, endpoint: _Endpoint, pipe: int) -> None:
    os.setsid()  # Ctrl-C is for the command, which may still need the model
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nowhere, descriptor)

    async def run(home: str) -> None:
        async with endpoint.serving() as url:
            os.write(pipe, os.fsencode(f"{url} {home}"))
            os.close(pipe)
            while os.getppid() == parent:  # no portable event says that a parent has ended
                await anyio.sleep(_PARENT_POLL_SECONDS)

    with tempfile.TemporaryDirectory(prefix="dsh-tck-llm-", ignore_cleanup_errors=True) as home:
        anyio.run(run, home)


def become(command: Sequence[str], env: Mapping[str, str], file: ScriptFile, port: int) -> NoReturn:
    parent, (reading, writing) = os.getpid(), os.pipe()
    if (child := os.fork()) == 0:
        _serve_for(parent, _Endpoint(file, port), writing)
        sys.exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        url, _, home = os.fsdecode(pipe.read()).partition(" ")
    if not url:  # the child says why
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    words = [word.replace("{llm_url}", url) for word in command]
    filled = {name: value.replace("{llm_url}", url) for name, value in env.items()}
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which a command would inherit
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, model_environment(url, home) | filled)
    except (OSError, ValueError) as error:
        raise cannot_start(command[0], error) from None
