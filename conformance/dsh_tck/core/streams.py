"""Paths that are written as they are, and never replaced. The tap starts with this, so it imports little."""

import os
import re

_OWN_DESCRIPTOR = r"/dev/std(out|err)|/(?:dev|proc/self)/fd/(\d+)"


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """Behind `/dev/stdout` there may be a log, which is to be neither replaced nor written from its start."""
    if match := re.fullmatch(_OWN_DESCRIPTOR, os.path.abspath(path)):
        return int(match[2] or {"out": 1, "err": 2}[match[1]])
    return None


def is_stream(path: str | os.PathLike[str]) -> bool:
    return descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))
