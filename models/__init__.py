"""Detectors and their training. No other package imports torch."""

import os

# By default an idle OpenMP thread spins for milliseconds. With another program on one of two cores, that made a step
# sixty times slower; with a short spin it is three times, and alone no slower. OpenMP reads these when torch loads.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
os.environ.setdefault("KMP_BLOCKTIME", "1")
