"""Errors, named for whose fault they are."""

import os

COULD_NOT_JUDGE = 2


class UsageError(Exception):
    """The user's command, option or file keeps the kit from judging. Exit code 2."""


class MachineError(UsageError):
    """The machine keeps the server or the kit from working. Exit code 2."""


class KitError(Exception):
    """The kit's own fault, never the server's. Exit code 2."""


def cannot_start(program: str, error: OSError | ValueError) -> UsageError:
    from dsh_tck.core.secrets import Masker  # not before the tap has started its server

    shown = Masker({}, [program]).text(program)  # it may be a whole command line, or an assignment
    if isinstance(error, FileNotFoundError) and "/" in program and os.path.isfile(program):
        return UsageError(f"cannot start {shown}: its #! line names no program, or ends in CRLF")
    return UsageError(f"cannot start {shown}: {getattr(error, 'strerror', error)}")


def first_cause(error: BaseException) -> BaseException:
    """Unwraps the groups that task groups put around an error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
