"""The `dsh-ref` command."""

import argparse
import asyncio
import gc
import os
import resource
import signal
import sys
from typing import NoReturn

from dsh_reference.revisions import REVISIONS
from dsh_reference.settings import DEFAULT_MODEL, Route, Settings, read_settings
from dsh_reference.stdio import report, write_all
from dsh_reference.values import Refusal, encode

# Each session holds its log open, and a socket while the model replies. macOS allows no more.
WANTED_OPEN_FILES = 10_240


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dsh-ref",
        description="The reference server for the DeepSeek Harness SDK protocol, and its headless runner.",
        epilog="The model is at DEEPSEEK_BASE_URL, with the key DEEPSEEK_API_KEY.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--profile", choices=("sdk", "sdk-minimal", "headless"), default="sdk", help="default: sdk")
    add("--revision", choices=REVISIONS, help="default: DSH_REF_REVISION, else 0.1.0")
    add("--patch", action="append", help=argparse.SUPPRESS)
    add = parser.add_argument_group("headless").add_argument
    add("task", nargs=argparse.REMAINDER, help="its words, after all options; piped input is added")
    add("--model", help=f"default: {DEFAULT_MODEL}")
    add("--max-tokens", type=int, metavar="N", help="the cap on each reply")
    add("--session-id", metavar="ID", help="continue this stored session (0.2.1)")
    add("--json", action="store_true", help="print progress as JSON lines (0.2.1)")
    return parser


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = build_parser()
    options = parser.parse_args(argv)
    options.task = options.task[1:] if options.task[:1] == ["--"] else options.task
    options.revision = options.revision or os.environ.get("DSH_REF_REVISION") or "0.1.0"
    if problem := usage_problem(options):
        parser.error(problem)
    return options


def usage_problem(options: argparse.Namespace) -> str | None:
    needs_control = options.json or options.session_id is not None or options.task == ["-"]
    needs_headless = needs_control or options.task or options.model or options.max_tokens is not None
    if options.revision not in REVISIONS:
        return f"DSH_REF_REVISION must be one of {', '.join(REVISIONS)}, not {options.revision!r}"
    if options.patch:
        return "--patch cannot be honoured: dsh-ref has no plugins to configure"
    if needs_headless and options.profile != "headless":
        return "a task needs --profile headless before it; the server takes no configuration file"
    if needs_control and not REVISIONS[options.revision].session_control:
        return "--json, --session-id and a lone - need --revision 0.2.1"
    if options.max_tokens is not None and options.max_tokens < 1:
        return "--max-tokens must be positive"
    return None


async def run_server(settings: Settings) -> int:
    from dsh_reference.server import Server

    return await Server(settings).serve()


async def run_headless(settings: Settings, options: argparse.Namespace) -> int:
    from dsh_reference.headless import Headless, read_task

    task = read_task(options.task)
    route = Route(os.getcwd(), options.model or DEFAULT_MODEL, options.max_tokens)
    return await Headless(settings, options.json).run(task, route, options.session_id)


def prepare_process() -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # Until the event loop takes over.
    gc.set_threshold(50_000)  # The default spends much of start-up scanning freshly imported modules.
    while os.open(os.devnull, os.O_RDONLY) <= 2:
        pass  # Or a session log could get the number of a standard stream that is closed.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < WANTED_OPEN_FILES:
        wanted = WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, WANTED_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main() -> NoReturn:
    prepare_process()
    options = parse_options(sys.argv[1:])
    try:
        settings = read_settings(os.environ, REVISIONS[options.revision], options.profile != "sdk-minimal")
        work = run_headless(settings, options) if options.profile == "headless" else run_server(settings)
        code = asyncio.new_event_loop().run_until_complete(work)
    except (Refusal, OSError) as error:
        report(str(error))
        if options.json:
            write_all(1, f"{encode({'type': 'error', 'message': str(error)})}\n".encode())
        code = 1
    # Everything is written. An orderly exit would wait for the thread that is blocked on stdin.
    os._exit(code)
