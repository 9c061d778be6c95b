"""A project's states: snapshots, their log, and keeping them in step with the store."""
