"""Changes the reference from outside.

A tamper is a function with no arguments that installs one change before the reference starts, or a
tuple of tampers. Prefer a filter at a boundary, which knows nothing of the reference's insides:

- `frames`: what the server writes.
- `incoming`: what the client sends.
- `model`: requests to the model, and its replies.
- `process`: raw stdin and stdout, the environment, commands and the exit code.

Where no filter will do, `overrides` wraps a function by its name, and `hooks` has the usual places.
"""
