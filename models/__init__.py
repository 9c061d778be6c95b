"""Detectors and their training. No other package imports torch."""

import os

# By default an idle OpenMP thread spins for milliseconds. With another program on one of two cores, that made a step
# sixty times slower; with this spin it is six times. A shorter one slows a step on idle cores, as threads fall asleep
# between operations. OpenMP reads these when torch loads.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("KMP_BLOCKTIME", "1")
