"""A dirty lens: a defocused layer that takes light away and adds stray light, `I = J a(x) + b(x)`."""

import numpy as np

from mdata.augment.exposure import Exposure, in_colour
from mdata.augment.fields import clouds, discs, spread


def lens_dirt(exposure: Exposure, severity: float, rng: np.random.Generator) -> Exposure:
    """A film of dust with splashes of mud."""
    mottle = clouds(exposure.shape, rng, cells=7, octaves=3)
    film = 0.3 * np.exp(0.6 * clouds(exposure.shape, rng, cells=2, octaves=3))
    splashes = discs(exposure.shape, rng, 8 + round(30 * severity), (0.012, 0.08), blur=0.012) * np.exp(0.6 * mottle)
    passed = np.exp(-severity * (film + 4 * splashes))
    stray = spread(exposure.light(), 0.12) * in_colour((1 - passed) * (0.2 + 0.6 * passed), (1, 0.88, 0.7))
    return exposure.through(passed, stray)
