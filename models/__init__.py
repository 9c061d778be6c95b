"""Detectors and their training. No other package imports torch."""
