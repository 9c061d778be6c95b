"""The training loop, the searches around it, and where both run."""
