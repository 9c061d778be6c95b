"""Synthetic scenes, and the whole job run on them."""
