"""Servers with one defect each, named for it."""
