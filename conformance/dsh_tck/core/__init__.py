"""What every layer speaks of: errors, frames, the transcript, findings and secrets."""
