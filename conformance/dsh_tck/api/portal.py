"""Lets synchronous code use the kit's event loop, which runs in a thread of its own."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

from anyio.from_thread import BlockingPortal

from dsh_tck.core.errors import first_cause

Value = TypeVar("Value")


@contextmanager
def ungrouped() -> Iterator[None]:
    """Callers need no `except*`."""
    try:
        yield
    except BaseExceptionGroup as group:
        raise first_cause(group) from None


def call(portal: BlockingPortal, function: Callable[[], Awaitable[Value]]) -> Value:
    future = portal.start_task_soon(function)
    try:
        with ungrouped():
            return future.result()
    finally:
        future.cancel()  # after Ctrl-C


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
