"""What is too small to outline, by the method that Split-Online published."""

import math

import numpy as np

from mdata.core.objects import Floats

USUAL_FACTOR = 0.5  # of the unoutlined area; the rest is taken for shadow and the gaps between rocks
MOST_FACTOR = 5.0  # above 1, it makes up for the fines that lie hidden below the surface

_PIECES = 40
_UNIFORMITIES = (0.8, 3.0)  # Rosin-Rammler's n, as blasted rock has it


def fines_below(resolved_mm: float, sizes_mm: Floats, weights: Floats, unseen: float) -> tuple[Floats, Floats]:
    """Sizes and weights that stand for one photo's rocks below `resolved_mm`, and for the weight `unseen`.

    They follow the Rosin-Rammler curve through the shares that pass that size and 1.5 times it.
    """
    passing = unseen + np.array([weights[sizes_mm < factor * resolved_mm].sum() for factor in (1, 1.5)])
    if not passing[0]:
        return np.empty(0), np.empty(0)
    lower, upper = np.minimum(passing / (unseen + weights.sum()), 0.99).tolist()
    uniformity = np.clip(math.log(math.log1p(-upper) / math.log1p(-lower)) / math.log(1.5), *_UNIFORMITIES)
    shares = lower * (np.arange(_PIECES) + 0.5) / _PIECES
    sizes = resolved_mm * (np.log1p(-shares) / math.log1p(-lower)) ** (1 / uniformity)
    return sizes, np.full(_PIECES, passing[0] / _PIECES)
