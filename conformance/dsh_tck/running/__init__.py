"""The one runner behind every command, the API and pytest."""
