"""Suspect labels, drafts, and the round trip through labelme."""
