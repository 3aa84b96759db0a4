"""Findings as a pure function of transcripts: rules, oracle, revision detection and causes."""
