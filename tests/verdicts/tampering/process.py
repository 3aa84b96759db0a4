"""Filters what passes between the server and the operating system."""

import os

from tests.verdicts.tampering.overrides import before, wrap


def raw_stdin(convert):
    """`convert` gets the bytes of each read, and returns those that the server sees."""

    def read(original, fd, size):
        if fd != 0:
            return original(fd, size)
        while data := original(fd, size):
            if converted := convert(data):  # an empty read would mean the end of stdin
                return converted
        return b""

    return wrap("os.read", read)


def raw_stdout(convert):
    """`convert` gets the bytes of each write, and returns a list of writes."""

    def write(original, fd, data):
        if fd != 1:
            return original(fd, data)
        for piece in convert(bytes(data)):
            while piece:
                piece = piece[original(fd, piece) :]
        return len(data)

    return wrap("os.write", write)


def environment(**variables):
    return lambda: os.environ.update(variables)


def exit_code(convert):
    return wrap("os._exit", lambda original, code: original(convert(code)))


def commands(make_options):
    """Starts the model's commands with these further options of `Popen`."""

    def start(original, *args, **options):
        if options.get("cwd"):  # the probe of the sandbox has none
            options |= make_options()
        return original(*args, **options)

    return wrap("subprocess.Popen.__init__", start)


def when_ready(action):
    """Calls `action()` when the server has its signal handlers and has read nothing."""
    return before("server.Server.serve", lambda server: action())
