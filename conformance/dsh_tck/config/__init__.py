"""Settings and the other files that users write: how they are read, validated, explained and written."""
