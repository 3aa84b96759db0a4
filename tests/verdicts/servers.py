"""The register of altered servers: what is done to the reference, and what the kit must say of it."""

import sys
from pathlib import Path
from typing import NamedTuple

SERVERS = {}


class Altered(NamedTuple):
    name: str
    module: str
    expected: tuple
    tampers: tuple
    revision: str
    headless: bool

    @property
    def command(self):
        return command_of(self)


def command_of(*altered):
    """One server with the tampers of all, on the latest revision that any of them needs."""
    command = [sys.executable, str(Path(__file__).with_name("serve.py")), altered[0].module, altered[0].name]
    for other in altered[1:]:
        command += ["--and", other.module, other.name]
    revisions = [each.revision for each in altered]
    command += ["--revision", max(revisions, key=lambda name: [int(part) for part in name.split(".")])]
    if any(each.headless for each in altered):
        command += ["--profile", "headless"]
    return command


def server(name, expected, *tampers, revision="0.1.0", headless=False):
    """`expected` is every requirement that must fail, separated by spaces. The first is the one at stake."""
    assert name not in SERVERS, name
    module = sys._getframe(1).f_globals["__name__"]
    SERVERS[name] = Altered(name, module, tuple(expected.split()), tampers, revision, headless)


def servers_in(module):
    return [altered for altered in SERVERS.values() if altered.module.startswith(f"tests.verdicts.{module}")]
