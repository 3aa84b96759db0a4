"""Real sessions: read from a recording, a capture or a log, and then shown or made into a scenario file."""
