"""Curate, augment, split and score labelled mine photos."""
