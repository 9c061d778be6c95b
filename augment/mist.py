"""Water mist: the model of dust, but bright, neutral and even, with halos around whatever is bright."""

import numpy as np

from mdata.augment.exposure import Exposure, in_colour
from mdata.augment.fields import clouds, lamplight, spread

_MAX_OPTICAL_DEPTH = 2.0


def mist(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """Spray or vapour."""
    transmission = np.exp(-_MAX_OPTICAL_DEPTH * severity * np.exp(0.22 * clouds(exposure.shape, rng, 2, 4)))
    lit = lamplight(exposure)
    airlight = in_colour(1.6 * lit / (1 + 1.3 * lit), (0.97, 1, 1.04))
    halos = spread(exposure.light(), 0.018)  # droplets scatter forwards
    return exposure.through(transmission, in_colour(1 - transmission) * (airlight + 0.35 * halos))
