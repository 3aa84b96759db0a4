"""Errors, named for whose fault they are."""


class UsageError(Exception):
    """The user's command, option or file keeps the kit from judging. Exit code 2."""


class KitError(Exception):
    """The kit's own fault, never the server's. Exit code 2."""


def first_cause(error: BaseException) -> BaseException:
    """Unwraps the groups that task groups put around an error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
