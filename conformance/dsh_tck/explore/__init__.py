"""Generates scenario files, plays them, and shrinks the first that fails."""
