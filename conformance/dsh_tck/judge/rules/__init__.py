"""I/O-free state machines that judge any transcript, whatever made it.

Invariants: no input makes a rule raise; a rule reads the valid members of an invalid frame; after
a violation it falls back in step with the server, so that one cause gives one finding.
"""

from dsh_tck.judge.rules.process import Rules

__all__ = ["Rules"]
