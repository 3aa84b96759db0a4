"""What a command may see and reach: its variables, and bubblewrap with a filter of system calls."""

import errno
import functools
import os
import re
import shutil
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from dsh_reference.settings import Settings
from dsh_reference.tools import ToolError

HARMLESS_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "VIRTUAL_ENV", "JAVA_HOME"),
)
# The private /dev/shm is the scratch space. Without --cap-drop, root could remount the rest.
OPTIONS = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--setenv", "TMPDIR", "/dev/shm"),
    *("--setenv", "XDG_CACHE_HOME", "/dev/shm/cache", "--setenv", "npm_config_cache", "/dev/shm/npm"),
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"),
)
# What a command prints reaches the model, and with no network it has no use for these.
CREDENTIAL_STORES = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".cargo/credentials.toml"),
    *(".config/git/credentials", ".my.cnf", ".vault-token", ".cache/huggingface/token", ".dsh"),
)
APPARMOR_REMEDY = (
    "let bwrap create user namespaces, which AppArmor forbids from Ubuntu 24.04 on: give it a profile with "
    "the rule `userns,` or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
)
# For each processor: seccomp's name for it, and the numbers of socket and socketpair.
SYSTEM_CALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
IO_URING_SETUP, FIRST_X32_CALL, PR_SET_DUMPABLE = 425, 0x40000000, 4


def tool_environment(settings: Settings) -> dict[str, str]:
    values = {name: os.environ.get(name) for name in (*HARMLESS_VARIABLES, *settings.shell_variables)}
    return {name: text for name, text in values.items() if text is not None and settings.redact(text) == text}


@functools.cache
def hide_this_process() -> None:
    """/proc shows a process's first environment, its memory and its stdin to the user's other processes."""
    import ctypes

    for name, value in os.environ.items():
        if name:
            os.putenv(name, value)  # Makes a copy outside the block that /proc shows.
    with open("/proc/self/stat", "rb") as stat:
        start, end = map(int, stat.read().rpartition(b")")[2].split()[47:49])
    ctypes.memset(start, 0, end - start)
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0))


@contextmanager
def confinement(settings: Settings, workspace: str) -> Iterator[tuple[list[str], list[int]]]:
    """The words that go before a command to confine it, and the descriptors that it must inherit."""
    if settings.permission_mode == "danger-full-access":
        if os.path.exists("/proc/self/stat"):
            hide_this_process()
        yield [], []
        return
    options = OPTIONS if settings.shell_network else (*OPTIONS, "--unshare-net")
    words = [working_bubblewrap(options), *options]
    if settings.permission_mode == "workspace-write":
        words += ["--bind", os.path.realpath(workspace), os.path.realpath(workspace)]
    if settings.shell_network:
        yield words, []
        return
    stores = [os.path.expanduser(f"~/{name}") for name in CREDENTIAL_STORES]
    for path in (settings.session_root, *stores, *filter(None, [os.environ.get("DSH_HOME")])):
        words += hiding(os.path.realpath(path), os.path.realpath(workspace))
    with open(os.memfd_create("socket-filter"), "wb") as program:
        program.write(socket_filter(os.uname().machine))
        program.seek(0)
        yield [*words, "--seccomp", str(program.fileno())], [program.fileno()]


def hiding(path: str, workspace: str) -> list[str]:
    if not os.path.exists(path) or os.path.commonpath([path, workspace]) == path:
        return []
    if os.path.isdir(path):
        return ["--tmpfs", path, "--remount-ro", path]
    return ["--ro-bind", os.devnull, path]


@functools.cache
def working_bubblewrap(options: tuple[str, ...]) -> str:
    """Only a success is cached. The path is kept, or a command could put its own bwrap on PATH."""
    if not (path := shutil.which("bwrap")):
        raise _unavailable("there is no bwrap on PATH", "install bubblewrap (Linux only)")
    probe = subprocess.run([path, *options, "true"], input=b"", capture_output=True, timeout=10)
    if probe.returncode:
        problem = probe.stderr.decode(errors="replace").strip() or f"bwrap exited with {probe.returncode}"
        if re.search("uid map|RTM_NEWADDR", problem):
            raise _unavailable(problem, APPARMOR_REMEDY)
        raise _unavailable(problem, "let bwrap create namespaces, which many containers forbid")
    return os.path.abspath(path)


def _unavailable(problem: str, remedy: str) -> ToolError:
    return ToolError(
        "SANDBOX_UNAVAILABLE",
        f"the command was not run, because it cannot be confined ({problem}). The user can {remedy}, "
        "or set DSH_PERMISSION_MODE=danger-full-access to run commands unconfined.",
    )


def socket_filter(machine: str) -> bytes:
    """A seccomp program that allows only the sockets that a network namespace confines.

    A Unix socket, even one of a datagram pair, reaches any socket file, on a read-only mount too.
    """
    if machine not in SYSTEM_CALLS:
        raise _unavailable(f"sockets cannot be filtered on {machine}", "set DSH_REF_SHELL_NETWORK=true")
    processor, socket_call, pair_call = SYSTEM_CALLS[machine]
    load, mask, equals, at_least, answer = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, refuse = 14, 15
    # Each row is an operation, its operand, and the rows to go to if it is true and if it is false.
    rows = [
        (load, 4, 1, 1),  # The processor.
        (equals, processor, 2, refuse),
        (load, 0, 3, 3),  # The call's number.
        (at_least, FIRST_X32_CALL, refuse, 4),
        (equals, IO_URING_SETUP, refuse, 5),  # A ring can make sockets with no system call.
        (equals, socket_call, 6, 10),
        (load, 16, 7, 7),  # The address family.
        (equals, socket.AF_INET, allow, 8),
        (equals, socket.AF_INET6, allow, 9),
        (equals, 16, allow, refuse),  # AF_NETLINK, which lists the interfaces.
        (equals, pair_call, 11, allow),
        (load, 24, 12, 12),  # The type.
        (mask, 0b1011, 13, 13),  # Drops the flags, and turns SOCK_SEQPACKET into SOCK_STREAM.
        (equals, socket.SOCK_STREAM, allow, refuse),
        (answer, 0x7FFF0000, 15, 15),
        (answer, 0x00050000 | errno.EPERM, 16, 16),
    ]
    return b"".join(
        struct.pack("HBBI", operation, if_true - following, if_false - following, operand)
        for following, (operation, operand, if_true, if_false) in enumerate(rows, 1)
    )
