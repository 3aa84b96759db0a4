"""From outcomes to the status of each requirement, and to a comparison with the baseline."""
