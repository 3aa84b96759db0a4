"""The synchronous API. `dsh_tck` exports it, and docs/python.md describes it."""
