"""Training, tuning, scoring and comparing runs."""
