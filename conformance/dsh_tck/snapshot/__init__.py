"""Snapshots of event order: normalised traces, their folder, and what has changed in them."""
