"""Lets synchronous code use the kit's event loop, which runs in a thread of its own."""

from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

from anyio.from_thread import BlockingPortal

from dsh_tck.core.errors import first_cause

Value = TypeVar("Value")
_POLL_SECONDS = 0.05  # a signal handler can only set a flag


class CutShort(Exception):
    """The caller has lost interest, and the work has been cancelled."""


@contextmanager
def ungrouped() -> Iterator[None]:
    """Callers need no `except*`."""
    try:
        yield
    except BaseExceptionGroup as group:
        raise first_cause(group) from None


def call(
    portal: BlockingPortal,
    function: Callable[[], Awaitable[Value]],
    is_cut_short: Callable[[], bool] = lambda: False,
) -> Value:
    future = portal.start_task_soon(function)
    try:
        while not is_cut_short():
            if futures.wait([future], _POLL_SECONDS).done:
                with ungrouped():
                    return future.result()
        raise CutShort
    finally:
        future.cancel()  # after Ctrl-C too


@contextmanager
def entered(portal: BlockingPortal, manager: AbstractAsyncContextManager[Value]) -> Iterator[Value]:
    """The block's own exception never enters the loop, so it arrives as it was raised."""
    wrapped = portal.wrap_async_context_manager(manager)
    with ungrouped():
        value = wrapped.__enter__()
    try:
        yield value
    finally:
        with ungrouped():
            wrapped.__exit__(None, None, None)
