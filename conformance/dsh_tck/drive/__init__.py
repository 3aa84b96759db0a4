"""Processes, sessions and waits. It records what happens in the transcript, and blames nobody."""
